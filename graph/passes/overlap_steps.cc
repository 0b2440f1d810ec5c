// For a device that overlaps kernels: finds which steps must wait for which, and joins independent steps.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "reel/graph/schedule.h"

namespace reel::graph {
namespace {

struct Range {
  size_t begin, end;
};

// Tracks which steps last touched each part of an address space. Each access adds the steps that it must wait for to
// `awaited`.
class Accesses {
 public:
  void read(Range range, size_t step, std::vector<size_t>& awaited) {
    for (auto part = split(range.begin), end = split(range.end); part != end; ++part) {
      if (part->second.writer) awaited.push_back(*part->second.writer);
      part->second.readers.push_back(step);
    }
  }

  void write(Range range, size_t step, std::vector<size_t>& awaited) {
    if (range.begin == range.end) return;
    range = without_crowded_rest(range);
    for (auto part = split(range.begin), end = split(range.end); part != end; part = parts_.erase(part)) {
      const auto& [writer, readers] = part->second;
      if (writer && readers.empty()) awaited.push_back(*writer);
      awaited.insert(awaited.end(), readers.begin(), readers.end());
    }
    parts_[range.begin] = {step};
  }

 private:
  struct Part {
    std::optional<size_t> writer;
    std::vector<size_t> readers;  // The readers since the last write.
  };

  // Widens a write to cover the whole of a part that many steps have read. Otherwise each later write to the rest of
  // that part would wait for all those readers again. This way, later writes wait only for this one.
  Range without_crowded_rest(Range range) const {
    constexpr size_t crowd = 16;
    const auto first = std::prev(parts_.upper_bound(range.begin)), after = parts_.lower_bound(range.end);
    return {first->second.readers.size() > crowd ? first->first : range.begin,
            std::prev(after)->second.readers.size() > crowd ? after->first : range.end};
  }

  // Returns the part that starts at `address`, splitting a part there if necessary.
  std::map<size_t, Part>::iterator split(size_t address) {
    return parts_.try_emplace(address, std::prev(parts_.upper_bound(address))->second).first;
  }

  std::map<size_t, Part> parts_{{0, {}}};  // Keyed by start address. The last part is never touched.
};

// The addresses of a buffer. Each input and output of the graph counts as one address beyond the arena. An output that
// aliases an input shares that input's address.
Range range_of(const Schedule& schedule, const Overlay& overlay, size_t buffer) {
  const auto& [kind, position, bytes] = schedule.buffers[buffer];
  if (kind == Buffer::Kind::constant) return {};
  if (kind == Buffer::Kind::temporary) return {position, position + bytes};
  const std::optional<size_t> input = kind == Buffer::Kind::input ? position : overlay.input_under(position);
  const size_t address = schedule.arena_bytes + (input ? 2 * *input : 2 * position + 1);
  return {address, address + 1};
}

// Whether the step writes an output that aliases an input, and so may be a Variable.
bool overwrites_input(const Schedule& schedule, const Overlay& overlay, const Step& step) {
  return std::ranges::any_of(step.outputs, [&](const Step::Output& output) {
    const Buffer& buffer = schedule.buffers[output.buffer];
    return buffer.kind == Buffer::Kind::output && overlay.input_under(buffer.position);
  });
}

Step joined(std::vector<Step> steps, Backend& backend) {
  if (steps.size() == 1) return std::move(steps[0]);
  Step all;
  std::vector<JoinedPart> parts;
  for (Step& step : steps) {
    parts.push_back({std::move(step.kernel), all.inputs.size(), all.outputs.size()});
    all.may_fail = all.may_fail || step.may_fail;
    for (const Place& input : step.inputs) all.inputs.push_back(input);
    for (const Step::Output& output : step.outputs) all.outputs.push_back(output);
  }
  all.kernel = backend.join(parts);
  return all;
}

}  // namespace

Prerequisites find_prerequisites(const Schedule& schedule, const Overlay& overlay) {
  Prerequisites prerequisites(schedule.steps.size());
  const bool has_aliases = overlay.count > 0 || !overlay.listed.empty();
  Accesses accesses;
  std::optional<size_t> barrier;  // The last step that runs alone.
  std::vector<size_t> failing;    // Once these steps have run, all that can fail so far have run.
  const size_t last_failing =
      std::ranges::find(schedule.steps.rbegin(), schedule.steps.rend(), true, &Step::may_fail).base() -
      schedule.steps.begin() - 1;
  for (size_t i = 0; i < schedule.steps.size(); ++i) {
    const Step& step = schedule.steps[i];
    std::vector<size_t>& awaited = prerequisites[i];
    if (step.kernel.runs_alone) {
      for (size_t earlier = barrier.value_or(0); earlier < i; ++earlier) awaited.push_back(earlier);
      barrier = i;
      accesses = {};
      failing.clear();
      continue;
    }
    // A WriteGuard can stop a write only after the error. The last step that can fail waits for the others, so that
    // each of the many writes after it has only that one more prerequisite.
    if (overwrites_input(schedule, overlay, step) || (i == last_failing && has_aliases)) {
      awaited = step.may_fail ? std::exchange(failing, {}) : failing;
    }
    if (step.may_fail) failing.push_back(i);
    for (const Place& input : step.inputs) accesses.read(range_of(schedule, overlay, input.buffer), i, awaited);
    for (const Step::Output& output : step.outputs) {
      accesses.write(range_of(schedule, overlay, output.buffer), i, awaited);
    }
    accesses.write({step.scratch_offset, step.scratch_offset + step.kernel.scratch_bytes}, i, awaited);

    std::erase(awaited, i);
    std::ranges::sort(awaited);
    awaited.erase(std::ranges::unique(awaited).begin(), awaited.end());
    if (awaited.empty() && barrier) awaited = {*barrier};
  }
  return prerequisites;
}

// Joining gives any optimizer, built in or not, a few launches instead of one for each parameter.
void join_steps(Schedule& schedule, const Overlay& overlay, Backend& backend) {
  const Prerequisites prerequisites = find_prerequisites(schedule, overlay);
  std::vector<std::vector<Step>> groups;
  std::vector<size_t> group_of;
  std::unordered_map<const void*, size_t> last_of_kind;
  for (Step& step : std::exchange(schedule.steps, {})) {
    size_t earliest = 0;
    for (const size_t awaited : prerequisites[group_of.size()]) earliest = std::max(earliest, group_of[awaited] + 1);
    size_t group = groups.size();
    if (const void* kind = step.kernel.runs_alone ? nullptr : backend.kind_of(step.kernel)) {
      size_t& last = last_of_kind.try_emplace(kind, group).first->second;
      group = last = last >= earliest ? last : group;
    }
    if (group == groups.size()) groups.emplace_back();
    groups[group_of.emplace_back(group)].push_back(std::move(step));
  }
  for (std::vector<Step>& group : groups) schedule.steps.push_back(joined(std::move(group), backend));
}

}  // namespace reel::graph
