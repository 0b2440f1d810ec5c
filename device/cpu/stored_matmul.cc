// Products with a matrix of weights that is never converted as a whole: one of f16 or bf16, or a quantized one. A few
// vectors are multiplied by its rows as they are read. For more vectors, each block is converted in the cache.

#include <algorithm>
#include <bit>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/stored_loops.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/linalg/attributes.h"
#include "reel/ops/networks/quantized_layout.h"

namespace reel::cpu {
namespace {

constexpr int64_t few_vectors = 12;
constexpr int64_t most_dotted = 24;  // For more vectors, transposing the rows into blocks is worth its cost.

// The result is `x` times the weights, or with `by_rows`, times their transpose. Both `x` and the result are row-major
// f32, with a row for each vector.
struct Operands {
  size_t x_input, weights_input;
  StoredMatrix weights;
  StoredLoops loops;
  bool by_rows;
  int64_t vectors;

  int64_t depth() const { return by_rows ? weights.columns : weights.rows; }
  int64_t outputs() const { return by_rows ? weights.rows : weights.columns; }
  int64_t threads() const {
    return std::clamp<int64_t>((vectors + 4) * depth() * outputs() >> 17, 1, usable_threads());
  }

  StoredMatrix weights_in(const Buffers& buffers) const {
    StoredMatrix matrix = weights;
    matrix.first = buffers.inputs[weights_input];
    if (matrix.groups > 0) matrix.ranges = buffers.input<uint32_t>(weights_input + 1);
    return matrix;
  }
};

Kernel by_dots(const Operands& p) {
  const int64_t stride = p.loops.arranged_size(p.depth());
  auto run = [p, stride, threads = p.threads()](const Buffers& buffers) {
    auto* arranged = static_cast<float*>(buffers.scratch);
    for (int64_t i = 0; i < p.vectors; ++i) {
      p.loops.arrange(buffers.input<float>(p.x_input) + i * p.depth(), p.depth(), arranged + i * stride);
    }
    const StoredMatrix weights = p.weights_in(buffers);
    const Matrix<float> results = Matrix<float>::over(buffers.outputs[0], p.outputs());
    // If the vectors take several turns, a block of rows stays in the cache for all of them.
    const int64_t together = even_part(p.vectors, StoredLoops::most_vectors);
    const int64_t height = together == p.vectors ? p.outputs() : 4 * parts_of(1 << 13, p.depth());
    parallel_for(p.outputs(), parts_of(p.outputs(), 2 * threads - 1), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += height) {
        for (int64_t i = 0; i < p.vectors; i += together) {
          p.loops.dots(weights, row, std::min(row + height, end), arranged + i * stride,
                       std::min(together, p.vectors - i), results.from(i));
        }
      }
    });
  };
  return {.run = run, .scratch_bytes = p.vectors * stride * sizeof(float), .implementation = "Highway dots"};
}

// Each thread takes some of the result's columns, and if those are few, some of its rows.
class ByBlocks {
 public:
  explicit ByBlocks(const Operands& operands) : p_(operands), panels_(parts_of(p_.outputs(), panel_)) {
    depth_ = 16 * even_part(parts_of(p_.depth(), 16), (p_.by_rows || p_.vectors > few_vectors ? 768 : 64) / 16);
    block_panels_ = std::clamp<int64_t>(matmul_.block_size / (depth_ * panel_), 1, panels_);
    across_ = std::min(p_.threads(), panels_);
    down_ = std::min(p_.threads() / across_, parts_of(p_.vectors, 48));
  }

  size_t scratch_bytes() const { return across_ * down_ * part_size() * sizeof(float); }

  void operator()(const Buffers& buffers) const {
    parallel_for(across_ * down_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) run_part(buffers, part);
    });
  }

 private:
  static constexpr int64_t run = 16;  // The rows of the weights that are converted together.

  int64_t part_size() const { return (block_panels_ * panel_ + run) * depth_; }

  void run_part(const Buffers& buffers, int64_t part) const {
    float* packed = static_cast<float*>(buffers.scratch) + part * part_size();
    const int64_t top = p_.vectors * (part / across_) / down_, rows = p_.vectors * (part / across_ + 1) / down_ - top;
    const auto edge = [&](int64_t share) { return std::min(panels_ * share / across_ * panel_, p_.outputs()); };
    const Matrix<float> x = Matrix<float>::over(buffers.inputs[p_.x_input], p_.depth()).from(top);
    for (int64_t j = edge(part % across_), end = edge(part % across_ + 1); j < end; j += block_panels_ * panel_) {
      const int64_t columns = std::min(block_panels_ * panel_, end - j);
      const Matrix<float> c = Matrix<float>::over(buffers.outputs[0], p_.outputs()).from(top, j);
      for (int64_t k = 0; k < p_.depth(); k += depth_) {
        const int64_t depth = std::min(depth_, p_.depth() - k);
        pack(p_.weights_in(buffers), k, j, depth, columns, packed);
        matmul_.run_packed(
            {rows, columns, depth, x.from(0, k), Matrix<float>::over(packed, panel_), c, k > 0 ? c : Matrix<float>{}});
      }
    }
  }

  void pack(const StoredMatrix& weights, int64_t k, int64_t j, int64_t depth, int64_t columns, float* packed) const {
    if (!p_.by_rows) {
      for (int64_t row = 0; row < depth; row += run / 4) {
        for (int64_t i = 0; i < columns; i += panel_) {
          p_.loops.widen(weights, k + row, j + i, std::min(run / 4, depth - row), std::min(panel_, columns - i),
                         Matrix<float>::over(packed + i * depth, panel_).from(row));
        }
      }
      return;
    }
    const Matrix<float> wide = Matrix<float>::over(packed + block_panels_ * panel_ * depth_, depth_);
    for (int64_t i = 0, count = std::min(run, panel_); i < columns; i += count) {
      p_.loops.widen(weights, j + i, k, std::min(count, columns - i), depth, wide);
      matmul_.pack(wide.transposed(), depth, std::min(count, columns - i),
                   packed + i / panel_ * panel_ * depth + i % panel_);
    }
  }

  Operands p_;
  MatmulLoop<float> matmul_ = matmul_loop<float>();
  int64_t panel_ = matmul_.tile_columns, panels_;
  int64_t depth_, block_panels_, across_, down_;
};

Kernel kernel_for(const Operands& operands) {
  if (operands.by_rows && operands.vectors <= most_dotted) return by_dots(operands);
  const ByBlocks blocks(operands);
  return {.run = blocks, .scratch_bytes = blocks.scratch_bytes(), .implementation = "Highway, converting by blocks"};
}

// The weights are the second operand, unless that is only a few columns. The result is then column-major.
Kernel prepare_matmul(KernelRequest& request) {
  TensorSpec& c = request.outputs[0];
  if (compute_dtype(c.dtype) != DType::f32) return {};
  const int64_t rows = c.shape[-2], columns = c.shape[-1], depth = request.inputs[0].shape[-1];
  const bool is_first = columns <= few_vectors && rows > columns;
  TensorSpec &weights = request.inputs[is_first ? 0 : 1], &x = request.inputs[is_first ? 1 : 0];
  const int64_t inner = is_first ? -1 : -2, outer = is_first ? -2 : -1, vectors = is_first ? columns : rows;
  const bool by_rows = weights.strides[inner] == 1;
  if (c.size() != rows * columns || weights.size() < 4096 || (!by_rows && weights.strides[outer] != 1)) return {};
  // Transposing `x` would cost more than this kernel saves.
  if (vectors > few_vectors && x.strides[-1] != 1) return {};
  if (c.dtype == DType::f32 &&
      (!by_rows || vectors > StoredLoops::most_vectors || depth < 128 || rows * columns < 4 * vectors))
    return {};

  for (TensorSpec* spec : {&x, &c}) {
    spec->dtype = DType::f32;
    is_first ? linalg::lay_out_by_columns(*spec) : spec->lay_out_row_major();
  }
  const int64_t down = by_rows ? outer : inner, along = by_rows ? inner : outer;
  return kernel_for({is_first ? 1U : 0U,
                     is_first ? 0U : 1U,
                     {nullptr, weights.strides[down], weights.shape[down], weights.shape[along]},
                     stored_loops(weights.dtype, 0),
                     by_rows,
                     vectors});
}

Kernel prepare_quantized(KernelRequest& request) {
  const auto [bits, columns, backward] = request.attrs.as<QuantizedAttrs>();
  if (request.inputs[0].dtype == DType::f64 || request.inputs[0].size() == 0) return {};
  const auto layout = QuantizedLayout::of(request.op.name, request.inputs[1], request.inputs[2], bits, columns);
  for (TensorSpec& input : request.inputs) input.lay_out_row_major();
  request.inputs[0].dtype = request.outputs[0].dtype = DType::f32;
  const StoredMatrix weights{nullptr,
                             layout.codes()[1],
                             layout.rows,
                             columns,
                             nullptr,
                             layout.groups(),
                             std::countr_zero<uint64_t>(layout.group_size)};
  return kernel_for({0, 1, weights, stored_loops(DType::u32, bits), !backward, request.inputs[0].shape[0]});
}

}  // namespace

extern constinit const KernelTable stored_matmul_kernels = {
    {&prim::matmul, prepare_matmul, Takes::unchanged},
    {&prim::quantized_matmul, prepare_quantized, Takes::unchanged},
};

}  // namespace reel::cpu
