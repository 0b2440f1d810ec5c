#include "reel/nn/convolution.h"

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/nn/initial_values.h"
#include "reel/ops/convolution.h"
#include "reel/ops/spatial/sweep.h"

namespace reel::nn {
namespace {

using spatial::per_axis;

Variable initial_filters(bool transposed, int64_t in_channels, int64_t out_channels, Shape kernel, int64_t groups,
                         DType dtype) {
  const std::string layer = message("Conv{}{}d", transposed ? "Transpose" : "", kernel.ndim());
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    fail("{}: cannot split {} input and {} output channels into {} groups", layer, in_channels, out_channels, groups);
  }
  if (std::ranges::min(kernel) < 1) fail("{}: the kernel size is {}, but must be at least 1", layer, kernel);
  kernel.insert(kernel.begin(), (transposed ? out_channels : in_channels) / groups);
  kernel.insert(kernel.begin(), transposed ? in_channels : out_channels);
  return initial_weight(layer, kernel, dtype);
}

Tensor with_margins(const Tensor& x, const Shape& padding, PadMode mode) {
  if (x.ndim() <= padding.ndim()) return x;  // The convolution will report the bad shape.
  std::vector<PadWidth> widths(x.ndim() - padding.ndim(), {0, 0});
  for (const int64_t width : padding) widths.emplace_back(width, width);
  return pad(x, widths, {.mode = mode});
}

}  // namespace

template <int Rank>
Conv<Rank>::Conv(int64_t in_channels, int64_t out_channels, SizeNd<Rank> kernel_size,
                 const ConvLayerOptions<Rank>& options)
    : weight(initial_filters(false, in_channels, out_channels, per_axis(kernel_size), options.groups, options.dtype)),
      bias(initial_bias(weight, options.bias)),
      options_(options) {}

template <int Rank>
Tensor Conv<Rank>::operator()(const Tensor& x) const try {
  const ConvLayerOptions<Rank>& o = options_;
  const bool by_zeros = o.padding_mode == PadMode::constant;
  const Tensor input = by_zeros ? x : with_margins(x, per_axis(o.padding), o.padding_mode);
  const OfRank<Rank, Conv1dOptions, Conv2dOptions, Conv3dOptions> window{o.stride, by_zeros ? o.padding : 0, o.dilation,
                                                                         o.groups};
  if constexpr (Rank == 1) return conv1d(input, weight, value_if_any(bias), window);
  if constexpr (Rank == 2) return conv2d(input, weight, value_if_any(bias), window);
  if constexpr (Rank == 3) return conv3d(input, weight, value_if_any(bias), window);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, message("Conv{}d", Rank), weight);
}

template <int Rank>
ConvTranspose<Rank>::ConvTranspose(int64_t in_channels, int64_t out_channels, SizeNd<Rank> kernel_size,
                                   const ConvTransposeLayerOptions<Rank>& options)
    : weight(initial_filters(true, in_channels, out_channels, per_axis(kernel_size), options.groups, options.dtype)),
      bias(initial_bias(weight, options.bias, out_channels)),
      options_(options) {}

template <int Rank>
Tensor ConvTranspose<Rank>::operator()(const Tensor& x) const try {
  const OfRank<Rank, ConvTranspose1dOptions, ConvTranspose2dOptions, ConvTranspose3dOptions> window{
      options_.stride, options_.padding, options_.output_padding, options_.dilation, options_.groups};
  if constexpr (Rank == 1) return conv_transpose1d(x, weight, value_if_any(bias), window);
  if constexpr (Rank == 2) return conv_transpose2d(x, weight, value_if_any(bias), window);
  if constexpr (Rank == 3) return conv_transpose3d(x, weight, value_if_any(bias), window);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, message("ConvTranspose{}d", Rank), weight);
}

template struct Conv<1>;
template struct Conv<2>;
template struct Conv<3>;
template struct ConvTranspose<1>;
template struct ConvTranspose<2>;
template struct ConvTranspose<3>;

}  // namespace reel::nn
