// f64 convolution and its backward ops, on channels-last images. A patch is the part of the image that one window
// covers. The patches of a block of pixels are copied into the rows of a matrix in the cache, and each op is one
// product with that matrix. A depthwise convolution needs no products, and goes through the kernel's taps instead.

#include <algorithm>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/convolution_loops.h"
#include "reel/device/cpu/simd/matmul_loop.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// The tensors of y = x * weight, or their gradients. One of them is the result.
struct Operands {
  double *x, *weight, *y;
};

class PatchConvolution {
 public:
  explicit PatchConvolution(KernelRequest& request)
      : finds_x_(&request.op == &prim::conv2d_backward_input),
        finds_weight_(&request.op == &prim::conv2d_backward_weight),
        has_bias_(request.inputs.size() == 3),
        window_(request.attrs.as<ConvAttrs>().window),
        output_(window_.output()),
        groups_(request.attrs.as<ConvAttrs>().groups) {
    TensorSpec& result = request.outputs[0];
    TensorSpec &x = finds_x_ ? result : request.inputs[finds_weight_ ? 1 : 0],
               &weight = finds_weight_ ? result : request.inputs[1];
    TensorSpec& y = finds_x_ || finds_weight_ ? request.inputs[0] : result;
    inputs_ = x.shape[1] / groups_;
    outputs_ = y.shape[1] / groups_;
    is_depthwise_ = groups_ > 1 && inputs_ == 1 && outputs_ == 1;
    lay_out_channels_last(x);
    lay_out_channels_last(y);
    weight.lay_out(is_depthwise_ ? Shape{2, 3, 1, 0} : Shape{0, 2, 3, 1});
    if (has_bias_) request.inputs[2].lay_out_row_major();

    depth_ = inputs_ * window_.kernel.height * window_.kernel.width;
    block_ = std::clamp<int64_t>((1 << 15) / depth_ / 48 * 48, 96, 384);
    // Windows overlap, so for the gradient of `x` a thread takes whole images.
    rows_ = x.shape[0] * output_.height;
    units_ = finds_x_ ? x.shape[0] : rows_;
    parts_ = std::clamp<int64_t>(y.size() * depth_ >> 16, 1, std::min<int64_t>(units_, usable_threads()));
    const Matrix<double> by_columns = Matrix<double>().transposed();
    const int64_t packed = !finds_weight_ ? (depth_ + matmul_.tile_columns) * (outputs_ + matmul_.tile_columns)
                                          : matmul_.scratch_size({outputs_, depth_, block_, by_columns});
    packed_at_ = parts_of(block_ * depth_, 8) * 8;
    sums_at_ = packed_at_ + parts_of(packed, 8) * 8;
    part_size_ = sums_at_ + (finds_weight_ ? parts_of(weight.size(), 8) * 8 : 0);
  }

  size_t scratch_bytes() const { return parts_ * part_size_ * sizeof(double); }

  void operator()(const Buffers& buffers) const {
    auto *scratch = static_cast<double*>(buffers.scratch), *result = buffers.output<double>(0);
    const auto input = [&](size_t i) { return const_cast<double*>(buffers.input<double>(i)); };
    parallel_for(parts_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        double* own = scratch + part * part_size_;
        const Operands t = finds_x_        ? Operands{result, input(1), input(0)}
                           : finds_weight_ ? Operands{input(1), part == 0 ? result : own + sums_at_, input(0)}
                                           : Operands{input(0), input(1), result};
        const auto edge = [&](int64_t i) { return units_ * i / parts_ * (rows_ / units_); };
        run_part(t, has_bias_ ? input(2) : nullptr, edge(part), edge(part + 1), own);
      }
    });
    for (int64_t part = 1; finds_weight_ && part < parts_; ++part) {
      add_to(result, scratch + part * part_size_ + sums_at_, groups_ * outputs_ * depth_);
    }
  }

 private:
  // Takes the rows of `y` from `begin` to `end`, counted through all images.
  void run_part(const Operands& t, const double* bias, int64_t begin, int64_t end, double* scratch) const {
    const int64_t image_size = window_.image.height * window_.image.width * groups_ * inputs_;
    if (finds_x_) std::fill(t.x + begin / output_.height * image_size, t.x + end / output_.height * image_size, 0.0);
    if (finds_weight_) std::fill_n(t.weight, groups_ * outputs_ * depth_, 0.0);
    for (int64_t row = begin; is_depthwise_ && row < end; ++row) run_depthwise_row(t, bias, row);
    for (int64_t group = 0; !is_depthwise_ && group < groups_; ++group) {
      run_group({t.x + group * inputs_, t.weight + group * outputs_ * depth_, t.y + group * outputs_},
                bias ? bias + group * outputs_ : nullptr, begin * output_.width, end * output_.width, scratch);
    }
  }

  void run_group(const Operands& t, const double* bias, int64_t begin, int64_t end, double* scratch) const {
    using Rows = Matrix<double>;
    const Rows patches = Rows::over(scratch, depth_), weight = Rows::over(t.weight, depth_);
    const Rows packed = Rows::over(scratch + packed_at_, matmul_.tile_columns);
    if (finds_x_) matmul_.pack(weight, outputs_, depth_, packed.first);
    if (!finds_x_ && !finds_weight_) matmul_.pack(weight.transposed(), depth_, outputs_, packed.first);
    for (int64_t first = begin; first < end; first += block_) {
      const int64_t count = std::min(block_, end - first);
      const Rows y = Rows::over(t.y, groups_ * outputs_).from(first);
      if (finds_x_) {
        matmul_.run_packed({count, depth_, outputs_, y, packed, patches});
        for_each_run(t.x, first, count, scratch, [](double* image, const double* patch, int64_t size) {
          if (image) add_to(image, patch, size);
        });
        continue;
      }
      for_each_run(t.x, first, count, scratch, [](const double* image, double* patch, int64_t size) {
        image ? std::copy_n(image, size, patch) : std::fill_n(patch, size, 0.0);
      });
      finds_weight_ ? matmul_.run({outputs_, depth_, count, y.transposed(), patches, weight, weight}, packed.first)
                    : matmul_.run_packed({count, outputs_, depth_, patches, packed, y, Rows::over(bias, 0)});
    }
  }

  // Calls `visit(image, patch, size)` on the contiguous runs of some pixels' patches. `image` is null in the padding.
  void for_each_run(double* x, int64_t first, int64_t count, double* patch, const auto& visit) const {
    const auto& [image, kernel, stride, padding, dilation] = window_;
    for (int64_t pixel = first; pixel < first + count; ++pixel) {
      const int64_t row = pixel / output_.width, left = pixel % output_.width * stride.width - padding.width;
      const bool is_one_run = groups_ == 1 && dilation.width == 1 && left >= 0 && left + kernel.width <= image.width;
      const int64_t taps = is_one_run ? kernel.width : 1;
      for (int64_t i = 0; i < kernel.height; ++i) {
        double* line = line_of(x, row, i);
        for (int64_t j = 0, at = left; j < kernel.width; j += taps, at += dilation.width, patch += taps * inputs_) {
          visit(line && at >= 0 && at < image.width ? line + at * groups_ * inputs_ : nullptr, patch, taps * inputs_);
        }
      }
    }
  }

  // The row of `x` that a row of `y` meets at a row of the kernel, or null in the padding.
  double* line_of(double* x, int64_t row, int64_t tap) const {
    const auto& [image, kernel, stride, padding, dilation] = window_;
    const int64_t at = row % output_.height * stride.height - padding.height + tap * dilation.height;
    if (at < 0 || at >= image.height) return nullptr;
    return x + (row / output_.height * image.height + at) * image.width * groups_ * inputs_;
  }

  void run_depthwise_row(const Operands& t, const double* bias, int64_t row) const {
    const auto& [image, kernel, stride, padding, dilation] = window_;
    double* y = t.y + row * output_.width * groups_;
    // A stretch of the row stays in the cache for all the taps.
    for (int64_t begin = 0, length = parts_of(1024, groups_); begin < output_.width; begin += length) {
      const int64_t end = std::min(begin + length, output_.width);
      for (int64_t i = begin; !finds_x_ && !finds_weight_ && i < end; ++i) {
        bias ? std::copy_n(bias, groups_, y + i * groups_) : std::fill_n(y + i * groups_, groups_, 0.0);
      }
      for (int64_t tap = 0; tap < depth_; ++tap) {
        double* line = line_of(t.x, row, tap / kernel.width);
        const int64_t shift = tap % kernel.width * dilation.width - padding.width;
        const auto pixels_before = [&](int64_t edge) {
          return std::clamp(parts_of(std::max<int64_t>(edge - shift, 0), stride.width), begin, end);
        };
        const int64_t first = pixels_before(0), count = pixels_before(image.width) - first;
        if (!line || count == 0) continue;
        Pixels<double> sums{y + first * groups_, groups_}, b{t.weight + tap * groups_, 0};
        Pixels<double> a{line + (first * stride.width + shift) * groups_, stride.width * groups_};
        if (finds_x_ || finds_weight_) std::swap(sums, finds_x_ ? a : b);
        add_products_(sums, {a.first, a.step}, {b.first, b.step}, count, groups_);
      }
    }
  }

  bool finds_x_, finds_weight_, has_bias_, is_depthwise_;
  Window window_;
  Size2d output_;
  int64_t groups_, inputs_, outputs_;  // The channels are those of one group.
  int64_t depth_, block_;              // The size of a patch, and the pixels in a block.
  int64_t rows_, units_, parts_;
  int64_t packed_at_, sums_at_, part_size_;  // A part's scratch memory starts with its patches.
  MatmulLoop<double> matmul_ = matmul_loop<double>();
  PixelLoop add_products_ = pixel_loop();
};

Kernel prepare_patch_convolution(KernelRequest& request) {
  if (request.outputs[0].dtype != DType::f64) return {};
  const PatchConvolution convolution(request);
  return {.run = convolution, .scratch_bytes = convolution.scratch_bytes(), .implementation = "Highway, by patches"};
}

}  // namespace

extern constinit const KernelTable patch_convolution_kernels = {
    {&prim::conv2d, prepare_patch_convolution, Takes::floats},
    {&prim::conv2d_backward_input, prepare_patch_convolution, Takes::floats},
    {&prim::conv2d_backward_weight, prepare_patch_convolution, Takes::floats},
};

}  // namespace reel::cpu
