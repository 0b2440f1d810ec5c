// f32 batch norm fused with max pooling, on channels-last images. The forward op reads the images twice. The backward
// op reads them once, since only the pixels that won a window have a gradient to sum.

#include "reel/ops/internal/pooled_norm.h"

#include <algorithm>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/norm_loops.h"
#include "reel/device/cpu/simd/pooled_norm_loops.h"

namespace reel::cpu {
namespace {

class PooledNorm {
 public:
  PooledNorm(PooledNormAttrs attrs, const TensorSpec& x)
      : window_(attrs.window),
        places_(window_.output()),
        eps_(attrs.eps),
        images_(x.shape[0]),
        channels_(x.shape[1]),
        stride_((channels_ + 15) / 16 * 16),
        pixels_(x.size() / channels_),
        parts_(std::clamp<int64_t>(x.size() / element_grain, 1, usable_threads())) {}

  // The scratch memory holds the four vectors of a NormLine, and then the four vectors of Moments for each part.
  size_t scratch_bytes() const { return 4 * stride_ * (sizeof(float) + parts_ * sizeof(double)); }

  void forward(const Buffers& buffers) const {
    const float *x = buffers.input<float>(0), *weight = buffers.input<float>(1), *bias = buffers.input<float>(2);
    const Moments<double*> sums = sum_moments(buffers, {.x = x, .rows = pixels_}, x);
    for (int64_t c = 0; c < channels_; ++c) {
      const GroupStatistics<float> group({sums.distances[c], sums.squares[c], 0, 0}, pivot_from(x[c]), share(), eps_);
      set_line(buffers, c, group.line(group.scale * weight[c], bias[c]));
      buffers.output<float>(1)[c] = group.mean;
      buffers.output<float>(2)[c] = static_cast<float>(group.variance);
      buffers.output<double>(5)[c] = group.residual;
      buffers.output<double>(5)[channels_ + c] = group.variance;
    }
    for_each_row(buffers, [&](const WindowRow& row, int64_t pixel, int64_t place, bool /*is_last*/) {
      loops_.pool(row, x + pixel, buffers.output<float>(0) + place, buffers.output<float>(3) + place,
                  buffers.output<uint8_t>(4) + place);
    });
  }

  void backward(const Buffers& buffers) const {
    const float *grad = buffers.input<float>(0), *x = buffers.input<float>(1), *mean = buffers.input<float>(3);
    const double *residual = buffers.input<double>(6), *variance = residual + channels_;
    const auto fits = [&](double spread) { return squares_fit(static_cast<float>(spread), eps_); };
    const NormRows<float> winners{.x = buffers.input<float>(4),
                                  .grad = grad,
                                  .rows = images_ * places_.height * places_.width,
                                  .sums_in_f32 = std::all_of(variance, variance + channels_, fits)};
    const Moments<double*> sums = sum_moments(buffers, winners, mean);
    for (int64_t c = 0; c < channels_; ++c) {
      const Moments<double> moments{residual[c] / share(), (variance[c] + residual[c] * residual[c]) / share(),
                                    sums.gradients[c], sums.products[c]};
      const GroupStatistics<float> group(moments, pivot_from(mean[c]), share(), eps_);
      const double gain = group.scale * buffers.input<float>(2)[c];
      set_line(buffers, c, group.line(group.along_values * share() * group.scale, moments.gradients * share(), gain));
      buffers.output<float>(1)[c] = static_cast<float>(group.along_values);
      buffers.output<float>(2)[c] = static_cast<float>(moments.gradients);
    }
    for_each_row(buffers, [&](const WindowRow& row, int64_t pixel, int64_t place, bool is_last) {
      float* of_x = buffers.output<float>(0) + pixel;
      loops_.pull_back(row, grad + place, buffers.input<uint8_t>(5) + place, x + pixel, of_x);
      pull_back_margins(row, is_last, x + pixel, of_x);
    });
  }

 private:
  double share() const { return 1 / static_cast<double>(pixels_); }

  void set_line(const Buffers& buffers, int64_t c, const NormLine<float>& line) const {
    float* at = static_cast<float*>(buffers.scratch) + c;
    for (const float value : {line.centre, line.slope, line.offset, line.factor})
      *std::exchange(at, at + stride_) = value;
  }

  // Sums over all the rows, around one value of each channel.
  Moments<double*> sum_moments(const Buffers& buffers, const NormRows<float>& all, const float* around) const {
    auto* pivots = static_cast<float*>(buffers.scratch);
    std::transform(around, around + channels_, pivots, pivot_from<float>);
    const auto sums_of = [&](int64_t part) {
      double* first = static_cast<double*>(buffers.scratch) + (2 + 4 * part) * stride_;
      return Moments<double*>{first, first + stride_, first + 2 * stride_, first + 3 * stride_};
    };
    parallel_for(parts_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        const int64_t first = all.rows * part / parts_, at = first * channels_;
        std::fill_n(sums_of(part).distances, 4 * stride_, 0.0);
        norm_loops_.column_moments({all.x + at, all.grad ? all.grad + at : nullptr, nullptr,
                                    all.rows * (part + 1) / parts_ - first, channels_, all.sums_in_f32},
                                   pivots, sums_of(part));
      }
    });
    for (int64_t part = 1; part < parts_; ++part) add_to(sums_of(0).distances, sums_of(part).distances, 4 * stride_);
    return sums_of(0);
  }

  // Calls `work(row, offset in the images, offset in the pooled images, whether the row is its image's last)`.
  void for_each_row(const Buffers& buffers, const auto& work) const {
    const auto* lines = static_cast<const float*>(buffers.scratch);
    const WindowRow row{.channels = channels_,
                        .windows = places_.width,
                        .height = window_.kernel.height,
                        .width = window_.kernel.width,
                        .row_stride = window_.image.width * channels_,
                        .lines = {lines, lines + stride_, lines + 2 * stride_, lines + 3 * stride_}};
    parallel_for(images_ * places_.height, grain_for(row.height * row.row_stride), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t down = i % places_.height, top = i / places_.height * window_.image.height + down * row.height;
        work(row, top * row.row_stride, i * row.windows * channels_, down + 1 == places_.height);
      }
    });
  }

  // For the pixels to the right of the windows and below them, which receive no gradient from the pool.
  void pull_back_margins(const WindowRow& row, bool is_last, const float* x, float* of_x) const {
    const NormLine<const float*> line = row.lines;
    for (int64_t i = 0; i < row.height + (is_last ? window_.image.height % row.height : 0); ++i) {
      for (int64_t j = i < row.height ? row.windows * row.width : 0; j < window_.image.width; ++j) {
        const int64_t at = i * row.row_stride + j * channels_;
#pragma omp simd
        for (int64_t c = 0; c < channels_; ++c)
          of_x[at + c] = -((x[at + c] - line.centre[c]) * line.slope[c] + line.offset[c]) * line.factor[c];
      }
    }
  }

  Window window_;
  Size2d places_;
  double eps_;
  int64_t images_, channels_, stride_, pixels_, parts_;
  NormLoops<float> norm_loops_ = norm_loops<float>();
  PooledNormLoops loops_ = pooled_norm_loops();
};

Kernel prepare_pooled_norm(KernelRequest& request) {
  for (Specs* specs : {&request.inputs, &request.outputs}) {
    for (TensorSpec& spec : *specs) spec.ndim() == 4 ? lay_out_channels_last(spec) : spec.lay_out_row_major();
  }
  const bool is_forward = &request.op == &fused::pooled_norm;
  const PooledNorm norm(request.attrs.as<PooledNormAttrs>(), request.inputs[is_forward ? 0 : 1]);
  Kernel kernel{.run = [=](const Buffers& buffers) { is_forward ? norm.forward(buffers) : norm.backward(buffers); },
                .scratch_bytes = norm.scratch_bytes(),
                .implementation = "Highway"};
  if (!is_forward) kernel.may_overwrite = {Positions::only(1), {}, {}};
  return kernel;
}

}  // namespace

extern constinit const KernelTable pooled_norm_kernels = {
    {&fused::pooled_norm, prepare_pooled_norm},
    {&fused::pooled_norm_backward, prepare_pooled_norm},
};

}  // namespace reel::cpu
