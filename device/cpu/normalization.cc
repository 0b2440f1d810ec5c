// Batch norm and layer norm. Their records in ops/networks/ list their inputs and outputs.
//
// The saved statistics have been rounded, so a backward op recomputes them, in the same pass that sums the gradient.

#include <algorithm>
#include <cmath>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/norm_loops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// The base of both kernels. It views their tensors as row-major matrices, and divides the rows between threads.
template <class T>
class Norm {
 public:
  // Requests every tensor that has the shape of x in the layout that `request` has for x.
  Norm(KernelRequest& request, bool is_backward, int64_t row_size)
      : backward(is_backward), eps(request.attrs.as<NormAttrs>().eps), columns(row_size) {
    const TensorSpec x = request.inputs[backward ? 1 : 0];
    for (Specs* specs : {&request.inputs, &request.outputs}) {
      for (TensorSpec& spec : *specs) spec.strides = spec.ndim() == 1 ? Strides{1} : x.strides;
    }
    rows = x.size() / columns;
    parts = std::clamp<int64_t>(x.size() / (element_grain / 2), 1, std::min<int64_t>(rows, usable_threads()));
  }

  // Calls `work(part, first row, rows)`.
  void for_each_part(const Buffers& buffers, const auto& work) const {
    parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        const int64_t first = rows * part / parts;
        work(part, first, rows_of(buffers, first, rows * (part + 1) / parts - first));
      }
    });
  }

  NormRows<T> rows_of(const Buffers& buffers, int64_t first, int64_t count) const {
    const int64_t at = first * columns;
    return {buffers.input<T>(backward ? 1 : 0) + at, backward ? buffers.input<T>(0) + at : nullptr,
            buffers.output<T>(0) + at, count, columns};
  }

  const T* weight(const Buffers& buffers) const { return buffers.input<T>(backward ? 2 : 1); }

  bool backward;
  double eps;
  int64_t columns, rows, parts;
  NormLoops<T> loops = norm_loops<T>();
};

// Rounded up to whole cache lines, so that no two threads write the same one.
constexpr int64_t padded(int64_t count) { return (count + 15) / 16 * 16; }

// With `by_columns`, each channel is a column. Otherwise each channel is every `channels`-th row.
template <class T>
class BatchNorm {
 public:
  BatchNorm(const Norm<T>& norm, int64_t channels, bool by_columns, bool given_statistics)
      : norm_(norm), channels_(channels), by_columns_(by_columns), given_statistics_(given_statistics) {}

  // The scratch memory holds the four vectors of a NormLine, and then the four vectors of Moments for each part.
  size_t scratch_bytes() const { return 4 * stride() * (sizeof(T) + norm_.parts * sizeof(double)); }

  void operator()(const Buffers& buffers) const {
    given_statistics_ ? take_lines(buffers) : find_lines(buffers);
    const NormLine<T*> lines = lines_in(buffers);
    norm_.for_each_part(buffers, [&](int64_t /*part*/, int64_t first, const NormRows<T>& rows) {
      if (by_columns_)
        return norm_.loops.apply_to_columns(rows, {lines.centre, lines.slope, lines.offset, lines.factor});
      for_each_row(buffers, first, rows.rows, [&](int64_t c, const NormRows<T>& row) {
        norm_.loops.apply_to_row(row, {lines.centre[c], lines.slope[c], lines.offset[c], lines.factor[c]});
      });
    });
  }

 private:
  int64_t stride() const { return padded(channels_); }

  template <class Four>
  Four four_vectors(auto* first) const {
    return {first, first + stride(), first + 2 * stride(), first + 3 * stride()};
  }
  NormLine<T*> lines_in(const Buffers& buffers) const {
    return four_vectors<NormLine<T*>>(static_cast<T*>(buffers.scratch));
  }
  Moments<double*> sums_in(const Buffers& buffers, int64_t part) const {
    return four_vectors<Moments<double*>>(static_cast<double*>(buffers.scratch) +
                                          (sizeof(T) / 2 + 4 * part) * stride());
  }

  void set_line(const Buffers& buffers, int64_t c, const NormLine<T>& line) const {
    const NormLine<T*> lines = lines_in(buffers);
    lines.centre[c] = line.centre;
    lines.slope[c] = line.slope;
    lines.offset[c] = line.offset;
    lines.factor[c] = line.factor;
  }

  // Calls `work(channel, row)`.
  void for_each_row(const Buffers& buffers, int64_t first, int64_t count, const auto& work) const {
    for (int64_t row = first, c = first % channels_; row < first + count; ++row, c = c + 1 < channels_ ? c + 1 : 0) {
      work(c, norm_.rows_of(buffers, row, 1));
    }
  }

  void take_lines(const Buffers& buffers) const {
    for (int64_t c = 0; c < channels_; ++c) {
      const double slope = norm_.weight(buffers)[c] / std::sqrt(buffers.input<T>(4)[c] + norm_.eps);
      set_line(buffers, c, {buffers.input<T>(3)[c], static_cast<T>(slope), buffers.input<T>(2)[c], 0});
    }
  }

  void sum_parts(const Buffers& buffers, const T* pivots, bool in_f32) const {
    norm_.for_each_part(buffers, [&](int64_t part, int64_t first, NormRows<T> rows) {
      rows.sums_in_f32 = in_f32;
      const Moments<double*> sums = sums_in(buffers, part);
      std::fill_n(sums.distances, 4 * stride(), 0.0);
      if (by_columns_) return norm_.loops.column_moments(rows, pivots, sums);
      for_each_row(buffers, first, rows.rows, [&](int64_t c, NormRows<T> row) {
        row.sums_in_f32 = in_f32;
        const Moments<double> found = norm_.loops.row_moments(row, pivots[c]);
        sums.distances[c] += found.distances;
        sums.squares[c] += found.squares;
        sums.gradients[c] += found.gradients;
        sums.products[c] += found.products;
      });
    });
    for (int64_t part = 1; part < norm_.parts; ++part) {
      add_to(sums_in(buffers, 0).distances, sums_in(buffers, part).distances, 4 * stride());
    }
  }

  // Also writes the two outputs that have a value for each channel.
  void find_lines(const Buffers& buffers) const {
    T* pivots = lines_in(buffers).centre;
    bool in_f32 = norm_.backward;
    for (int64_t c = 0; c < channels_; ++c) {
      pivots[c] = pivot_from(norm_.backward ? buffers.input<T>(3)[c]
                                            : buffers.input<T>(0)[by_columns_ ? c : c * norm_.columns]);
      in_f32 = in_f32 && squares_fit(buffers.input<T>(4)[c], norm_.eps);
    }
    sum_parts(buffers, pivots, in_f32);

    const Moments<double*> totals = sums_in(buffers, 0);
    const double share = static_cast<double>(channels_) / static_cast<double>(norm_.rows * norm_.columns);
    if (std::is_same_v<T, double> && !norm_.backward) {
      for (int64_t c = 0; c < channels_; ++c)
        pivots[c] = pivot_from(static_cast<T>(pivots[c] + totals.distances[c] * share));
      sum_parts(buffers, pivots, false);
    }
    parallel_for(channels_, grain_for(16), [&](int64_t begin, int64_t end) {
      for (int64_t c = begin; c < end; ++c) {
        const Moments<double> sums{totals.distances[c], totals.squares[c], totals.gradients[c], totals.products[c]};
        const GroupStatistics<T> group(sums, pivots[c], share, norm_.eps);
        const double gain = group.scale * norm_.weight(buffers)[c];
        set_line(buffers, c,
                 norm_.backward ? group.line(group.along_values * share * group.scale, sums.gradients * share, gain)
                                : group.line(gain, buffers.input<T>(2)[c]));
        buffers.output<T>(1)[c] = norm_.backward ? static_cast<T>(group.along_values) : group.mean;
        buffers.output<T>(2)[c] = static_cast<T>(norm_.backward ? sums.gradients : group.variance);
      }
    });
  }

  Norm<T> norm_;
  int64_t channels_;
  bool by_columns_, given_statistics_;
};

// Each part has its own sums for the gradients of the weight and the bias.
template <class T>
Kernel layer_norm_backward(const Norm<T>& norm) {
  const int64_t stride = padded(norm.columns);
  auto run = [norm, stride](const Buffers& buffers) {
    auto* totals = static_cast<double*>(buffers.scratch);
    norm.for_each_part(buffers, [&](int64_t part, int64_t first, const NormRows<T>& rows) {
      double* sums = totals + 2 * stride * part;
      std::fill_n(sums, 2 * stride, 0.0);
      norm.loops.layer_norm_backward(rows, norm.eps, norm.weight(buffers), buffers.input<T>(3) + first,
                                     buffers.input<T>(4) + first, sums, sums + stride);
    });
    parallel_for(norm.columns, grain_for(2 * norm.parts), [&](int64_t begin, int64_t end) {
      for (const int64_t output : {1, 2}) {
        double* sums = totals + (output - 1) * stride + begin;
        for (int64_t part = 1; part < norm.parts; ++part) add_to(sums, sums + 2 * stride * part, end - begin);
        T* rounded = buffers.output<T>(output) + begin;
#pragma omp simd
        for (int64_t i = 0; i < end - begin; ++i) rounded[i] = static_cast<T>(sums[i]);
      }
    });
  };
  return {.run = run, .scratch_bytes = 2 * stride * norm.parts * sizeof(double), .implementation = "Highway"};
}

// A norm reads each element for the last time just before it writes the result's. Writing there saves fetching memory.
Kernel in_place(Kernel kernel, const KernelRequest& request) {
  kernel.may_overwrite.resize(request.outputs.size());
  kernel.may_overwrite[0] = Positions::only(0);
  return kernel;
}

template <class T>
Kernel batch_norm_in(KernelRequest& request) {
  const bool backward = &request.op == &prim::batch_norm_backward;
  TensorSpec& x = request.inputs[backward ? 1 : 0];
  const int64_t channels = x.shape[1], pixels = x.size() / x.shape[0] / channels;
  const bool by_columns = pixels == 1 || (channels > 1 && x.strides[1] == 1);
  by_columns ? lay_out_channels_last(x) : x.lay_out_row_major();
  const BatchNorm<T> kernel(Norm<T>(request, backward, by_columns ? channels : pixels), channels, by_columns,
                            &request.op == &prim::batch_norm_inference);
  return in_place({.run = kernel, .scratch_bytes = kernel.scratch_bytes(), .implementation = "Highway"}, request);
}

template <class T>
Kernel layer_norm_in(KernelRequest& request) {
  const bool backward = &request.op == &prim::layer_norm_backward;
  TensorSpec& x = request.inputs[backward ? 1 : 0];
  x.lay_out_row_major();
  const Norm<T> norm(request, backward, x.shape[1]);
  if (backward) return in_place(layer_norm_backward(norm), request);
  auto run = [norm](const Buffers& buffers) {
    norm.for_each_part(buffers, [&](int64_t /*part*/, int64_t first, const NormRows<T>& rows) {
      norm.loops.layer_norm(rows, norm.eps, norm.weight(buffers), buffers.input<T>(2), buffers.output<T>(1) + first,
                            buffers.output<T>(2) + first);
    });
  };
  return {.run = run, .implementation = "Highway"};
}

Kernel prepare_batch_norm(KernelRequest& request) {
  return with_float_type(request.outputs[0].dtype, [&]<class T>(T) { return batch_norm_in<T>(request); });
}

Kernel prepare_layer_norm(KernelRequest& request) {
  return with_float_type(request.outputs[0].dtype, [&]<class T>(T) { return layer_norm_in<T>(request); });
}

}  // namespace

extern constinit const KernelTable norm_kernels = {
    {&prim::batch_norm, prepare_batch_norm, Takes::floats},
    {&prim::batch_norm_backward, prepare_batch_norm, Takes::floats},
    {&prim::batch_norm_inference, prepare_batch_norm, Takes::floats},
    {&prim::layer_norm, prepare_layer_norm, Takes::floats},
    {&prim::layer_norm_backward, prepare_layer_norm, Takes::floats},
};

}  // namespace reel::cpu
