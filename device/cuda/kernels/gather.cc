// gather and the scatters. A bad index is reported, and gather then reads a zero. A scatter checks all its indices
// before it writes, and writes nothing while the alarm is set.

#include "reel/core/fail.h"
#include "reel/core/math_settings.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/device/layout.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

// Up to this many updates on one line, each update compares its index with the later ones instead of using a table,
// and a sum in order needs no sort.
constexpr int64_t few_updates = 32;

// So many lines of updates fill a GPU, even with one thread for each.
constexpr int64_t many_lines = 1 << 16;

// Returns the source line that computes `place` from `index`.
std::string resolve(Gpu& gpu, Loop& loop, GatherAttrs attrs, const TensorSpec& indexed, std::string_view kind) {
  loop.include("indexing.cuh");
  const std::array words{loop.number(attrs.axis), loop.number(indexed.shape[attrs.axis]), loop.alarm(gpu)};
  return message("const i64 place = resolve_index(index, {}, {}, {}, FaultKind::{});\n", words[0], words[1], words[2],
                 attrs.labels ? "gather_label" : kind);
}

// The axes, other than the scatter's own, on which its indices are broadcast.
AxisSet broadcast_axes(const KernelRequest& request) {
  AxisSet axes;
  for (int64_t axis = 0; axis < request.inputs[1].ndim(); ++axis) {
    if (axis != request.attrs.as<GatherAttrs>().axis && request.inputs[1].strides[axis] == 0) axes.add(axis);
  }
  return axes;
}

// Declares a scatter's distinct indices as `index`, and returns the source line that computes `place`.
std::string resolve_distinct(Gpu& gpu, Loop& loop, const KernelRequest& request) {
  loop.read("index", input(1), first_along(request.inputs[1], broadcast_axes(request)));
  return resolve(gpu, loop, request.attrs.as<GatherAttrs>(), request.outputs[0], message("{}_index", request.op.name));
}

// Adds a pass that only reports bad indices. A single index needs none, since every thread checks it before it writes.
void add_index_check(Gpu& gpu, const KernelRequest& request, std::vector<Kernel>& passes) {
  const TensorSpec indices = first_along(request.inputs[1], broadcast_axes(request));
  if (indices.size() == 1) return;
  Loop loop("check_indices", indices.shape, indices.axis_order());
  passes.push_back(loop.map(gpu, resolve_distinct(gpu, loop, request)));
}

// An expression for whether an update goes to its `place`.
std::string may_update() { return message("place >= 0 && !{}", Loop::has_failed()); }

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
  return loop.map(gpu, message("{}if ({}) {}(totals + place * {}, {}(update));", lines, may_update(), function,
                               loop.number(totals.strides[attrs.axis]), totals.dtype));
}

// Finds the last update at each place, using a table. Only the places that have an update are ever touched. Axes on
// which the indices are broadcast have size 1 in the table.
class Winners {
 public:
  explicit Winners(const KernelRequest& request) : attrs_(request.attrs.as<GatherAttrs>()) {
    const AxisSet broadcast = broadcast_axes(request);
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
      if ({}) totals[place * {}] += widen(updates[i * {}]);
    }})",
                               words[0], words[1], words[2], may_update(), words[3], words[4]));
}

// Sorts each line of updates by their places. The thread of a place's first update then adds all its updates. The sort
// is stable, so the sums have the bits of scatter_in_order.
Kernel scatter_by_segments(Gpu& gpu, const KernelRequest& request, GatherAttrs attrs) {
  const TensorSpec &totals = request.outputs[0], &updates = request.inputs[2];
  const AxisSet axis = only_axis(attrs.axis);
  const int64_t length = updates.shape[attrs.axis];
  TensorSpec lines = first_along(request.inputs[1], broadcast_axes(request)), sorted = lines;
  lines.dtype = sorted.dtype = DType::i64;
  lay_out_sort(sorted, lines, attrs.axis);
  size_t scratch_bytes = 0;
  const Place places = scratch(reserve_scratch(scratch_bytes, lines.bytes()));
  const Place order = scratch(reserve_scratch(scratch_bytes, sorted.bytes()));

  Loop resolving("resolve_indices", lines.shape, lines.axis_order());
  resolving.write("resolved", places, lines);
  Kernel first = resolving.map(gpu, resolve_distinct(gpu, resolving, request) + "resolved = place;");
  Kernel second =
      argsort_kernel(gpu, {DType::i64, lines.size() / length, length, length}, places, order, scratch_bytes);

  Loop loop("scatter_add_by_segments", updates.shape, updates.axis_order());
  loop.pointer("totals", output(0), first_along(totals, axis));
  loop.pointer("updates", input(2), first_along(updates, axis));
  loop.pointer("places", places, first_along(lines, axis));
  loop.pointer("order", order, first_along(sorted, axis));
  loop.coordinate("number", attrs.axis);
  const std::array words{loop.number(totals.strides[attrs.axis]), loop.number(length),
                         loop.number(updates.strides[attrs.axis])};
  Kernel third = loop.map(gpu, message(R"(
    const i64 place = places[order[number]];
    if ({0} && (number == 0 || places[order[number - 1]] != place)) {{
      auto total = totals[place * {1}];
      for (i64 i = number; i < {2} && places[order[i]] == place; ++i) total += widen(updates[order[i] * {3}]);
      totals[place * {1}] = total;
    }})",
                                       may_update(), words[0], words[1], words[2]));
  third.implementation = "NVRTC, sorted and summed by segments";
  return one_after_another({std::move(first), std::move(second), std::move(third)});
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
    add_index_check(gpu, request, passes);
    lines = compare_with_later(gpu, loop, request);
  } else {
    const Winners winners(request);
    for (const bool clears : {true, false}) passes.push_back(winners.pass(gpu, clears));
    lines = winners.declare(gpu, loop) + "const bool is_last = *winner == number;\n";
  }
  passes.push_back(loop.map(
      gpu, message("{}if ({} && is_last) y[place * {}] = update;", lines, may_update(), loop.number(y.strides[axis]))));
  return one_after_another(std::move(passes));
}

Kernel prepare_scatter_add(Gpu& gpu, KernelRequest& request) {
  const auto attrs = request.attrs.as<GatherAttrs>();
  widen_for_atomics(request.outputs[0]);
  std::vector<Kernel> passes{start_from_input(gpu, request)};
  if (request.inputs[1].size() == 0) return passes[0];
  const int64_t length = request.inputs[1].shape[attrs.axis];
  // Sums of integers do not depend on their order.
  const bool in_order = is_floating(request.outputs[0].dtype) && (is_deterministic() || length == 1);
  if (in_order && length > few_updates && request.inputs[1].size() / length < many_lines) {
    passes.push_back(scatter_by_segments(gpu, request, attrs));
  } else {
    add_index_check(gpu, request, passes);
    passes.push_back(in_order ? scatter_in_order(gpu, request, attrs)
                              : scatter_atomically(gpu, request, "add_atomically"));
  }
  return one_after_another(std::move(passes));
}

Kernel prepare_scatter_max(Gpu& gpu, KernelRequest& request) {
  widen_for_atomics(request.outputs[0]);
  std::vector<Kernel> passes{start_from_input(gpu, request)};
  if (request.inputs[1].size() == 0) return passes[0];
  add_index_check(gpu, request, passes);
  passes.push_back(scatter_atomically(gpu, request, "raise_atomically"));
  return one_after_another(std::move(passes));
}

}  // namespace

extern constinit const KernelTable gather_kernels = {
    {&prim::gather, prepare_gather},
    {&prim::scatter, prepare_scatter},
    {&prim::scatter_add, prepare_scatter_add},
    {&prim::scatter_max, prepare_scatter_max},
};

}  // namespace reel::cuda
