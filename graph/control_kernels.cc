// The kernels of control flow. Each runs its compiled bodies in its own scratch memory.

#include <algorithm>

#include "reel/graph/compiled_loop.h"
#include "reel/graph/control_nodes.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/pile.h"
#include "reel/graph/sweeps.h"

namespace reel::graph {
namespace {

ControlKernel prepare_cond(Backend& backend, const Node& node, const std::vector<bool>& used) {
  ControlKernel control{.written = used, .passes_on = updated_inputs(node)};
  std::vector<size_t> positions;
  Overlay overlay{.kind = Overlay::Kind::operands};
  for (size_t i = 0; i < used.size(); ++i) {
    std::optional<size_t>& input = control.passes_on[i];
    if (!used[i]) {
      input.reset();
      continue;
    }
    positions.push_back(i);
    overlay.listed.push_back(input ? std::optional(*input - 1) : std::nullopt);
  }
  const auto compiled = [&](Graph branch) {
    keep_only(branch.outputs, used);
    prune(branch);
    return compile(branch, overlay);
  };
  Kernel if_true = compiled(subgraphs_of(node.attrs)[0]), if_false = compiled(subgraphs_of(node.attrs)[1]);

  control.kernel.scratch_bytes = std::max(if_true.scratch_bytes, if_false.scratch_bytes);
  control.kernel.run = [=, &backend](const Buffers& buffers) {
    InlineVector<void*, 8> outputs;
    for (const size_t i : positions) outputs.push_back(buffers.outputs[i]);
    const Buffers operands{buffers.inputs + 1, outputs.data(), buffers.scratch};
    backend.run_either(buffers.inputs[0], [&] { if_true.run(operands); }, [&] { if_false.run(operands); });
  };
  return control;
}

// Notes that a loop writes all its carries, which are `count` outputs from `first_output` on.
void add_carries(ControlKernel& control, const CompiledLoop& loop, size_t first_input, size_t first_output,
                 size_t count) {
  control.passes_on.resize(control.written.size());
  for (size_t i = 0; i < count; ++i) {
    control.written[first_output + i] = true;
    if (loop.is_in_place(i)) control.passes_on[first_output + i] = first_input + i;
  }
}

// A stacked input or output of a scan.
struct Rows {
  size_t position;
  size_t bytes;  // Of one row.
};

// A stacked output that holds a carry before or after each step. The carry lives in its rows.
struct Trail {
  Rows rows;
  size_t carry;
  bool is_before;
};

ControlKernel prepare_scan(Graph body, ScanAttrs attrs, const std::vector<bool>& used) {
  const size_t xs = attrs.xs, first_carry = attrs.ys, length = attrs.length;
  const std::vector<Value> outputs = std::exchange(body.outputs, {});
  const std::span<const Value> after = std::span(outputs).subspan(first_carry);
  const std::span<const Value> before = std::span(body.inputs).subspan(xs, after.size());

  std::vector<Rows> read, written;
  std::vector<Trail> trails;
  std::vector<bool> placed(after.size());
  for (size_t i = 0; i < xs; ++i) read.push_back({i, body.values[body.inputs[i]].bytes()});
  for (size_t i = 0; i < used.size(); ++i) {
    if (!used[i] || (i >= first_carry && i < outputs.size())) continue;
    const Value row = i < first_carry ? outputs[i] : before[i - outputs.size()];
    const Rows rows{i, body.values[row].bytes()};
    size_t carry = 0;
    while (carry < after.size() && (placed[carry] || (row != before[carry] && row != after[carry]))) ++carry;
    if (carry < after.size()) {
      placed[carry] = true;
      trails.push_back({rows, carry, row == before[carry]});
    } else {
      written.push_back(rows);
      body.outputs.push_back(row);
    }
  }
  body.outputs.insert(body.outputs.end(), after.begin(), after.end());
  const CompiledLoop loop(std::move(body), {.xs = xs, .ys = written.size(), .placed = placed, .knows_length = true});

  auto run = [=](const Buffers& buffers) {
    const auto offset = [&](const Rows& rows, size_t step) {
      return (attrs.reverse ? length - 1 - step : step) * rows.bytes;
    };
    const auto row = [&](const Rows& rows, size_t step) {
      return buffers.output<std::byte>(rows.position) + offset(rows, step);
    };
    CompiledLoop::Frame frame = loop.start(buffers.inputs, buffers.outputs + first_carry, buffers.scratch, length);
    for (const Trail& trail : trails) {
      if (trail.is_before && length > 0) loop.move(frame, trail.carry, row(trail.rows, 0));
    }
    for (size_t step = 0; step < length; ++step) {
      for (size_t i = 0; i < read.size(); ++i) frame.inputs[i] = buffers.input<std::byte>(i) + offset(read[i], step);
      for (size_t i = 0; i < written.size(); ++i) frame.outputs[i] = row(written[i], step);
      for (const auto& [rows, carry, is_before] : trails) {
        const size_t next = step + (is_before ? 1 : 0);
        loop.place(frame, carry, next < length ? row(rows, next) : frame.homes[carry]);
      }
      loop.run(frame);
      loop.advance(frame);
    }
    loop.settle(std::move(frame));
  };
  ControlKernel control{{.run = std::move(run), .scratch_bytes = loop.scratch_bytes()}, used};
  add_carries(control, loop, xs, first_carry, after.size());
  return control;
}

// A device may record an action once and repeat it, so each action has fixed addresses. If carries alternate, one
// action takes two steps: to the spare buffers, and home again.
ControlKernel prepare_while(Backend& backend, const Graph& body) {
  const CompiledLoop loop(body, {});
  const size_t count = body.outputs.size();
  auto run = [=, &backend](const Buffers& buffers) {
    CompiledLoop::Frame there = loop.start(buffers.inputs, buffers.outputs, buffers.scratch, 2);
    for (size_t i = 0; i < count; ++i) loop.move(there, i, buffers.outputs[i]);
    CompiledLoop::Frame back = there;
    loop.advance(back);
    const Backend::Action step_back = [&] { loop.run(back); }, settle = [&] { loop.settle(back); };
    const auto iterate = [&] {
      loop.run(there);
      if (loop.alternates()) backend.run_either(back.inputs[0], step_back, settle);
    };
    backend.run_while(there.inputs[0], std::cref(iterate));
  };
  ControlKernel control{{.run = std::move(run), .scratch_bytes = loop.scratch_bytes()}, std::vector<bool>(count)};
  add_carries(control, loop, 0, 0, count);
  return control;
}

// The host drives these loops and allocates as it goes, since the number of iterations is not known in advance. The
// saved carries of a sweep live in records, one before each step and one after the last.
class SweepsKernel {
 public:
  SweepsKernel(Backend& backend, const Sweeps& sweeps) : backend_(backend) {
    const std::vector<bool> saved = sweeps.saved();
    const Graph& first = sweeps.graphs[0];
    for (const Value carry : first.outputs) homes_.push_back(reserve_scratch(home_bytes_, first.values[carry].bytes()));
    for (const Graph& graph : sweeps.graphs) {
      const size_t begin = sweeps.begin(sweeps_.size());
      const auto own = saved.begin() + static_cast<ptrdiff_t>(begin);
      const CompiledLoop loop(graph, {.placed = {own, own + std::ssize(graph.outputs)}});
      Sweep& sweep = sweeps_.emplace_back(Sweep{loop, begin});
      for (size_t i = 0; i < graph.outputs.size(); ++i) {
        if (!saved[begin + i]) continue;
        sweep.saved.push_back({i, Pile::reserve(sweep.record_bytes, graph.values[graph.outputs[i]].bytes())});
      }
      scratch_bytes = std::max(scratch_bytes, home_bytes_ + loop.scratch_bytes());
    }
  }

  void operator()(const Buffers& buffers) const {
    auto* const scratch = static_cast<std::byte*>(buffers.scratch);
    InlineVector<void*, 16> first_homes;
    for (const size_t offset : homes_) first_homes.push_back(scratch + offset);
    Pile pile(backend_);
    std::vector<std::vector<std::byte*>> records(sweeps_.size());
    size_t length = 0;
    for (size_t now = 0; now < sweeps_.size(); ++now) {
      const auto& [loop, begin, saved, record_bytes] = sweeps_[now];
      void* const* homes = now == 0 ? first_homes.data() : buffers.outputs + begin;
      CompiledLoop::Frame frame = loop.start(buffers.inputs + begin, homes, scratch + home_bytes_, length);
      if (!saved.empty()) records[now].push_back(pile.take(record_bytes));
      for (const auto& [carry, offset] : saved) loop.move(frame, carry, records[now][0] + offset);

      for (size_t step = 0; now == 0 ? backend_.holds(frame.inputs[0]) : step < length; ++step) {
        for (size_t earlier = 0; earlier < now; ++earlier) {
          const size_t record = Sweeps::step_of(earlier, now, step, length);
          for (const auto& [carry, offset] : sweeps_[earlier].saved) {
            frame.inputs[sweeps_[earlier].begin + carry - begin] = records[earlier][record] + offset;
          }
        }
        if (!saved.empty()) records[now].push_back(pile.take(record_bytes));
        for (const auto& [carry, offset] : saved) loop.place(frame, carry, records[now].back() + offset);
        loop.run(frame);
        loop.advance(frame);
        if (now == 0) ++length;
      }
      if (now > 0) loop.settle(std::move(frame));
    }
  }

  const CompiledLoop& last_loop() const { return sweeps_.back().loop; }

  size_t scratch_bytes = 0;

 private:
  struct Saved {
    size_t carry;
    size_t offset;  // In a record.
  };
  struct Sweep {
    CompiledLoop loop;
    size_t begin;
    std::vector<Saved> saved = {};
    size_t record_bytes = 0;
  };

  Backend& backend_;
  std::vector<Sweep> sweeps_;
  std::vector<size_t> homes_;  // Of the first sweep's carries, in the scratch memory.
  size_t home_bytes_ = 0;
};

ControlKernel prepare_sweeps(Backend& backend, const Sweeps& sweeps) {
  const SweepsKernel kernel(backend, sweeps);
  ControlKernel control{{.run = kernel, .scratch_bytes = kernel.scratch_bytes},
                        std::vector(sweeps.output_count(), true)};
  add_carries(control, kernel.last_loop(), 0, 0, sweeps.graphs.back().outputs.size());
  return control;
}

}  // namespace

ControlKernel prepare_control_flow(Device device, const Node& node, const std::vector<bool>& used) {
  const std::vector<Graph>& graphs = subgraphs_of(node.attrs);
  Backend& backend = backend_for(device);
  if (node.op == &cond_op) return prepare_cond(backend, node, used);
  if (node.op == &scan_op) return prepare_scan(graphs[0], node.attrs.as<ScanAttrs>(), used);
  return node.op == &while_op ? prepare_while(backend, graphs[0]) : prepare_sweeps(backend, Sweeps(graphs));
}

}  // namespace reel::graph
