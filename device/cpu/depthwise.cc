// The weight gradient of a depthwise convolution, which has a group for each channel. oneDNN is fast for kernels that
// are up to 3 wide and not dilated. For other kernels it is slow, and it loses accuracy by adding its terms in long
// chains.

#include <algorithm>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/convolution_loops.h"
#include "reel/device/cpu/simd/matmul_loop.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// The threads divide the rows of the output's gradient. Each thread sums a few rows at a time, and then adds that sum
// to its total.
class DepthwiseGradient {
 public:
  explicit DepthwiseGradient(const KernelRequest& request)
      : window_(request.attrs.as<ConvAttrs>().window),
        channels_(request.inputs[0].shape[1]),
        rows_(request.inputs[0].shape[0] * window_.output().height),
        size_(request.outputs[0].size()),
        stride_(parts_of(size_, 16) * 16),
        parts_(std::clamp<int64_t>(rows_ / grain_for(size_ * window_.output().width / 4), 1, usable_threads())) {}

  size_t scratch_bytes() const { return 2 * parts_ * stride_ * sizeof(float); }

  void operator()(const Buffers& buffers) const {
    auto* scratch = static_cast<float*>(buffers.scratch);
    parallel_for(parts_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        float *total = scratch + 2 * part * stride_, *recent = total + stride_;
        std::fill_n(total, size_, 0.0F);
        for (int64_t row = rows_ * part / parts_, last = rows_ * (part + 1) / parts_; row < last;) {
          std::fill_n(recent, size_, 0.0F);
          for (const int64_t stop = std::min(row + 32, last); row < stop; ++row) add_row(buffers, row, recent);
          add_to(total, recent, size_);
        }
      }
    });
    std::copy_n(scratch, size_, buffers.output<float>(0));
    for (int64_t part = 1; part < parts_; ++part) add_to(buffers.output<float>(0), scratch + 2 * part * stride_, size_);
  }

 private:
  void add_row(const Buffers& buffers, int64_t row, float* sums) const {
    const auto& [image, kernel, stride, padding, dilation] = window_;
    const Size2d output = window_.output();
    const int64_t top = row % output.height * stride.height - padding.height, row_size = image.width * channels_;
    const auto taps_before = [&](int64_t edge) {
      return std::min(parts_of(std::max<int64_t>(edge - top, 0), dilation.height), kernel.height);
    };
    const int64_t first = taps_before(0), count = taps_before(image.height) - first;
    if (count == 0) return;
    const int64_t x_row = row / output.height * image.height + top + first * dilation.height;
    loop_({buffers.input<float>(0) + row * output.width * channels_, buffers.input<float>(1) + x_row * row_size,
           channels_, output.width, image.width, stride.width, padding.width, dilation.width, kernel.width, count,
           dilation.height * row_size},
          sums + first * kernel.width * channels_);
  }

  Window window_;
  int64_t channels_, rows_;
  int64_t size_, stride_;  // The weight's size, and the distance between two partial sums of it.
  int64_t parts_;
  DepthwiseLoop loop_ = depthwise_loop();
};

Kernel prepare_depthwise_gradient(KernelRequest& request) {
  const auto [window, groups] = request.attrs.as<ConvAttrs>();
  if (window.kernel.width <= 3 && window.dilation.height * window.dilation.width == 1) return {};
  if (groups == 1 || request.inputs[0].shape[1] != groups || request.inputs[1].shape[1] != groups) return {};
  for (TensorSpec& input : request.inputs) lay_out_channels_last(input);
  request.outputs[0].lay_out({2, 3, 1, 0});
  const DepthwiseGradient kernel(request);
  return {.run = kernel, .scratch_bytes = kernel.scratch_bytes(), .implementation = "Highway"};
}

}  // namespace

extern constinit const KernelTable depthwise_kernels = {
    {&prim::conv2d_backward_weight, prepare_depthwise_gradient, Takes::f32},
};

}  // namespace reel::cpu
