// Matrix products in f32 and f64, each divided between threads by its rows, its columns and its depth.

#include <algorithm>
#include <numeric>
#include <utility>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/matmul_loop.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::cpu {
namespace {

// The fewest multiplications that are worth waking a thread for.
constexpr int64_t grain = 1 << 17;

// The sizes of one thread's part of a product.
struct Share {
  int64_t rows, columns, depth;
};

template <class T>
Share cheapest_share(const Product<T>& whole, int64_t threads, const MatmulLoop<T>& loop, bool may_divide_depth) {
  const auto part = [](int64_t size, int64_t parts, int64_t unit) {
    return std::min(parts_of(parts_of(size, unit), parts) * unit, size);
  };
  // A thread packs its columns of `b`, which costs as much as computing a few more rows. Packing its rows of `a` costs
  // a few more columns. If the depth is divided, one thread adds up the partial results.
  const auto cost = [&](Share share) {
    const int64_t layers = parts_of(whole.depth, share.depth);
    return (share.rows + 8) * (share.columns + 8) * share.depth + (layers - 1) * 64 * whole.rows * whole.columns;
  };
  Share best{whole.rows, whole.columns, whole.depth};
  for (int64_t layers = 1; layers <= (may_divide_depth ? threads : 1); ++layers) {
    for (int64_t across = 1; across * layers <= threads; ++across) {
      const Share share{part(whole.rows, threads / layers / across, loop.tile_rows),
                        part(whole.columns, across, loop.tile_columns), part(whole.depth, layers, 16)};
      if (cost(share) < cost(best)) best = share;
    }
  }
  return best;
}

// The batched tensors a, b and c.
using Batch = std::array<TensorSpec, 3>;

template <class T>
class MatmulKernel {
 public:
  MatmulKernel(const Product<T>& whole, bool has_addend, bool swapped = false, Batch batch = {})
      : whole_(whole), has_addend_(has_addend), swapped_(swapped), batch_(std::move(batch)) {
    const MatmulLoop<T> loop = matmul_loop<T>();
    run_ = loop.run;
    count_ = std::max<int64_t>(batch_[2].size() / (whole.rows * whole.columns), 1);
    const int64_t work = count_ * (whole.rows + 2) * (whole.columns + 2) * whole.depth;
    const int64_t threads = std::clamp<int64_t>(work / grain, 1, usable_threads());
    share_ = cheapest_share(whole, threads / std::gcd(threads, count_), loop, count_ == 1);
    across_ = parts_of(whole.columns, share_.columns);
    down_ = parts_of(whole.rows, share_.rows);
    layers_ = parts_of(whole.depth, share_.depth);
    workers_ = std::min(threads, tasks());
    scratch_size_ = loop.scratch_size({share_.rows, share_.columns, share_.depth, whole.a});
  }

  Kernel finish() && {
    const size_t size = workers_ * scratch_size_ + (layers_ - 1) * whole_.rows * whole_.columns;
    Kernel kernel{.run = std::move(*this), .implementation = "Highway"};
    reserve_scratch(kernel.scratch_bytes, size * sizeof(T));
    return kernel;
  }

  void operator()(const Buffers& buffers) const {
    parallel_for(workers_, 1, [&](int64_t begin, int64_t end) {
      T* scratch = static_cast<T*>(buffers.scratch) + begin * scratch_size_;
      for (int64_t task = tasks() * begin / workers_, last = tasks() * end / workers_; task < last; ++task) {
        run_(part(buffers, task), scratch);
      }
    });
    const Matrix<T> c{buffers.output<T>(0), whole_.c.strides};
    for (int64_t layer = 1; layer < layers_; ++layer) {
      for (int64_t i = 0; i < whole_.rows; ++i) add_to(c.at(i), partial_result(buffers, layer).at(i), whole_.columns);
    }
  }

 private:
  int64_t tasks() const { return count_ * layers_ * down_ * across_; }

  Matrix<T> partial_result(const Buffers& buffers, int64_t layer) const {
    const int64_t start = workers_ * scratch_size_ + (layer - 1) * whole_.rows * whole_.columns;
    return Matrix<T>::over(static_cast<T*>(buffers.scratch) + start, whole_.columns);
  }

  Product<T> part(const Buffers& buffers, int64_t task) const {
    const int64_t column = task % across_ * share_.columns, row = task / across_ % down_ * share_.rows;
    const int64_t layer = task / across_ / down_ % layers_, k = layer * share_.depth;
    const auto matrix = [&](Matrix<T> like, const void* data, size_t tensor) {
      const int64_t start = count_ > 1 ? matrix_offset(batch_[tensor], batch_[2].shape, task / across_ / down_) : 0;
      return Matrix<T>{static_cast<T*>(const_cast<void*>(data)) + start, like.strides};
    };
    const Matrix<T> c = layer > 0 ? partial_result(buffers, layer) : matrix(whole_.c, buffers.outputs[0], 2);
    Product<T> product{std::min(share_.rows, whole_.rows - row),
                       std::min(share_.columns, whole_.columns - column),
                       std::min(share_.depth, whole_.depth - k),
                       matrix(whole_.a, buffers.inputs[swapped_ ? 1 : 0], 0).from(row, k),
                       matrix(whole_.b, buffers.inputs[swapped_ ? 0 : 1], 1).from(k, column),
                       c.from(row, column)};
    if (has_addend_ && layer == 0) {
      const bool is_bias = whole_.addend.strides.row == 0;
      product.addend =
          (is_bias ? Matrix<T>::over(buffers.inputs[2], 0) : matrix(whole_.c, buffers.inputs[2], 2)).from(row, column);
    }
    return product;
  }

  decltype(MatmulLoop<T>::run) run_;
  Product<T> whole_;
  bool has_addend_;
  bool swapped_;  // `whole_` is the transposed product, whose `a` is the second input.
  Batch batch_;
  Share share_;
  int64_t count_, across_, down_, layers_, workers_, scratch_size_;
};

// Requests the operand as row-major, unless it is column-major already. A single contiguous row or column counts as
// both.
template <class T>
Matrix<T> describe(TensorSpec& operand) {
  const int64_t rows = operand.shape[-2], columns = operand.shape[-1];
  if ((rows == 1 || operand.strides[-2] != 1) && (columns == 1 || operand.strides[-1] != 1))
    operand.lay_out_row_major();
  return {nullptr, {rows == 1 ? 1 : operand.strides[-2], columns == 1 ? 1 : operand.strides[-1]}};
}

template <class T>
Kernel prepare_in(KernelRequest& request) {
  TensorSpec &a = request.inputs[0], &b = request.inputs[1], &c = request.outputs[0];
  const int64_t rows = c.shape[-2], columns = c.shape[-1], depth = a.shape[-1];
  const bool has_addend = request.inputs.size() == 3, has_bias = has_addend && request.inputs[2].shape != c.shape;
  Product<T> product{rows, columns, depth, describe<T>(a), describe<T>(b)};
  // A few columns do not fill a vector. They are computed as dot products, or as the rows of the transposed product.
  const bool is_narrow = columns <= 8 && rows >= 16 && product.suits_dots();
  const bool swapped = is_narrow && product.a.strides.column != 1 && !has_bias;
  if (is_narrow && product.a.strides.column == 1 && product.b.strides.row != 1) {
    linalg::lay_out_by_columns(b);
    product.b = describe<T>(b);
  }
  if (swapped) {
    linalg::lay_out_by_columns(c);
    product = product.transposed();
  }
  product.c.strides = {product.columns, 1};
  if (has_addend) {
    request.inputs[2].strides = has_bias ? Strides{1} : c.strides;
    product.addend.strides = {has_bias ? 0 : product.columns, 1};
  }
  return MatmulKernel<T>(product, has_addend, swapped, swapped ? Batch{b, a, c} : Batch{a, b, c}).finish();
}

Kernel prepare_any_matmul(KernelRequest& request) {
  return with_float_type(request.outputs[0].dtype, [&]<class T>(T) { return prepare_in<T>(request); });
}

// With a depth of 1, the operands broadcast to the result's shape.
Kernel prepare_outer_product(KernelRequest& request) {
  if (request.inputs[0].shape[-1] != 1 || request.outputs[0].size() < element_grain) return {};
  KernelRequest product{prim::multiply, request.attrs, request.inputs, request.outputs};
  Kernel kernel = prepare_elementwise(product);
  request.inputs = product.inputs;
  request.outputs = product.outputs;
  return product.outputs[0].is_contiguous() ? kernel : Kernel{};
}

Kernel prepare_if_better(KernelRequest& request) {
  const MatmulLoop<float> loop = matmul_loop<float>();
  const TensorSpec& c = request.outputs[0];
  const int64_t rows = c.shape[-2], columns = c.shape[-1], depth = request.inputs[0].shape[-1];
  // Packing does not pay for a thin product, unless the product is so small that oneDNN's own overhead is larger.
  const bool is_thin = (rows < 16 || columns < 8) && (rows + 16) * (columns + 16) * depth > grain / 2;
  const bool is_faster = loop.beats_library && c.size() == rows * columns && !is_thin;
  return is_faster || loop.needs_short_chains(depth) ? prepare_in<float>(request) : Kernel{};
}

}  // namespace

template <class T>
Kernel product_kernel(const Product<T>& product) {
  return MatmulKernel<T>(product, true).finish();
}
template Kernel product_kernel(const Product<float>& product);
template Kernel product_kernel(const Product<double>& product);

extern constinit const KernelTable simd_matmul_kernels = {
    {&prim::matmul, prepare_outer_product, Takes::floats},
    {&prim::matmul, prepare_if_better, Takes::f32},
    {&fused::matmul_add, prepare_if_better, Takes::f32},
};

extern constinit const KernelTable any_matmul_kernels = {
    {&prim::matmul, prepare_any_matmul, Takes::floats},
    {&fused::matmul_add, prepare_any_matmul, Takes::floats},
};

}  // namespace reel::cpu
