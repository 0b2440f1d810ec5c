// gather and the scatters. A bad index is reported, and then reads a zero or writes nothing.

#include "reel/core/fail.h"
#include "reel/core/math_settings.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

// Up to this many updates on one line, each update compares its index with the later ones instead of using a table.
constexpr int64_t few_updates = 32;

// Returns the source line that computes `place` from `index`.
std::string resolve(Gpu& gpu, Loop& loop, GatherAttrs attrs, const TensorSpec& indexed, std::string_view kind) {
  loop.include("indexing.cuh");
  const std::array words{loop.number(attrs.axis), loop.number(indexed.shape[attrs.axis]), loop.fault(gpu)};
  return message("const i64 place = resolve_index(index, {}, {}, {}, FaultKind::{});\n", words[0], words[1], words[2],
                 attrs.labels ? "gather_label" : kind);
}

// Copies the first input to the output, unless the op runs in place.
Kernel start_from_input(Gpu& gpu, const KernelRequest& request) {
  Kernel start = copy_kernel(gpu, request.inputs[0], request.outputs[0]);
  start.run = [copy = std::move(start.run)](const Buffers& buffers) {
    if (buffers.inputs[0] != buffers.outputs[0]) copy(buffers);
  };
  return start;
}

void widen_for_atomics(TensorSpec& spec) {
  if (itemsize(spec.dtype) < 4) spec.dtype = is_floating(spec.dtype) ? DType::f32 : DType::i32;
}

// One thread handles each update, by calling `function` from indexing.cuh.
Kernel scatter_atomically(Gpu& gpu, const KernelRequest& request, std::string_view function) {
  const auto attrs = request.attrs.as<GatherAttrs>();
  const TensorSpec &totals = request.outputs[0], &updates = request.inputs[2];
  Loop loop(request.op.name, updates.shape, updates.axis_order());
  loop.pointer("totals", output(0), first_along(totals, only_axis(attrs.axis)));
  loop.read("index", input(1), request.inputs[1]);
  loop.read("update", input(2), updates);
  const std::string lines = resolve(gpu, loop, attrs, totals, message("{}_index", request.op.name));
  return loop.map(gpu, message("{}if (place >= 0) {}(totals + place * {}, {}(update));", lines, function,
                               loop.number(totals.strides[attrs.axis]), totals.dtype));
}

// Finds the last update at each place, using a table. Only the places that have an update are ever touched. Axes on
// which the indices are broadcast have size 1 in the table.
class Winners {
 public:
  explicit Winners(const KernelRequest& request) : attrs_(request.attrs.as<GatherAttrs>()) {
    AxisSet broadcast;
    for (int64_t axis = 0; axis < request.inputs[1].ndim(); ++axis) {
      if (axis != attrs_.axis && request.inputs[1].strides[axis] == 0) broadcast.add(axis);
    }
    indices_ = first_along(request.inputs[1], broadcast);
    table_ = TensorSpec::row_major("scatter", first_along(request.outputs[0], broadcast).shape,
                                   indices_.shape[attrs_.axis] > INT32_MAX ? DType::i64 : DType::i32);
  }

  // Declares the update's `number`, its `place`, and the table's entry `winner` for that place.
  std::string declare(Gpu& gpu, Loop& loop) const {
    loop.pointer("table", scratch(0), first_along(table_, only_axis(attrs_.axis)));
    loop.read("index", input(1), indices_);
    loop.coordinate("number", attrs_.axis);
    const std::string lines = resolve(gpu, loop, attrs_, table_, "scatter_index");
    return message("{}auto* const winner = table + (place < 0 ? 0 : place) * {};\n", lines,
                   loop.number(table_.strides[attrs_.axis]));
  }

  // The first pass clears the entries. The second pass raises each entry to the highest number among its updates.
  Kernel pass(Gpu& gpu, bool clears) const {
    Loop loop("find_winners", indices_.shape, indices_.axis_order());
    const std::array words{declare(gpu, loop), loop.number(int64_t{clears})};
    Kernel kernel = loop.map(gpu, message("{}if (place >= 0 && {}) *winner = 0;\n"
                                          "else if (place >= 0) raise_atomically(winner, {}(number));",
                                          words[0], words[1], table_.dtype));
    kernel.scratch_bytes = table_.bytes();
    return kernel;
  }

 private:
  GatherAttrs attrs_;
  TensorSpec indices_, table_;
};

// Returns source lines that compute `place`. They also set `is_last`, by comparing the index with each later index.
std::string compare_with_later(Gpu& gpu, Loop& loop, const KernelRequest& request) {
  const auto attrs = request.attrs.as<GatherAttrs>();
  const TensorSpec &y = request.outputs[0], &indices = request.inputs[1];
  loop.pointer("indices", input(1), indices);
  loop.coordinate("number", attrs.axis);
  const std::array words{resolve(gpu, loop, attrs, y, "scatter_index"), loop.number(indices.shape[attrs.axis]),
                         loop.number(indices.strides[attrs.axis]), loop.number(y.shape[attrs.axis])};
  return message(R"(
    const i64 index = *indices;
    {}
    bool is_last = true;
    for (i64 i = 1; number + i < {}; ++i) {{
      const i64 later = indices[i * {}];
      if (later == place || later == place - {}) is_last = false;
    }}
    )",
                 words[0], words[1], words[2], words[3]);
}

// One thread handles each line of updates along the axis, and adds them in order.
Kernel scatter_in_order(Gpu& gpu, const KernelRequest& request, GatherAttrs attrs) {
  const TensorSpec &totals = request.outputs[0], &indices = request.inputs[1], &updates = request.inputs[2];
  const AxisSet axis = only_axis(attrs.axis);
  Loop loop("scatter_add_in_order", first_along(updates, axis).shape, updates.axis_order());
  loop.pointer("totals", output(0), first_along(totals, axis));
  loop.pointer("indices", input(1), first_along(indices, axis));
  loop.pointer("updates", input(2), first_along(updates, axis));
  const std::array words{loop.number(updates.shape[attrs.axis]), loop.number(indices.strides[attrs.axis]),
                         resolve(gpu, loop, attrs, totals, "scatter_add_index"),
                         loop.number(totals.strides[attrs.axis]), loop.number(updates.strides[attrs.axis])};
  return loop.map(gpu, message(R"(
    for (i64 i = 0; i < {}; ++i) {{
      const i64 index = indices[i * {}];
      {}
      if (place >= 0) totals[place * {}] += widen(updates[i * {}]);
    }})",
                               words[0], words[1], words[2], words[3], words[4]));
}

Kernel prepare_gather(Gpu& gpu, KernelRequest& request) {
  const auto attrs = request.attrs.as<GatherAttrs>();
  const TensorSpec &x = request.inputs[0], &y = request.outputs[0];
  Loop loop(request.op.name, y.shape, y.axis_order());
  loop.pointer("x", input(0), first_along(as_words(x), only_axis(attrs.axis)));
  loop.read("index", input(1), request.inputs[1]);
  loop.write("y", output(0), as_words(y));
  const std::string lines = resolve(gpu, loop, attrs, x, "gather_index");
  return loop.map(gpu, message("{}if (place >= 0) y = x[place * {}];", lines, loop.number(x.strides[attrs.axis])));
}

Kernel prepare_scatter(Gpu& gpu, KernelRequest& request) {
  const int64_t axis = request.attrs.as<GatherAttrs>().axis;
  const TensorSpec &y = request.outputs[0], &updates = request.inputs[2];
  std::vector<Kernel> passes{start_from_input(gpu, request)};
  if (updates.size() == 0) return passes[0];

  Loop loop(request.op.name, updates.shape, updates.axis_order());
  loop.pointer("y", output(0), first_along(as_words(y), only_axis(axis)));
  loop.read("update", input(2), as_words(updates));
  std::string lines;
  if (updates.shape[axis] <= few_updates) {
    lines = compare_with_later(gpu, loop, request);
  } else {
    const Winners winners(request);
    for (const bool clears : {true, false}) passes.push_back(winners.pass(gpu, clears));
    lines = winners.declare(gpu, loop) + "const bool is_last = *winner == number;\n";
  }
  passes.push_back(loop.map(
      gpu, message("{}if (place >= 0 && is_last) y[place * {}] = update;", lines, loop.number(y.strides[axis]))));
  return one_after_another(std::move(passes));
}

Kernel prepare_scatter_add(Gpu& gpu, KernelRequest& request) {
  const auto attrs = request.attrs.as<GatherAttrs>();
  widen_for_atomics(request.outputs[0]);
  Kernel start = start_from_input(gpu, request);
  if (request.inputs[1].size() == 0) return start;
  // Sums of integers do not depend on their order.
  const bool in_order =
      is_floating(request.outputs[0].dtype) && (is_deterministic() || request.inputs[1].shape[attrs.axis] == 1);
  return one_after_another({std::move(start), in_order ? scatter_in_order(gpu, request, attrs)
                                                       : scatter_atomically(gpu, request, "add_atomically")});
}

Kernel prepare_scatter_max(Gpu& gpu, KernelRequest& request) {
  widen_for_atomics(request.outputs[0]);
  Kernel start = start_from_input(gpu, request);
  if (request.inputs[1].size() == 0) return start;
  return one_after_another({std::move(start), scatter_atomically(gpu, request, "raise_atomically")});
}

}  // namespace

extern constinit const KernelTable gather_kernels = {
    {&prim::gather, prepare_gather},
    {&prim::scatter, prepare_scatter},
    {&prim::scatter_add, prepare_scatter_add},
    {&prim::scatter_max, prepare_scatter_max},
};

}  // namespace reel::cuda
