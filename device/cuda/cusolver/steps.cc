#include "reel/device/cuda/cusolver/steps.h"

#include <climits>

#include "reel/core/fail.h"
#include "reel/device/cuda/kernels.h"

namespace reel::cuda::cusolver {
namespace {

// A loop over a batch of matrices, whose lines can use `row` and `column`.
Loop loop_over(std::string_view name, const Shape& shape) {
  Loop loop(name, shape, {0, 2, 1});
  loop.coordinate("row", 1);
  loop.coordinate("column", 2);
  return loop;
}

std::string_view is_in(Part part) {
  return part == Part::all ? "true" : part == Part::lower_triangle ? "row >= column" : "row <= column";
}

}  // namespace

int narrow(const Op& op, int64_t size) {
  if (size > INT_MAX)
    fail("{}: on a GPU, the number of matrices and the elements in each must be below 2^31, but one is {}", op.name,
         size);
  return static_cast<int>(size);
}

// The handles are made now, since the kernel's first run may be captured.
Steps::Steps(Gpu& gpu) : gpu_(gpu) { const Lease lease(gpu); }

void Steps::add(Kernel kernel) {
  scratch_bytes_ = std::max(scratch_bytes_, kernel.scratch_bytes);
  kernels_.push_back(std::move(kernel));
}

void Steps::call(Calls calls) {
  add({.run = [&gpu = gpu_, calls = std::move(calls)](const Buffers& buffers) { calls(Lease(gpu), buffers); }});
}

Place Steps::addresses(Place place, const TensorSpec& firsts, const Shape& batch) {
  const TensorSpec list = TensorSpec::row_major("addresses", batch, DType::i64);
  const Place written = reserve(list);
  Loop loop("addresses", batch, list.axis_order());
  loop.pointer("first", place, firsts);
  loop.write("address", written, list);
  map(loop, "address = i64(first);");
  return written;
}

void Steps::refuse(Loop& loop, int64_t count, linalg::Caller caller, const std::string& lines) {
  loop.coordinate("matrix", 0);
  const std::array words{loop.number(count), loop.number(static_cast<int64_t>(caller)), loop.alarm(gpu_)};
  reduce(loop,
         {.axes = {~uint64_t{0}},
          .totals = {{"first", "Extreme<i64, false>"}},
          .step = message("bool is_bad;\n{}\nif (is_bad) first.add(matrix);", lines),
          .finish = message("if (first.value < {0} && {1} != 0) report({2}, FaultKind::matrix, first.value, {1}, {0});",
                            words[0], words[1], words[2])});
}

Kernel Steps::finish(std::string implementation) {
  Kernel kernel = one_after_another(std::move(kernels_));
  kernel.scratch_bytes = scratch_bytes_;
  kernel.implementation = std::move(implementation);
  kernel.runs_alone = true;  // All these kernels share one set of the libraries' handles.
  return kernel;
}

Decomposition::Decomposition(Gpu& gpu, KernelRequest& request, Part read, int64_t room)
    : Steps(gpu), dtype(request.inputs[0].dtype) {
  TensorSpec& a = request.inputs[0];
  const int64_t rows = a.shape[-2], columns = a.shape[-1];
  room = std::max(room, columns);
  narrow(request.op, rows * room);
  count = narrow(request.op, a.size() / (rows * columns));
  m = static_cast<int>(rows);
  n = static_cast<int>(columns);
  if (!a.is_contiguous()) linalg::lay_out_by_columns(a);
  for (TensorSpec& result : request.outputs) {
    if (result.ndim() == a.ndim()) linalg::lay_out_by_columns(result);
  }

  const TensorSpec given{{count, m, n}, {rows * columns, a.strides[-2], a.strides[-1]}, dtype};
  const TensorSpec flags{{count, 1, 1}, {1, 1, 1}, DType::i32};
  copy_spec = {given.shape, matrices(rows, room).strides, dtype};
  copies = reserve(matrices(rows, room));
  spoilt = reserve(flags);
  info = reserve(flags);

  Loop search = loop_over("find_spoilt", given.shape);
  search.read("a", input(0), given);
  search.write("spoilt", spoilt, flags);
  reduce(search, {.axes = {only_axis(1).bits | only_axis(2).bits},
                  .totals = {{"found", "Extreme<i32, true>"}},
                  .step = message("found.add({} && a - a != 0);", is_in(read)),
                  .finish = "spoilt = found.value;"});

  Loop copy = loop_over("copy_matrices", given.shape);
  copy.read("a", input(0), given);
  copy.read("spoilt", spoilt, flags);
  copy.write("copied", copies, copy_spec);
  map(copy, message("copied = spoilt ? row == column : {} ? a : 0;", is_in(read)));
}

TensorSpec Decomposition::matrices(int64_t rows, int64_t columns) const {
  return {{count, rows, columns}, {rows * columns, 1, rows}, dtype};
}

void Decomposition::judge(linalg::Caller caller) {
  Loop loop("judge", {count}, {0});
  loop.read("info", info, each(DType::i32));
  loop.read("was_spoilt", spoilt, each(DType::i32));
  loop.write("spoilt", spoilt, each(DType::i32));
  refuse(loop, count, caller, "spoilt = is_bad = was_spoilt || info != 0;");
}

void Decomposition::publish(size_t position, Place from, const TensorSpec& spec, Part part) {
  Loop loop = loop_over("publish", spec.shape);
  loop.read("x", from, spec);
  loop.read("spoilt", spoilt, {{count, 1, 1}, {1, 1, 1}, DType::i32});
  loop.write("y", output(position), matrices(spec.shape[1], spec.shape[2]));
  map(loop, message("y = spoilt ? {} : {} ? x : 0;", not_a_number, is_in(part)));
}

}  // namespace reel::cuda::cusolver
