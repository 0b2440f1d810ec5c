#include "reel/graph/recheck.h"

#include <algorithm>
#include <cmath>

#include "reel/core/fail.h"

namespace reel::graph {
namespace {

constexpr double share_of_time = 0.005;

const void* id_of(const Tensor& tensor) { return &tensor.node(); }
const void* id_of(const Variable& variable) { return variable.id(); }

// The record follows new copies, so that the end of one of those is seen too. A loss stays on it until the next check.
template <class Handle>
bool lost_a_holder(const std::vector<Handle>& handles, std::vector<Holders>& seen) {
  for (size_t i = 0; i < handles.size(); ++i) {
    const Holders now(handles[i]);
    if (now.lost_one_since(seen[i])) return true;
    seen[i] = now;
  }
  return false;
}

template <class Handle>
std::vector<size_t> left_by_a_holder(const std::vector<Handle>& handles, const std::vector<Holders>& seen) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < handles.size(); ++i) {
    if (Holders(handles[i]).lost_one_since(seen[i])) positions.push_back(i);
  }
  return positions;
}

template <class Handle>
const Handle* first_replaced(const std::vector<Handle>& handles, const std::vector<size_t>& suspects,
                             const std::vector<Handle>& again) {
  for (const size_t i : suspects) {
    if (i >= again.size() || id_of(again[i]) != id_of(handles[i])) return &handles[i];
  }
  return nullptr;
}

}  // namespace

bool Recheck::is_due() {
  return ++calls_ >= next_call_ || lost_a_holder(closure_.captures, of_captures_) ||
         lost_a_holder(closure_.variables, of_variables_);
}

Recheck::Suspects Recheck::suspects() const {
  return {left_by_a_holder(closure_.captures, of_captures_), left_by_a_holder(closure_.variables, of_variables_)};
}

std::optional<std::string> Recheck::replaced(const Suspects& suspects, const Closure& again) const {
  if (const Tensor* tensor = first_replaced(closure_.captures, suspects.captures, again.captures)) {
    return message("a captured {} was replaced", tensor->spec());
  }
  if (const Variable* variable = first_replaced(closure_.variables, suspects.variables, again.variables)) {
    return message("a captured Variable of {} was replaced", variable->spec());
  }
  return std::nullopt;
}

void Recheck::passed(Clock::duration cost) {
  note_holders();
  const Clock::time_point now = Clock::now();
  cost_ = cost;
  between_calls_ = (now - cost - checked_at_) / static_cast<double>(std::max<int64_t>(calls_ - checked_call_, 1));
  checked_at_ = now;
  checked_call_ = calls_;
  next_call_ = 2 * calls_;
}

void Recheck::replayed(Clock::duration replay) {
  // Both overstate a call: the first runs with cold caches, and the second has the program's other work in it.
  const std::chrono::duration<double> call = std::min<std::chrono::duration<double>>(replay, between_calls_);
  const double calls_to_pay = std::ceil(cost_ / (share_of_time * call));
  if (calls_to_pay > 0 && calls_to_pay < static_cast<double>(checked_call_)) {
    next_call_ = checked_call_ + static_cast<int64_t>(calls_to_pay);
  }
}

void Recheck::note_holders() {
  of_captures_ = std::vector<Holders>(closure_.captures.begin(), closure_.captures.end());
  of_variables_ = std::vector<Holders>(closure_.variables.begin(), closure_.variables.end());
}

}  // namespace reel::graph
