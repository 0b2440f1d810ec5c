// Copies between layouts and dtypes, and the ops that only copy.

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/loop_nest.h"
#include "reel/device/cpu/simd/copy_loops.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/layout.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// Converts unsigned integers to f32, and sets the last digit of each inexact result. Rounding such a result again, to
// f16 or bf16, gives the same value as rounding the integer once.
template <class T>
void round_to_odd(const void* source, void* destination, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t x = static_cast<const T*>(source)[i];
    const uint64_t last_digit = uint64_t{1} << std::max<int>(std::bit_width(x) - detail::info(DType::f32).digits, 0);
    const uint64_t dropped = x & (last_digit - 1);
    static_cast<float*>(destination)[i] = static_cast<float>(dropped == 0 ? x : (x - dropped) | last_digit);
  }
}

// The first half of a conversion from or to f16 or bf16.
ConvertLoop halfway_loop(DType from) {
  if (!is_unsigned_integer(from) || detail::holds(DType::f32, from)) return convert_loop(from, DType::f32);
  return with_word_type(from, []<class T>(T) { return &round_to_odd<T>; });
}

class CopyKernel {
 public:
  CopyKernel(const TensorSpec& from, const TensorSpec& to)
      : nest_(to.shape, to.axis_order(), std::array{to.strides, from.strides}),
        from_bytes_(itemsize(from.dtype)),
        to_bytes_(itemsize(to.dtype)),
        move_from_(move_loop(from.dtype)),
        move_to_(move_loop(to.dtype)) {
    if (std::abs(nest_.columns().strides[1]) > 1) nest_.take_rows_from_unit_stride(1);
    if (from.dtype == to.dtype) return;
    const bool through_f32 =
        (is_half(from.dtype) || is_half(to.dtype)) && from.dtype != DType::f32 && to.dtype != DType::f32;
    convert_ = through_f32 ? halfway_loop(from.dtype) : convert_loop(from.dtype, to.dtype);
    if (through_f32) convert_again_ = convert_loop(DType::f32, to.dtype);
  }

  void operator()(const Buffers& buffers) const {
    const MatrixStrides to{nest_.rows().strides[0], nest_.columns().strides[0]};
    const MatrixStrides from{nest_.rows().strides[1], nest_.columns().strides[1]};
    nest_.walk_in_parallel(element_grain, [&](const Offsets& at, int64_t rows, int64_t columns) {
      const void* source = advance(buffers.inputs[0], at[1], from_bytes_);
      void* destination = advance(buffers.outputs[0], at[0], to_bytes_);
      if (!convert_) return move_to_(source, from, destination, to, rows, columns);
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; column += tile) {
          convert_tile(advance(source, row * from.row + column * from.column, from_bytes_), from.column,
                       advance(destination, row * to.row + column * to.column, to_bytes_), to.column,
                       std::min(tile, columns - column));
        }
      }
    });
  }

 private:
  static constexpr int64_t tile = 512;

  // Conversions need contiguous elements, so strided elements pass through buffers.
  void convert_tile(const void* source, int64_t from, void* destination, int64_t to, int64_t count) const {
    alignas(64) std::byte gathered[tile * 8], halfway[tile * 4], converted[tile * 8];
    if (from != 1) move_from_(std::exchange(source, gathered), {0, from}, gathered, {0, 1}, 1, count);
    void* result = to == 1 ? destination : converted;
    convert_(source, convert_again_ ? halfway : result, count);
    if (convert_again_) convert_again_(halfway, result, count);
    if (to != 1) move_to_(converted, {0, 1}, destination, {0, to}, 1, count);
  }

  LoopNest nest_;  // Its tensors are the destination and then the source.
  size_t from_bytes_;
  size_t to_bytes_;
  MoveLoop move_from_;
  MoveLoop move_to_;
  ConvertLoop convert_ = nullptr;
  ConvertLoop convert_again_ = nullptr;
};

// Copies an input to some positions on one axis of the output.
class Placement {
 public:
  Placement(const TensorSpec& input, const TensorSpec& output, int64_t axis, int64_t start, int64_t step)
      : offset_(start * output.strides[axis]), item_bytes_(itemsize(output.dtype)) {
    TensorSpec region{input.shape, output.strides, output.dtype};
    region.strides[axis] *= step;
    if (input.size() > 0) copy_ = copy_kernel(input, region);
  }

  void operator()(const void* input, void* output) const {
    if (!copy_.run) return;
    void* destination = advance(output, offset_, item_bytes_);
    copy_.run({&input, &destination, nullptr});
  }

 private:
  int64_t offset_;
  size_t item_bytes_;
  Kernel copy_;
};

Kernel prepare_contiguous(KernelRequest& request) { return copy_kernel(request.inputs[0], request.outputs[0]); }

Kernel prepare_astype(KernelRequest& request) {
  request.outputs[0].lay_out(request.inputs[0].axis_order());
  return copy_kernel(request.inputs[0], request.outputs[0]);
}

Kernel prepare_concat(KernelRequest& request) {
  const int64_t axis = request.attrs.as<AxisAttrs>().axis;
  TensorSpec& output = request.outputs[0];
  lay_out_joined(output, request.inputs);
  std::vector<Placement> parts;
  int64_t start = 0;
  for (const TensorSpec& input : request.inputs) {
    parts.emplace_back(input, output, axis, start, 1);
    start += input.shape[axis];
  }
  const size_t footprint = parts.size() * (sizeof(Placement) + sizeof(CopyKernel));
  auto run = [parts = std::move(parts)](const Buffers& buffers) {
    for (size_t i = 0; i < parts.size(); ++i) parts[i](buffers.inputs[i], buffers.outputs[0]);
  };
  return {.run = std::move(run), .footprint = footprint, .implementation = "copy"};
}

Kernel prepare_slice_backward(KernelRequest& request) {
  const auto attrs = request.attrs.as<SliceAttrs>();
  TensorSpec& output = request.outputs[0];
  output.lay_out(request.inputs[0].axis_order());
  auto run = [clear = zeros_kernel(output), place = Placement(request.inputs[0], output, attrs.axis, attrs.start,
                                                              attrs.step)](const Buffers& buffers) {
    clear.run(buffers);
    place(buffers.inputs[0], buffers.outputs[0]);
  };
  return {.run = std::move(run), .implementation = "copy"};
}

}  // namespace

Kernel copy_kernel(const TensorSpec& from, const TensorSpec& to) {
  // Walking a nest costs more than a short copy does.
  if (from.dtype == to.dtype && to.is_dense() && to.same_layout(from) && to.size() < element_grain) {
    auto run = [bytes = to.bytes()](const Buffers& buffers) {
      std::memmove(buffers.outputs[0], buffers.inputs[0], bytes);
    };
    return {.run = run, .implementation = "copy"};
  }
  return {.run = CopyKernel(from, to), .implementation = "copy"};
}

Kernel zeros_kernel(const TensorSpec& output) {
  auto run = [fill = CopyKernel({output.shape, Strides(output.shape.size(), 0), output.dtype}, output)](
                 const Buffers& buffers) {
    const uint64_t zero = 0;
    const void* source = &zero;
    fill({&source, buffers.outputs, nullptr});
  };
  return {.run = std::move(run), .implementation = "zeros"};
}

extern constinit const KernelTable copy_kernels = {
    {&prim::astype, prepare_astype, Takes::unchanged},
    {&prim::contiguous, prepare_contiguous, Takes::unchanged},
    {&prim::concat, prepare_concat, Takes::unchanged},
    {&prim::slice_backward, prepare_slice_backward, Takes::unchanged},
};

}  // namespace reel::cpu
