// The f32 product of two matrices, divided between threads as a grid. Its bits do not depend on their number.

#include <algorithm>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/matmul_loop.h"

namespace reel::cpu {
namespace {

// The multiplications that repay waking a thread.
constexpr int64_t grain = 1 << 17;

int64_t share_of(int64_t size, int64_t parts, int64_t unit) {
  return ((size + unit - 1) / unit + parts - 1) / parts * unit;
}

// It is asked for by rows, unless it lies by columns.
Matrix describe(TensorSpec& operand) {
  if (operand.strides[-2] != 1 && operand.strides[-1] != 1) operand.lay_out_row_major();
  return {nullptr, {operand.strides[-2], operand.strides[-1]}};
}

class MatmulKernel {
 public:
  MatmulKernel(KernelRequest& request, const MatmulLoop& loop)
      : run_(loop.run), has_addend_(request.inputs.size() == 3) {
    const Shape& shape = request.outputs[0].shape;
    whole_ = {shape[-2],
              shape[-1],
              request.inputs[0].shape[-1],
              describe(request.inputs[0]),
              describe(request.inputs[1]),
              describe(request.outputs[0])};
    if (has_addend_) {
      request.inputs[2].lay_out_row_major();
      whole_.addend.strides.row = request.inputs[2].shape == shape ? shape[-1] : 0;
    }

    // A thread packs its columns of `b`, which costs as much as a few more rows; and likewise its rows of `a`.
    const auto cost = [](int64_t rows, int64_t columns) { return (rows + 8) * (columns + 8); };
    const int64_t threads =
        std::clamp<int64_t>(whole_.rows * whole_.columns * whole_.depth / grain, 1, usable_threads());
    for (int64_t across = 1; across <= threads; ++across) {
      const int64_t rows = share_of(whole_.rows, threads / across, loop.tile_rows);
      const int64_t columns = share_of(whole_.columns, across, loop.tile_columns);
      if (across > 1 && cost(rows, columns) >= cost(rows_, columns_)) continue;
      rows_ = rows;
      columns_ = columns;
    }
    across_ = (whole_.columns + columns_ - 1) / columns_;
    parts_ = (whole_.rows + rows_ - 1) / rows_ * across_;
    scratch_floats_ = loop.scratch_floats({rows_, columns_, whole_.depth, whole_.a});
  }

  size_t scratch_bytes() const { return parts_ * scratch_floats_ * sizeof(float); }

  void operator()(const Buffers& buffers) const {
    parallel_for(parts_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) run_part(buffers, part);
    });
  }

 private:
  void run_part(const Buffers& buffers, int64_t part) const {
    const int64_t row = part / across_ * rows_, column = part % across_ * columns_;
    const auto place = [](Matrix& matrix, const void* data, int64_t i, int64_t j) {
      matrix.first = Matrix{static_cast<float*>(const_cast<void*>(data)), matrix.strides}.at(i, j);
    };
    Product product = whole_;
    product.rows = std::min(rows_, whole_.rows - row);
    product.columns = std::min(columns_, whole_.columns - column);
    place(product.a, buffers.inputs[0], row, 0);
    place(product.b, buffers.inputs[1], 0, column);
    place(product.c, buffers.outputs[0], row, column);
    if (has_addend_) place(product.addend, buffers.inputs[2], row, column);
    run_(product, static_cast<float*>(buffers.scratch) + part * scratch_floats_);
  }

  decltype(MatmulLoop::run) run_;
  bool has_addend_;
  Product whole_;
  int64_t rows_ = 0, columns_ = 0;  // Of a part.
  int64_t across_, parts_, scratch_floats_;
};

}  // namespace

Kernel prepare_simd_matmul(KernelRequest& request) {
  const MatmulLoop loop = matmul_loop();
  const TensorSpec& result = request.outputs[0];
  const int64_t rows = result.shape[-2], columns = result.shape[-1];
  // Packing does not pay for a thin product, unless that is so small that oneDNN's own overhead is more.
  const bool is_thin =
      (rows < 16 || columns < 8) && (rows + 16) * (columns + 16) * request.inputs[0].shape[-1] > grain / 2;
  if (!loop.beats_library || result.size() != rows * columns || is_thin) return {};
  const MatmulKernel kernel(request, loop);
  return {.run = kernel, .scratch_bytes = kernel.scratch_bytes(), .implementation = "Highway"};
}

}  // namespace reel::cpu
