#include <algorithm>

#include "reel/graph/passes/arena.h"
#include "reel/graph/schedule.h"
#include "reel/graph/undo_log.h"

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
    if (step.inputs[i].buffer != buffer) continue;
    if (step.inputs[i].offset != 0 || (output.passes_on != i && !output.may_overwrite.has(i))) return false;
  }
  return true;
}

// The first of the step's inputs that `is_free` accepts, and that `output` can take the place of.
std::optional<size_t> find_donor(const Schedule& schedule, const Step& step, const Step::Output& output,
                                 const auto& is_free) {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const size_t buffer = step.inputs[i].buffer;
    if ((output.passes_on == i || output.may_overwrite.has(i)) && is_free(buffer) &&
        schedule.buffers[buffer].bytes == schedule.buffers[output.buffer].bytes && may_lie_over(step, output, buffer)) {
      return buffer;
    }
  }
  return std::nullopt;
}

// The number of steps up to the last one that has the flag.
size_t steps_through_last(const Schedule& schedule, bool Step::* flag) {
  return std::ranges::find(schedule.steps.rbegin(), schedule.steps.rend(), true, flag).base() - schedule.steps.begin();
}

// A result is written straight into its output, and so are the values that it is an update of. If the input that the
// output aliases is still needed then, the result stays apart from the input, or is copied over it at the end.
class ResultPlacer {
 public:
  ResultPlacer(Schedule& schedule, const Overlay& overlay)
      : schedule_(schedule),
        overlay_(overlay),
        lifetimes_(find_lifetimes(schedule)),
        is_result_(schedule.buffers.size()) {
    for (const Schedule::Result& result : schedule.results) is_result_[result.buffer] = true;
    if (overlay.kind != Overlay::Kind::variables) return;
    schedule.unsafe_steps = steps_through_last(schedule, &Step::may_fail);
    unsafe_on_host_ = steps_through_last(schedule, &Step::may_fail_on_host);
  }

  void place(const Schedule::Result& result) {
    std::optional<size_t> under = overlay_.input_under(result.output);
    std::vector<size_t> chain = updates_before(result.buffer, under);
    const bool is_synchronous = !backend_for(result.spec.device).is_asynchronous();
    if (under && chain.back() == under) {
      chain.pop_back();
      if (may_update_in_place(result, chain, is_synchronous)) return place_chain(result, chain, is_synchronous);
    }
    if (under && !may_start_over(result.buffer, *under) && overlay_.kind == Overlay::Kind::carries) {
      schedule_.apart.push_back(result.output);
      under.reset();
    }
    while (under && !chain.empty() && !may_start_over(chain.back(), *under)) chain.pop_back();
    if (chain.empty()) chain = {copy_at_end(result)};
    place_chain(result, chain, under && is_synchronous);
  }

 private:
  // A smaller Variable is copied at the end of the graph, which is cheaper than guarding it through control flow.
  static constexpr size_t least_guarded_bytes = 256;

  size_t born(size_t buffer) const { return lifetimes_[buffer].born; }
  const Step& writer_of(size_t buffer) const { return schedule_.steps[born(buffer)]; }
  const Step::Output& output_for(size_t buffer) const {
    return *std::ranges::find(writer_of(buffer).outputs, buffer, &Step::Output::buffer);
  }

  // The buffer, the buffer that its writer can update in place, and so on, as far back as the input `under`.
  std::vector<size_t> updates_before(size_t buffer, std::optional<size_t> under) const {
    std::vector<size_t> chain{buffer};
    while (buffer != under && writer_of(buffer).updates && !output_for(buffer).ignores_guard) {
      const auto dies = [&](size_t input) { return lifetimes_[input].end == born(buffer) + 1; };
      const auto is_under = [&](size_t input) { return input == under && dies(input); };
      const auto is_free = [&](size_t input) {
        return schedule_.buffers[input].kind == Buffer::Kind::temporary && !is_result_[input] && dies(input);
      };
      std::optional<size_t> updated = find_donor(schedule_, writer_of(buffer), output_for(buffer), is_under);
      if (!updated) updated = find_donor(schedule_, writer_of(buffer), output_for(buffer), is_free);
      if (!updated) break;
      chain.push_back(buffer = *updated);
    }
    return chain;
  }

  // Whether the chain's steps may overwrite the input. If that needs the UndoLog, this asks for it.
  bool may_update_in_place(const Schedule::Result& result, const std::vector<size_t>& chain, bool is_synchronous) {
    const size_t first = born(chain.back());
    // A scatter checks its indices before it writes.
    if (first + (schedule_.steps[first].scatter ? 1 : 0) >= schedule_.unsafe_steps) return true;
    const bool only_scatters = std::ranges::all_of(chain, [&](size_t link) { return !!writer_of(link).scatter; });
    if (!only_scatters && result.spec.bytes() < least_guarded_bytes) return false;
    if (!is_synchronous) return only_scatters || first >= unsafe_on_host_;
    schedule_.guarded.push_back(result.output);
    return true;
  }

  // Whether the buffer's writer may write all of it over the input `under`.
  bool may_start_over(size_t buffer, size_t under) const {
    return born(buffer) >= schedule_.unsafe_steps && lifetimes_[under].end <= born(buffer) + 1 &&
           !output_for(buffer).ignores_guard && may_lie_over(writer_of(buffer), output_for(buffer), under);
  }

  // Returns the buffer of the copy.
  size_t copy_at_end(const Schedule::Result& result) {
    const size_t copy = schedule_.buffers.size();
    schedule_.buffers.push_back(schedule_.buffers[result.buffer]);
    lifetimes_.push_back({schedule_.steps.size(), schedule_.steps.size() + 1});
    schedule_.steps.push_back({copy_step(result.spec, result.spec), {{result.buffer}}, {{copy}}});
    return copy;
  }

  // A body does not know whether its caller's UndoLog guards a tensor, so it reports each write that might matter.
  void place_chain(const Schedule::Result& result, const std::vector<size_t>& chain, bool may_be_guarded) {
    const bool is_body = overlay_.kind != Overlay::Kind::variables;
    const bool is_guarded = !schedule_.guarded.empty() && schedule_.guarded.back() == result.output;
    for (const size_t buffer : chain) {
      schedule_.buffers[buffer] = {Buffer::Kind::output, result.output, result.spec.bytes()};
      Step& step = schedule_.steps[born(buffer)];
      if (is_body ? may_be_guarded && result.spec.bytes() >= least_guarded_bytes
                  : is_guarded && born(buffer) < schedule_.unsafe_steps) {
        UndoLog::attach(step, &output_for(buffer) - step.outputs.data(), result.spec);
      }
    }
  }

  Schedule& schedule_;
  const Overlay& overlay_;
  std::vector<Lifetime> lifetimes_;
  std::vector<bool> is_result_;
  size_t unsafe_on_host_ = 0;
};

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
      const std::optional<size_t> donor = find_donor(schedule, step, output, dies_here);
      written.position = donor ? buffers[*donor].position : arena.take(written.bytes);
      if (donor) owns_range[*donor] = false;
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
  ResultPlacer placer(schedule, overlay);
  for (const Schedule::Result& result : schedule.results) placer.place(result);
  place_temporaries(schedule, Arena(0));
  // The allowance grows with the arena. A fixed large allowance would use up the memory that a checkpoint saves.
  if (schedule.side_by_side) {
    place_temporaries(schedule, Arena(std::clamp<size_t>(schedule.arena_bytes / 4, 1 << 20, 16 << 20)));
  }
}

}  // namespace reel::graph
