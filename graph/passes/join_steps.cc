// This is what gives an optimizer, the library's or a user's own, a few launches and not one for each parameter.

#include <algorithm>
#include <unordered_map>

#include "reel/graph/schedule.h"

namespace reel::graph {
namespace {

Step joined(std::vector<Step> steps, Backend& backend) {
  if (steps.size() == 1) return std::move(steps[0]);
  Step all;
  std::vector<JoinedPart> parts;
  for (Step& step : steps) {
    parts.push_back({std::move(step.kernel), all.inputs.size(), all.outputs.size()});
    for (const Place& input : step.inputs) all.inputs.push_back(input);
    for (const Step::Output& output : step.outputs) all.outputs.push_back(output);
  }
  all.kernel = backend.join(parts);
  return all;
}

}  // namespace

void join_steps(Schedule& schedule, const Overlay& overlay, Backend& backend) {
  const Prerequisites prerequisites = find_prerequisites(schedule, overlay);
  std::vector<std::vector<Step>> groups;
  std::vector<size_t> group_of;
  std::unordered_map<const void*, size_t> last_of_kind;
  for (Step& step : std::exchange(schedule.steps, {})) {
    size_t earliest = 0;
    for (const size_t awaited : prerequisites[group_of.size()]) earliest = std::max(earliest, group_of[awaited] + 1);
    size_t group = groups.size();
    if (const void* kind = step.runs_alone ? nullptr : backend.kind_of(step.kernel)) {
      size_t& last = last_of_kind.try_emplace(kind, group).first->second;
      group = last = last >= earliest ? last : group;
    }
    if (group == groups.size()) groups.emplace_back();
    groups[group_of.emplace_back(group)].push_back(std::move(step));
  }
  for (std::vector<Step>& group : groups) schedule.steps.push_back(joined(std::move(group), backend));
}

}  // namespace reel::graph
