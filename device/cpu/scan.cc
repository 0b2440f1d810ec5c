// cumsum and recurrence, on a dense [outer, count, inner]. Each line along the middle axis is scanned in order, and the
// threads divide the lines.

#include <algorithm>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/layout.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// With `Scaled`, y[i] = a[i] * y[i - 1] + b[i]. Otherwise y[i] = y[i - 1] + b[i].
template <class T, bool Scaled>
struct Scan {
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
  static constexpr int64_t strip = 512;  // The most columns in a task.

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
    const int64_t width = std::clamp<int64_t>(inner / usable_threads(), 64, strip), strips = (inner - 1) / width + 1;
    parallel_for(outer * strips, grain_for(count * std::min(inner, width)), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % strips * width, first = task / strips * count * inner + column;
        const T *a = buffers.input<T>(0) + first, *b = buffers.input<T>(Scaled ? 1 : 0) + first;
        T* y = buffers.output<T>(0) + first;
        inner == 1 ? along_row(a, b, y) : down_columns(a, b, y, std::min(width, inner - column));
      }
    });
  }

  int64_t outer, count, inner;
};

Kernel prepare_scan(KernelRequest& request) {
  const int64_t axis = request.attrs.as<AxisAttrs>().axis;
  TensorSpec& y = request.outputs[0];
  lay_out_alike(y, request.inputs);
  const int64_t count = y.shape[axis], inner = y.strides[axis], outer = y.size() / count / inner;
  const auto make = [&]<class T>(T) {
    if (&request.op == &prim::cumsum) return Kernel{.run = Scan<T, false>{outer, count, inner}};
    return Kernel{.run = Scan<T, true>{outer, count, inner}};
  };
  // Integers are i64 or u64, and both are scanned as unsigned, so that they wrap.
  Kernel kernel = is_floating(y.dtype) ? with_float_type(y.dtype, make) : make(uint64_t{});
  kernel.implementation = "loop";
  return kernel;
}

}  // namespace

extern constinit const KernelTable scan_kernels = {
    {&prim::cumsum, prepare_scan},
    {&prim::recurrence, prepare_scan},
};

}  // namespace reel::cpu
