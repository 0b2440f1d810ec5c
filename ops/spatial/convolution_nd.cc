// Convolution in one and three dimensions, and transposed convolution, built on the 2-d primitives.
//
// A sequence is treated as an image with one row. For a volume, each position of the window along the depth becomes one
// image of the batch. That image's channels are those of all the planes that the window covers. A "tap" is one element
// of the kernel along an axis.

#include <algorithm>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/convolution.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/spatial/sweep.h"
#include "reel/ops/spatial/tables.h"

namespace reel {
namespace {

using namespace spatial;

// A call's arguments after Autocast, with the checks that ordinary and transposed convolutions share.
struct Convolution {
  Convolution(std::string_view name, const Tensor& input, const Tensor& filters, const Tensor& addend,
              const auto& options)
      : caller(name),
        x(autocast::narrowed(input)),
        weight(autocast::narrowed(filters)),
        bias(autocast::narrowed(addend)),
        groups(options.groups) {
    check(per_axis(options.stride), per_axis(options.padding), per_axis(options.dilation));
  }

  void check(const Shape& stride, const Shape& padding, const Shape& dilation) {
    const Shape sizes = sizes_of(caller, x.spec(), stride.ndim());
    require_floating(caller, x.spec());
    require_same_dtype(caller, x.spec(), weight.spec());
    if (bias.defined()) require_same_dtype(caller, x.spec(), bias.spec());
    if (weight.ndim() != sizes.ndim() + 2) {
      fail("{}: the weight is {}, but must have two axes of channels and then [{}]", caller, weight.spec(),
           axis_names(sizes.ndim()));
    }
    sweeps = sweeps_of(caller, sizes, {weight.shape().begin() + 2, weight.shape().end()}, stride, padding, dilation);
    if (groups < 1 || weight.shape()[0] % groups != 0 || weight.shape()[1] > INT64_MAX / groups) {
      fail("{}: cannot split the {} channels on axis 0 of the weight {} into {} groups", caller, weight.shape()[0],
           weight.spec(), groups);
    }
  }

  void require_channels(int64_t in, int64_t out) const {
    if (const int64_t given = x.shape()[-dimensions() - 1]; given != in) {
      fail("{}: the input {} has {} channels, but the weight {} takes {} in {} groups", caller, x.spec(), given,
           weight.spec(), in, groups);
    }
    if (bias.defined()) require_shape(caller, "bias", bias.spec(), {out});
  }

  int64_t dimensions() const { return std::ssize(sweeps); }

  // The window over the last two spatial axes.
  Window window() const { return window_of(dimensions() > 1 ? sweeps[sweeps.size() - 2] : Sweep(), sweeps.back()); }

  // Adds the bias to a result that may be in a wider dtype, and converts the sum to the input's dtype.
  Tensor finished(Tensor y) const {
    if (bias.defined()) y = std::move(y) + along(bias, -dimensions() - 1);
    return y.astype(x.dtype());
  }

  std::string_view caller;
  Tensor x, weight, bias;
  int64_t groups;
  Sweeps sweeps;
};

Tensor convolve(const Tensor& images, const Tensor& weight, const Tensor& bias, const ConvAttrs& attrs) {
  return bias.defined() ? dispatch_one(prim::conv2d, {&images, &weight, &bias}, attrs)
                        : dispatch_one(prim::conv2d, {&images, &weight}, attrs);
}

// Whether the windows cover each plane once, in order.
bool is_tiling(const Sweep& depth) {
  return depth.padding == 0 && depth.span() == depth.kernel && depth.stride == depth.kernel &&
         depth.size % depth.kernel == 0;
}

// For each position of the window and each of its taps, the index of a plane of the padded volume.
Tensor covered_planes(const Convolution& c) {
  const Sweep& depth = c.sweeps[0];
  return tabulate(c.caller, depth.places() * depth.kernel, c.x.device(),
                  [&](int64_t i) { return i / depth.kernel * depth.stride + i % depth.kernel * depth.dilation; });
}

// From [batch, channels, depth, height, width] to [batch * places, groups * taps * channels / groups, height, width].
Tensor unfold_depth(const Convolution& c, const Tensor& volumes, int64_t groups) {
  const Sweep& depth = c.sweeps[0];
  const Shape& s = volumes.shape();
  Tensor planes = transpose(volumes, {0, 2, 3, 4, 1});
  if (!is_tiling(depth)) {
    planes = pad(contiguous(planes), {{0, 0}, {depth.padding, depth.padding}, {0, 0}, {0, 0}, {0, 0}});
    planes = take(planes, covered_planes(c), 1);
  }
  const Tensor windows = reshape(planes, {s[0] * depth.places(), depth.kernel, s[3], s[4], groups, s[1] / groups});
  return moveaxis(flatten(moveaxis(windows, 1, 4), 3), 3, 1);
}

// The transpose of `unfold_depth`: adds each value to the plane that `unfold_depth` would have read it from.
Tensor fold_depth(const Convolution& c, const Tensor& images, int64_t batch) {
  const Sweep& depth = c.sweeps[0];
  const Shape& s = images.shape();
  const int64_t channels = s[1] / depth.kernel;
  const Tensor windows =
      reshape(moveaxis(images, 1, 3), {s[0], s[2], s[3], c.groups, depth.kernel, channels / c.groups});
  Tensor planes = reshape(moveaxis(windows, 4, 1), {batch, depth.places() * depth.kernel, s[2], s[3], channels});
  if (!is_tiling(depth)) {
    const Tensor nothing = repeated_zero(
        TensorSpec::row_major(c.caller, {batch, depth.padded_size(), s[2], s[3], channels}, c.x.dtype(), c.x.device()));
    planes = scatter_add(nothing, reshape(covered_planes(c), {1, -1, 1, 1, 1}), planes, 1);
    planes = slice(planes, 1, Slice(depth.padding, depth.padding + depth.size));
  }
  return transpose(planes, {0, 4, 1, 2, 3});
}

// Rearranges the weight to match the channels that `unfold_depth` produces.
Tensor taps_as_channels(const Tensor& weight) { return flatten(swapaxes(weight, 1, 2), 1, 2); }

// The libraries are fast on groups of one channel, but not on groups of a few channels. So each tap becomes its own
// group, and the taps' results are summed.
Tensor convolve_depthwise(const Convolution& c, const Tensor& volumes) {
  const DType wide = compute_dtype(volumes.dtype());
  const int64_t taps = c.sweeps[0].kernel;
  const Tensor y = convolve(unfold_depth(c, volumes.astype(wide), 1),
                            flatten(moveaxis(c.weight.astype(wide), 2, 0), 0, 1), {}, {c.window(), taps * c.groups});
  const Shape& s = y.shape();
  const Tensor planes = sum(reshape(y, {s[0], taps, s[1] / taps, s[2], s[3]}), 1);
  return c.finished(volumes_of(planes, volumes.shape()[0], c.sweeps[0].places()));
}

Tensor forward(const Convolution& c) {
  c.require_channels(c.weight.shape()[1] * c.groups, c.weight.shape()[0]);
  require_fit(c.caller, c.sweeps, c.x.spec());
  const ConvAttrs attrs{c.window(), c.groups};
  return on_batch(c.x, c.dimensions(), [&](const Tensor& x) {
    if (c.dimensions() == 1) return squeeze(convolve(expand_dims(x, 2), expand_dims(c.weight, 2), c.bias, attrs), 2);
    if (c.groups > 1 && c.weight.shape()[1] == 1 && c.sweeps[0].kernel > 1) return convolve_depthwise(c, x);
    const Tensor planes = convolve(unfold_depth(c, x, c.groups), taps_as_channels(c.weight), c.bias, attrs);
    return volumes_of(planes, x.shape()[0], c.sweeps[0].places());
  });
}

// For a transposed convolution: sets each sweep's size to that of the result. The sweeps then describe the ordinary
// convolution that would turn the result into the input.
void sweep_result(Convolution& c, const Shape& output_padding) {
  require_range(c.caller, "output padding", output_padding, 0);
  Shape sizes;
  for (Sweep& sweep : c.sweeps) {
    const int64_t extra = output_padding[sizes.ndim()];
    if (extra >= std::max(sweep.stride, sweep.dilation)) {
      fail("{}: the output padding is {}, but must be less than the stride or the dilation", c.caller, output_padding);
    }
    sweep.size = (sweep.size - 1) * sweep.stride + sweep.span() - 2 * sweep.padding + extra;
    sizes.push_back(sweep.size);
  }
  require_range(c.caller, message("size of the result for {} and the weight {}", c.x.spec(), c.weight.spec()), sizes,
                1);
}

Tensor transposed(Convolution c, const Shape& output_padding) {
  c.require_channels(c.weight.shape()[0], c.weight.shape()[1] * c.groups);
  sweep_result(c, output_padding);
  const auto spread = [&](const Tensor& images, const Tensor& weight) {
    return dispatch_one(prim::conv2d_backward_input, {&images, &weight}, ConvAttrs{c.window(), c.groups});
  };
  return c.finished(on_batch(c.x, c.dimensions(), [&](const Tensor& given) {
    // An output padding of a stride or more makes room for further windows, whose inputs are zeros.
    std::vector<PadWidth> widths(2, {0, 0});
    for (const Sweep& sweep : c.sweeps) widths.emplace_back(0, sweep.places() - given.shape()[std::ssize(widths)]);
    const Tensor x = pad(given, widths);
    if (c.dimensions() == 1) return squeeze(spread(expand_dims(x, 2), expand_dims(c.weight, 2)), 2);
    if (c.dimensions() == 2) return spread(x, c.weight);
    return fold_depth(c, spread(planes_of(x), taps_as_channels(c.weight)), x.shape()[0]);
  }));
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv1dOptions& options) {
  return forward({"conv1d", x, weight, bias, options});
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Conv1dOptions& options) {
  return conv1d(x, weight, Tensor(), options);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv3dOptions& options) {
  return forward({"conv3d", x, weight, bias, options});
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Conv3dOptions& options) {
  return conv3d(x, weight, Tensor(), options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose1dOptions& options) {
  return transposed({"conv_transpose1d", x, weight, bias, options}, per_axis(options.output_padding));
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const ConvTranspose1dOptions& options) {
  return conv_transpose1d(x, weight, Tensor(), options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dOptions& options) {
  return transposed({"conv_transpose2d", x, weight, bias, options}, per_axis(options.output_padding));
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const ConvTranspose2dOptions& options) {
  return conv_transpose2d(x, weight, Tensor(), options);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose3dOptions& options) {
  return transposed({"conv_transpose3d", x, weight, bias, options}, per_axis(options.output_padding));
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const ConvTranspose3dOptions& options) {
  return conv_transpose3d(x, weight, Tensor(), options);
}

}  // namespace reel
