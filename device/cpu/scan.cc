// cumsum, recurrence and running_extreme, on a dense [outer, count, inner]. Each line along the middle axis is scanned
// in order, and the threads divide the lines.

#include <algorithm>
#include <cmath>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/layout.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

constexpr int64_t strip = 512;  // The most columns in a task.

struct Lines {
  // Calls `f(first, columns)` for each strip of adjacent lines, where `first` is the offset of its first element.
  void for_each_strip(const auto& f) const {
    const int64_t width = std::clamp<int64_t>(inner / usable_threads(), 64, strip), strips = (inner - 1) / width + 1;
    parallel_for(outer * strips, grain_for(count * std::min(inner, width)), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % strips * width;
        f(task / strips * count * inner + column, std::min(width, inner - column));
      }
    });
  }

  int64_t outer, count, inner;
};

// Requests the inputs and the output in one dense layout, and returns its lines along `axis`.
Lines lay_out_lines(KernelRequest& request, int64_t axis) {
  TensorSpec& y = request.outputs[0];
  lay_out_alike(y, request.inputs);
  const int64_t count = y.shape[axis], inner = y.strides[axis];
  return {y.size() / count / inner, count, inner};
}

// With `Scaled`, y[i] = a[i] * y[i - 1] + b[i]. Otherwise y[i] = y[i - 1] + b[i].
template <class T, bool Scaled>
struct Scan : Lines {
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;

  static Total next(Total total, T a, T b) { return (Scaled ? a * total : total) + b; }

  void along_row(const T* a, const T* b, T* y) const {
    Total total = y[0] = b[0];
    for (int64_t i = 1; i < count; ++i) y[i] = static_cast<T>(total = next(total, a[i], b[i]));
  }

  void down_columns(const T* a, const T* b, T* y, int64_t columns) const {
    Total totals[strip];
    for (int64_t j = 0; j < columns; ++j) totals[j] = y[j] = b[j];
    for (int64_t row = inner; row < count * inner; row += inner) {
#pragma omp simd
      for (int64_t j = 0; j < columns; ++j) {
        totals[j] = next(totals[j], a[row + j], b[row + j]);
        y[row + j] = static_cast<T>(totals[j]);
      }
    }
  }

  void operator()(const Buffers& buffers) const {
    for_each_strip([&](int64_t first, int64_t columns) {
      const T *a = buffers.input<T>(0) + first, *b = buffers.input<T>(Scaled ? 1 : 0) + first;
      T* y = buffers.output<T>(0) + first;
      inner == 1 ? along_row(a, b, y) : down_columns(a, b, y, columns);
    });
  }
};

template <class T, bool Largest>
struct ExtremeScan : Lines {
  // Every comparison with a NaN is false, so only another NaN replaces one.
  static bool replaces(T x, T extreme) { return (Largest ? x >= extreme : x <= extreme) || std::isnan(x); }

  void along_row(const T* x, int64_t* y) const {
    T extreme = x[0];
    for (int64_t i = 0, position = 0; i < count; ++i) {
      if (replaces(x[i], extreme)) {
        extreme = x[i];
        position = i;
      }
      y[i] = position;
    }
  }

  void down_columns(const T* x, int64_t* y, int64_t columns) const {
    T extremes[strip];
    std::copy_n(x, columns, extremes);
    std::fill_n(y, columns, 0);
    for (int64_t i = 1; i < count; ++i) {
      const T* row = x + i * inner;
      int64_t *positions = y + i * inner, *earlier = positions - inner;
#pragma omp simd
      for (int64_t j = 0; j < columns; ++j) {
        const bool wins = replaces(row[j], extremes[j]);
        extremes[j] = wins ? row[j] : extremes[j];
        positions[j] = wins ? i : earlier[j];
      }
    }
  }

  void operator()(const Buffers& buffers) const {
    for_each_strip([&](int64_t first, int64_t columns) {
      const T* x = buffers.input<T>(0) + first;
      int64_t* y = buffers.output<int64_t>(0) + first;
      inner == 1 ? along_row(x, y) : down_columns(x, y, columns);
    });
  }
};

Kernel prepare_scan(KernelRequest& request) {
  const Lines lines = lay_out_lines(request, request.attrs.as<AxisAttrs>().axis);
  const DType dtype = request.outputs[0].dtype;
  const auto make = [&]<class T>(T) {
    if (&request.op == &prim::cumsum) return Kernel{.run = Scan<T, false>{lines}};
    return Kernel{.run = Scan<T, true>{lines}};
  };
  // Integers are i64 or u64, and both are scanned as unsigned, so that they wrap.
  Kernel kernel = is_floating(dtype) ? with_float_type(dtype, make) : make(uint64_t{});
  kernel.implementation = "loop";
  return kernel;
}

Kernel prepare_running_extreme(KernelRequest& request) {
  const auto attrs = request.attrs.as<ExtremeAttrs>();
  const Lines lines = lay_out_lines(request, attrs.axis);
  return with_element_type(request.inputs[0].dtype, [&]<class T>(T) {
    if (attrs.largest) return Kernel{.run = ExtremeScan<T, true>{lines}, .implementation = "loop"};
    return Kernel{.run = ExtremeScan<T, false>{lines}, .implementation = "loop"};
  });
}

}  // namespace

extern constinit const KernelTable scan_kernels = {
    {&prim::cumsum, prepare_scan},
    {&prim::recurrence, prepare_scan},
    {&prim::running_extreme, prepare_running_extreme},
};

}  // namespace reel::cpu
