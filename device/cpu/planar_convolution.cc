// A depthwise convolution with a stride of 1, and its backward ops, on images whose rows are contiguous. Each channel
// of each image is a plane, which is filtered on its own. That saves the two transposes of a channels-last kernel.

#include <algorithm>
#include <vector>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/filter_loops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// The filter reads the `source` planes: x, or for x's gradient the gradient of y. The `paired` planes have an element
// for each place of the filter.
template <class T>
class PlanarConvolution {
 public:
  explicit PlanarConvolution(KernelRequest& request)
      : finds_weight_(&request.op == &prim::conv2d_backward_weight), has_bias_(request.inputs.size() == 3) {
    for (TensorSpec& input : request.inputs) input.lay_out_row_major();
    request.outputs[0].lay_out_row_major();
    const Window window = request.attrs.as<ConvAttrs>().window;
    const Size2d reach{(window.kernel.height - 1) * window.dilation.height,
                       (window.kernel.width - 1) * window.dilation.width};
    const bool finds_x = &request.op == &prim::conv2d_backward_input;
    source_ = finds_x ? window.output() : window.image;
    paired_ = finds_x ? window.image : window.output();
    margin_ =
        finds_x ? Size2d{reach.height - window.padding.height, reach.width - window.padding.width} : window.padding;
    padded_ = {paired_.height + reach.height, paired_.width + reach.width};
    for (int64_t i = 0; i <= reach.height; i += window.dilation.height) {
      for (int64_t j = 0; j <= reach.width; j += window.dilation.width) offsets_.push_back(i * padded_.width + j);
    }
    if (finds_x) std::ranges::reverse(offsets_);

    channels_ = request.inputs[0].shape[1];
    planes_ = request.inputs[0].shape[0] * channels_;
    parts_ = std::clamp<int64_t>(planes_ / grain_for(paired_.height * paired_.width * taps() / 4), 1, usable_threads());
    reserve_scratch(part_bytes_, (padded_.height * padded_.width + FilterLoops<T>::overrun) * sizeof(T));
  }

  size_t scratch_bytes() const {
    return parts_ * part_bytes_ + (finds_weight_ ? planes_ * taps() * sizeof(double) : 0);
  }

  void operator()(const Buffers& buffers) const {
    auto* sums = static_cast<double*>(advance(buffers.scratch, parts_, part_bytes_));
    if (finds_weight_) std::fill_n(sums, planes_ * taps(), 0.0);
    parallel_for(parts_, 1, [&](int64_t begin, int64_t end) {
      auto* padded = static_cast<T*>(advance(buffers.scratch, begin, part_bytes_));
      std::fill_n(padded, part_bytes_ / sizeof(T), T{0});
      for (int64_t plane = planes_ * begin / parts_; plane < planes_ * end / parts_; ++plane) {
        run_plane(buffers, plane, padded, sums);
      }
    });
    if (!finds_weight_) return;
    const int64_t size = channels_ * taps();
    for (int64_t image = 1; image < planes_ / channels_; ++image) add_to(sums, sums + image * size, size);
    std::transform(sums, sums + size, buffers.output<T>(0), [](double sum) { return static_cast<T>(sum); });
  }

 private:
  int64_t taps() const { return std::ssize(offsets_); }

  void run_plane(const Buffers& buffers, int64_t plane, T* padded, double* sums) const {
    // A negative margin crops the plane.
    const T* source = buffers.input<T>(finds_weight_ ? 1 : 0) + plane * source_.height * source_.width;
    const int64_t left = std::max<int64_t>(margin_.width, 0), top = std::max<int64_t>(margin_.height, 0);
    for (int64_t row = top; row < padded_.height - top; ++row) {
      std::copy_n(source + (row - margin_.height) * source_.width + left - margin_.width, padded_.width - 2 * left,
                  padded + row * padded_.width + left);
    }
    const int64_t channel = plane % channels_;
    for (int64_t row = 0, at = plane * paired_.height * paired_.width; row < paired_.height;
         ++row, at += paired_.width) {
      const T* x = padded + row * padded_.width;
      if (finds_weight_) {
        loops_.correlate(x, offsets_, buffers.input<T>(0) + at, paired_.width, sums + plane * taps());
      } else {
        loops_.apply(x, offsets_, buffers.input<T>(1) + channel * taps(), has_bias_ ? buffers.input<T>(2)[channel] : 0,
                     buffers.output<T>(0) + at, paired_.width);
      }
    }
  }

  bool finds_weight_, has_bias_;
  Size2d source_, paired_, margin_, padded_;
  std::vector<int64_t> offsets_;  // Of each tap, in a padded plane.
  int64_t channels_, planes_, parts_;
  size_t part_bytes_ = 0;
  FilterLoops<T> loops_ = filter_loops<T>();
};

Kernel prepare_planar(KernelRequest& request) {
  const auto [window, groups] = request.attrs.as<ConvAttrs>();
  const bool finds_weight = &request.op == &prim::conv2d_backward_weight;
  const TensorSpec &source = request.inputs[finds_weight ? 1 : 0],
                   &paired = finds_weight ? request.inputs[0] : request.outputs[0];
  if (source.shape[1] != groups || paired.shape[1] != groups || (groups > 1 && source.strides[1] == 1)) return {};
  if (window.stride.height * window.stride.width > 1 || paired.shape[3] < 32) return {};
  // With a very wide dilation, a padded plane would be mostly padding.
  const auto side = [&](int64_t axis, int64_t kernel, int64_t dilation) {
    return static_cast<double>(paired.shape[axis] + (kernel - 1) * dilation);
  };
  if (side(2, window.kernel.height, window.dilation.height) * side(3, window.kernel.width, window.dilation.width) >
      4 * static_cast<double>(source.shape[2] * source.shape[3] + paired.shape[2] * paired.shape[3])) {
    return {};
  }
  return with_float_type(source.dtype, [&]<class T>(T) {
    const PlanarConvolution<T> convolution(request);
    return Kernel{
        .run = convolution, .scratch_bytes = convolution.scratch_bytes(), .implementation = "Highway, by planes"};
  });
}

}  // namespace

extern constinit const KernelTable planar_convolution_kernels = {
    {&prim::conv2d, prepare_planar, Takes::floats},
    {&prim::conv2d_backward_input, prepare_planar, Takes::floats},
    {&prim::conv2d_backward_weight, prepare_planar, Takes::floats},
};

}  // namespace reel::cpu
