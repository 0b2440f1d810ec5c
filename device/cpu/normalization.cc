// Batch norm and layer norm. Their records in ops/networks/ list their inputs and outputs.
//
// The saved statistics have been rounded, so a backward op recomputes them, in the same pass that sums the gradient.

#include <algorithm>
#include <cmath>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/copy_loops.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/norm_loops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// Rounded up to whole cache lines, so that no two threads write the same one.
constexpr int64_t padded(int64_t count) { return (count + 15) / 16 * 16; }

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
    if (!is_half(x.dtype)) return;
    widen = convert_loop(x.dtype, DType::f32);
    narrow = convert_loop(DType::f32, x.dtype);
    height = std::clamp<int64_t>(element_grain / columns, 1, rows);
  }

  // A kernel's scratch memory ends with room for each part's converted rows.
  Kernel kernel(auto run, size_t own_bytes) const {
    return {.run = run,
            .scratch_bytes = own_bytes + parts * 2 * padded(height * columns) * sizeof(T),
            .implementation = "Highway"};
  }

  // Calls `work(part, first row, rows)`: once for each part, or for f16 and bf16 on a few converted rows at a time.
  void for_each_part(const Buffers& buffers, size_t own_bytes, bool writes, const auto& work) const {
    parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        T* wide = static_cast<T*>(advance(buffers.scratch, 1, own_bytes)) + part * 2 * padded(height * columns);
        for (int64_t row = rows * part / parts, last = rows * (part + 1) / parts, count = 0; row < last; row += count) {
          count = widen ? std::min(height, last - row) : last - row;
          const int64_t at = row * columns, size = count * columns;
          T* result = widen ? wide : buffers.output<T>(0) + at;
          work(part, row,
               NormRows<T>{read(buffers.inputs[backward ? 1 : 0], at, size, wide),
                           backward ? read(buffers.inputs[0], at, size, wide + padded(height * columns)) : nullptr,
                           result, count, columns});
          if (widen && writes) narrow(result, buffers.output<uint16_t>(0) + at, size);
        }
      }
    });
  }

  // Some elements of x or of the gradient. They are converted into `wide` if they have to be.
  const T* read(const void* tensor, int64_t at, int64_t size, T* wide) const {
    if (!widen) return static_cast<const T*>(tensor) + at;
    widen(static_cast<const uint16_t*>(tensor) + at, wide, size);
    return wide;
  }

  const T* weight(const Buffers& buffers) const { return buffers.input<T>(backward ? 2 : 1); }

  bool backward;
  double eps;
  int64_t columns, rows, parts, height = 0;
  ConvertLoop widen = nullptr, narrow = nullptr;
  NormLoops<T> loops = norm_loops<T>();
};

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
    norm_.for_each_part(buffers, scratch_bytes(), true, [&](int64_t /*part*/, int64_t first, const NormRows<T>& rows) {
      if (by_columns_)
        return norm_.loops.apply_to_columns(rows, {lines.centre, lines.slope, lines.offset, lines.factor});
      for_each_row(first, rows, [&](int64_t c, const NormRows<T>& row) {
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
  void for_each_row(int64_t first, const NormRows<T>& rows, const auto& work) const {
    const auto& [x, grad, result, count, columns, in_f32] = rows;
    for (int64_t at = 0, c = first % channels_; at < count * columns;
         at += columns, c = c + 1 < channels_ ? c + 1 : 0) {
      work(c, NormRows<T>{x + at, grad ? grad + at : nullptr, result + at, 1, columns, in_f32});
    }
  }

  void take_lines(const Buffers& buffers) const {
    for (int64_t c = 0; c < channels_; ++c) {
      const double slope = norm_.weight(buffers)[c] / std::sqrt(buffers.input<T>(4)[c] + norm_.eps);
      set_line(buffers, c, {buffers.input<T>(3)[c], static_cast<T>(slope), buffers.input<T>(2)[c], 0});
    }
  }

  void sum_parts(const Buffers& buffers, const T* pivots, bool in_f32) const {
    std::fill_n(sums_in(buffers, 0).distances, 4 * stride() * norm_.parts, 0.0);
    norm_.for_each_part(buffers, scratch_bytes(), false, [&](int64_t part, int64_t first, NormRows<T> rows) {
      rows.sums_in_f32 = in_f32;
      const Moments<double*> sums = sums_in(buffers, part);
      if (by_columns_) return norm_.loops.column_moments(rows, pivots, sums);
      for_each_row(first, rows, [&](int64_t c, const NormRows<T>& row) {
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
      pivots[c] = pivot_from(norm_.backward
                                 ? buffers.input<T>(3)[c]
                                 : *norm_.read(buffers.inputs[0], by_columns_ ? c : c * norm_.columns, 1, pivots + c));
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
  const size_t bytes = 2 * stride * norm.parts * sizeof(double);
  auto run = [norm, stride, bytes](const Buffers& buffers) {
    auto* totals = static_cast<double*>(buffers.scratch);
    std::fill_n(totals, bytes / sizeof(double), 0.0);
    norm.for_each_part(buffers, bytes, true, [&](int64_t part, int64_t first, const NormRows<T>& rows) {
      double* sums = totals + 2 * stride * part;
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
  return norm.kernel(run, bytes);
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
  const Norm<T> norm(request, backward, by_columns ? channels : pixels);
  const BatchNorm<T> kernel(norm, channels, by_columns, &request.op == &prim::batch_norm_inference);
  return in_place(norm.kernel(kernel, kernel.scratch_bytes()), request);
}

template <class T>
Kernel layer_norm_in(KernelRequest& request) {
  const bool backward = &request.op == &prim::layer_norm_backward;
  TensorSpec& x = request.inputs[backward ? 1 : 0];
  x.lay_out_row_major();
  const Norm<T> norm(request, backward, x.shape[1]);
  if (backward) return in_place(layer_norm_backward(norm), request);
  auto run = [norm](const Buffers& buffers) {
    norm.for_each_part(buffers, 0, true, [&](int64_t /*part*/, int64_t first, const NormRows<T>& rows) {
      norm.loops.layer_norm(rows, norm.eps, norm.weight(buffers), buffers.input<T>(2), buffers.output<T>(1) + first,
                            buffers.output<T>(2) + first);
    });
  };
  return norm.kernel(run, 0);
}

Kernel prepare_batch_norm(KernelRequest& request) {
  return with_float_type(request.outputs[0].dtype, [&]<class T>(T) { return batch_norm_in<T>(request); });
}

Kernel prepare_layer_norm(KernelRequest& request) {
  return with_float_type(request.outputs[0].dtype, [&]<class T>(T) { return layer_norm_in<T>(request); });
}

}  // namespace

extern constinit const KernelTable norm_kernels = {
    {&prim::batch_norm, prepare_batch_norm, Takes::halves},
    {&prim::batch_norm_backward, prepare_batch_norm, Takes::halves},
    {&prim::batch_norm_inference, prepare_batch_norm, Takes::halves},
    {&prim::layer_norm, prepare_layer_norm, Takes::halves},
    {&prim::layer_norm_backward, prepare_layer_norm, Takes::halves},
    {&prim::batch_norm, prepare_batch_norm, Takes::floats},
    {&prim::batch_norm_backward, prepare_batch_norm, Takes::floats},
    {&prim::batch_norm_inference, prepare_batch_norm, Takes::floats},
    {&prim::layer_norm, prepare_layer_norm, Takes::floats},
    {&prim::layer_norm_backward, prepare_layer_norm, Takes::floats},
};

}  // namespace reel::cpu
