#include <algorithm>

#include "reel/core/error.h"
#include "reel/core/plan.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/passes/arena.h"
#include "reel/graph/schedule.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

struct Lifetime {
  size_t born = 0;  // The step that writes the buffer.
  size_t end = 0;   // One past the last step that touches it.
};

std::vector<Lifetime> find_lifetimes(const Schedule& schedule) {
  std::vector<Lifetime> lifetimes(schedule.buffers.size());
  for (size_t i = 0; i < schedule.steps.size(); ++i) {
    for (const Place& input : schedule.steps[i].inputs) lifetimes[input.buffer].end = i + 1;
    for (const Step::Output& output : schedule.steps[i].outputs) lifetimes[output.buffer] = {i, i + 1};
  }
  return lifetimes;
}

// Whether the step's own reads of `buffer` allow it to write `output` there.
bool may_lie_over(const Step& step, const Step::Output& output, size_t buffer) {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i].buffer == buffer && (step.inputs[i].offset != 0 || !output.may_overwrite.has(i))) return false;
  }
  return true;
}

// The chain of scatters that leads from the input `under` to the result in `buffer`. It is empty unless each scatter is
// the last reader of the tensor that it updates.
std::vector<size_t> scatters_between(const Schedule& schedule, const std::vector<Lifetime>& lifetimes, size_t under,
                                     size_t buffer) {
  std::vector<size_t> scatters;
  while (buffer != under) {
    if (schedule.buffers[buffer].kind != Buffer::Kind::temporary) return {};
    const Step& step = schedule.steps[scatters.emplace_back(lifetimes[buffer].born)];
    if (!step.scatter) return {};
    const size_t updated = step.inputs[0].buffer;
    const bool is_result = std::ranges::count(schedule.results, updated, &Schedule::Result::buffer) > 0;
    if (is_result || lifetimes[updated].end != scatters.back() + 1 || !may_lie_over(step, step.outputs[0], updated) ||
        schedule.buffers[updated].bytes != schedule.buffers[buffer].bytes) {
      return {};
    }
    buffer = updated;
  }
  return scatters;
}

// Makes a scatter save the elements that it changes, and returns the step that restores them.
Step make_undoable(Schedule& schedule, size_t position) {
  Step& step = schedule.steps[position];
  const auto& [inputs, attrs] = *step.scatter;
  const Plan save = with_call(prim::gather, std::span(inputs).first(2), attrs, make_plan);
  const Tensors restoring{inputs[0], inputs[1], make_placeholder(save.outputs[0].spec)};
  schedule.buffers.push_back({Buffer::Kind::temporary, 0, save.outputs[0].bytes});
  step.outputs.push_back({schedule.buffers.size() - 1});
  step.kernel.run = [gather = save.kernel.run, scatter = std::move(step.kernel.run)](const Buffers& buffers) {
    try {
      gather({buffers.inputs, buffers.outputs + 1, nullptr});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the scatter throws for the same index, in its own name.
    }
    scatter(buffers);
  };
  return {.kernel = with_call(prim::scatter, restoring, attrs, make_plan).kernel,
          .inputs = {step.inputs[0], step.inputs[1], {step.outputs[1].buffer}},
          .outputs = {{step.outputs[0].buffer}},
          .undoes = position};
}

// A result is written straight into its output, unless the input that the output aliases is still needed. In that case
// the result is copied there at the end.
void place_results(Schedule& schedule, const Overlay& overlay) {
  const std::vector<Lifetime> lifetimes = find_lifetimes(schedule);
  const size_t first_safe =
      std::ranges::find(schedule.steps.rbegin(), schedule.steps.rend(), true, &Step::may_fail).base() -
      schedule.steps.begin();
  std::vector<Step> undos;
  for (const auto& [output, buffer, spec] : schedule.results) {
    const Buffer destination{Buffer::Kind::output, output, spec.bytes()};
    const std::optional<size_t> under = overlay.input_under(output);
    if (const auto scatters = under ? scatters_between(schedule, lifetimes, *under, buffer) : std::vector<size_t>();
        !scatters.empty()) {
      for (const size_t i : scatters) {
        schedule.buffers[schedule.steps[i].outputs[0].buffer] = destination;
        // The kernels of an asynchronous device do not throw.
        if (i + 1 < first_safe && !backend_for(spec.device).is_asynchronous())
          undos.push_back(make_undoable(schedule, i));
      }
      continue;
    }
    const size_t born = lifetimes[buffer].born;
    const Step& writer = schedule.steps[born];
    if (!under || (born >= first_safe && lifetimes[*under].end <= born + 1 &&
                   may_lie_over(writer, *std::ranges::find(writer.outputs, buffer, &Step::Output::buffer), *under))) {
      schedule.buffers[buffer] = destination;
    } else {
      schedule.buffers.push_back(destination);
      schedule.steps.push_back({copy_step(spec, spec), {{buffer}}, {{schedule.buffers.size() - 1}}});
    }
  }
  std::ranges::move(undos, std::back_inserter(schedule.steps));
}

void place_temporaries(Schedule& schedule, Arena arena) {
  const std::vector<Lifetime> lifetimes = find_lifetimes(schedule);
  std::vector<Buffer>& buffers = schedule.buffers;
  std::vector<bool> owns_range(buffers.size());
  for (size_t i = 0; i < schedule.steps.size(); ++i) {
    Step& step = schedule.steps[i];
    const auto dies_here = [&](size_t buffer) { return owns_range[buffer] && lifetimes[buffer].end == i + 1; };
    for (const Step::Output& output : step.outputs) {
      Buffer& written = buffers[output.buffer];
      if (written.kind != Buffer::Kind::temporary) continue;
      const Place* donor =
          output.may_overwrite.empty() ? step.inputs.end() : std::ranges::find_if(step.inputs, [&](const Place& input) {
            return dies_here(input.buffer) && buffers[input.buffer].bytes == written.bytes &&
                   may_lie_over(step, output, input.buffer);
          });
      written.position = donor == step.inputs.end() ? arena.take(written.bytes) : buffers[donor->buffer].position;
      if (donor != step.inputs.end()) owns_range[donor->buffer] = false;
      owns_range[output.buffer] = true;
    }
    if (const size_t bytes = step.kernel.scratch_bytes; bytes > 0) {
      arena.give_back(step.scratch_offset = arena.take(bytes), bytes);
    }

    const auto release = [&](size_t buffer) {
      if (!dies_here(buffer)) return;
      arena.give_back(buffers[buffer].position, buffers[buffer].bytes);
      owns_range[buffer] = false;
    };
    for (const Place& input : step.inputs) release(input.buffer);
    for (const Step::Output& output : step.outputs) release(output.buffer);
  }
  schedule.arena_bytes = arena.size();
}

}  // namespace

void plan_memory(Schedule& schedule, const Overlay& overlay) {
  place_results(schedule, overlay);
  place_temporaries(schedule, Arena(0));
  // The allowance grows with the arena. A fixed large allowance would use up the memory that a checkpoint saves.
  if (schedule.side_by_side) {
    place_temporaries(schedule, Arena(std::clamp<size_t>(schedule.arena_bytes / 4, 1 << 20, 16 << 20)));
  }
}

}  // namespace reel::graph
