// Floating-point matrix products, with or without an addend.

#include "reel/device/cuda/cublas/product.h"
#include "reel/device/cuda/kernels.h"
#include "reel/device/cuda/runtime/workspace.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

using namespace cublas;

// `spec` with the leading axes of the product.
TensorSpec with_batch_of(const TensorSpec& spec, const Shape& product) {
  Shape shape = product;
  shape[-2] = spec.shape[-2];
  shape[-1] = spec.shape[-1];
  return {shape, broadcast_strides(spec, shape), spec.dtype};
}

// Returns the stride from each matrix of a tensor to the next, if the matrices are evenly spaced.
std::optional<int64_t> spacing_of(const TensorSpec& spec) {
  int64_t spacing = 0, count = 1;
  for (int64_t axis = spec.ndim() - 3; axis >= 0; --axis) {
    if (spec.shape[axis] == 1) continue;
    if (count == 1) spacing = spec.strides[axis];
    if (spacing < 0 || spec.strides[axis] != spacing * count) return {};
    count *= spec.shape[axis];
  }
  return spacing;
}

// Describes a tensor to cuBLASLt, if cuBLASLt can read it in place.
std::optional<Matrices> as_matrices(const TensorSpec& spec) {
  const std::optional<int64_t> spacing = spacing_of(spec);
  for (const bool by_columns : {false, true}) {
    const int64_t outer = by_columns ? -1 : -2, inner = by_columns ? -2 : -1;
    const int64_t leading = spec.shape[outer] == 1 ? spec.shape[inner] : spec.strides[outer];
    const bool has_no_gaps = spec.shape[inner] == 1 || spec.strides[inner] == 1;
    if (spacing && has_no_gaps && leading >= spec.shape[inner] && leading <= INT32_MAX) {
      return Matrices{spec.shape[-2], spec.shape[-1], by_columns, leading, *spacing};
    }
  }
  return {};
}

// One of the two inputs. If cuBLASLt cannot read the input in place, it reads a copy in scratch memory. The engine
// cannot make that copy, since the copy may have to repeat broadcast matrices.
struct Factor {
  Factor(const KernelRequest& request, size_t position, size_t& scratch_bytes)
      : given(with_batch_of(request.inputs[position], request.outputs[0].shape)), read(given), place(input(position)) {
    if (as_matrices(given)) return;
    if (spacing_of(given) == 0)
      given = {{given.shape[-2], given.shape[-1]}, {given.strides[-2], given.strides[-1]}, given.dtype};
    Shape order;
    for (int64_t axis = 0; axis < given.ndim(); ++axis) order.push_back(axis);
    if (given.strides[-2] == 1) std::swap(order[-2], order[-1]);
    read = given;
    read.lay_out(order);
    place = scratch(reserve_scratch(scratch_bytes, read.bytes()));
  }

  TensorSpec given;
  TensorSpec read;
  Place place;
};

Problem::Addend addend_of(const KernelRequest& request) {
  if (request.inputs.size() == 2) return Problem::Addend::none;
  return request.inputs[2].shape == request.outputs[0].shape ? Problem::Addend::full : Problem::Addend::bias;
}

Kernel prepare_matmul(Gpu& gpu, KernelRequest& request) {
  const TensorSpec& y = request.outputs[0];
  const int64_t inner = request.inputs[0].shape[-1], batch = y.size() / (y.shape[-2] * y.shape[-1]);
  if (!is_floating(y.dtype) || inner == 0 || std::max({batch, y.shape[-2], y.shape[-1], inner}) > INT32_MAX) return {};

  size_t scratch_bytes = 0;
  const Factor a(request, 0, scratch_bytes), b(request, 1, scratch_bytes);
  Product product(gpu,
                  {y.dtype, batch, *as_matrices(a.read), *as_matrices(b.read), *as_matrices(y), addend_of(request)});
  if (!product.is_supported()) return {};
  const Workspace workspace(scratch_bytes, product.workspace_bytes());
  const bool adds = request.inputs.size() == 3;
  if (adds) request.inputs[2].lay_out_row_major();

  std::vector<Kernel> steps;
  for (const auto& [factor, source] : {std::pair{&a, input(0)}, {&b, input(1)}}) {
    if (factor->place.kind != Place::Kind::scratch) continue;
    steps.push_back(copy_kernel(gpu, factor->given, source, factor->read, factor->place));
  }
  auto run = [product, workspace, adds, left = a.place, right = b.place](const Buffers& buffers) mutable {
    product.run(left.in(buffers), right.in(buffers), adds ? buffers.inputs[2] : nullptr, buffers.outputs[0],
                workspace.in(buffers.scratch));
  };
  const char* name = steps.empty() ? "cuBLASLt" : "cuBLASLt, after a copy";
  steps.push_back({.run = std::move(run), .scratch_bytes = scratch_bytes, .footprint = 2048, .implementation = name});
  return one_after_another(std::move(steps));
}

}  // namespace

extern constinit const KernelTable cublas_matmul_kernels = {
    {&prim::matmul, prepare_matmul},
    {&fused::matmul_add, prepare_matmul},
};

}  // namespace reel::cuda
