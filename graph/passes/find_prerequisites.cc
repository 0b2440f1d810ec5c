#include <algorithm>
#include <map>

#include "reel/graph/schedule.h"

namespace reel::graph {
namespace {

struct Range {
  size_t begin, end;
};

// Which steps last touched each part of a line of addresses. Each access notes the steps that it has to wait for.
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
    std::vector<size_t> readers;  // Since it was written.
  };

  // If a write left some of a part that many steps have read, each later write there would wait for them all again. So
  // it counts as covering that part, and they wait for it.
  Range without_crowded_rest(Range range) const {
    constexpr size_t crowd = 16;
    const auto first = std::prev(parts_.upper_bound(range.begin)), after = parts_.lower_bound(range.end);
    return {first->second.readers.size() > crowd ? first->first : range.begin,
            std::prev(after)->second.readers.size() > crowd ? after->first : range.end};
  }

  // The part that starts at `address`.
  std::map<size_t, Part>::iterator split(size_t address) {
    return parts_.try_emplace(address, std::prev(parts_.upper_bound(address))->second).first;
  }

  std::map<size_t, Part> parts_{{0, {}}};  // Each lasts until the next, and nothing has touched the last.
};

// After the arena, each input and output has one address, which they share if one lies over the other.
Range range_of(const Schedule& schedule, const Overlay& overlay, size_t buffer) {
  const auto& [kind, position, bytes] = schedule.buffers[buffer];
  if (kind == Buffer::Kind::constant) return {};
  if (kind == Buffer::Kind::temporary) return {position, position + bytes};
  const std::optional<size_t> input = kind == Buffer::Kind::input ? position : overlay.input_under(position);
  const size_t address = schedule.arena_bytes + (input ? 2 * *input : 2 * position + 1);
  return {address, address + 1};
}

}  // namespace

Prerequisites find_prerequisites(const Schedule& schedule, const Overlay& overlay) {
  Prerequisites prerequisites(schedule.steps.size());
  Accesses accesses;
  std::optional<size_t> barrier;  // The last step that runs alone.
  for (size_t i = 0; i < schedule.steps.size(); ++i) {
    const Step& step = schedule.steps[i];
    std::vector<size_t>& awaited = prerequisites[i];
    if (step.runs_alone) {
      for (size_t earlier = barrier.value_or(0); earlier < i; ++earlier) awaited.push_back(earlier);
      barrier = i;
      accesses = {};
      continue;
    }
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

}  // namespace reel::graph
