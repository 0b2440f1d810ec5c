#include "reel/autograd/totals.h"

namespace reel {

void Totals::add(ValueId id, Patch patch, const Reach& of_call) {
  if (!note(id, of_call)) return;
  Waiting& waiting = waiting_[id];
  waiting.size += patch.terms.size();
  waiting.patches.push_back(std::move(patch));
  if (waiting.size >= history_.values[id].size()) settle(id);
}

// Several patches, or many indices, may meet at one element. They are summed before a cast, whose purpose may be to
// make that sum accurate.
bool Totals::pass_patch_through(const RecordedCall& call, const Reach& of_call) {
  if (call.op != &prim::astype && call.op != &prim::reshape && call.op != &prim::contiguous) return false;
  const auto found = waiting_.find(call.first_output);
  if (found == waiting_.end() || found->second.patches.size() > 1 || gradients_[call.first_output].defined()) {
    return false;
  }
  Patch patch = found->second.patches[0];
  if (call.op == &prim::astype && patch.indices.defined() && patch.count() > few_elements) return false;
  waiting_.erase(found);
  const ValueId input = call.inputs[0].id;
  patch.terms = patch.terms.astype(history_.values[input].dtype);
  add(input, std::move(patch), of_call);
  return true;
}

Tensor Totals::finished(ValueId id, Tensor gradient) const {
  const auto found = uncertain_.find(id);
  return found == uncertain_.end() ? std::move(gradient) : found->second.attach_to(std::move(gradient));
}

Reach Totals::reach_of(ValueId id) const {
  const auto found = uncertain_.find(id);
  return found == uncertain_.end() ? Reach(gradients_[id].defined() || waiting_.contains(id)) : found->second;
}

// Merges a term's Reach into the value's, and returns whether the term has to be added.
bool Totals::note(ValueId id, const Reach& term) {
  if (!term.is_possible()) return false;
  const Reach total = reach_of(id) | term;
  uncertain_.erase(id);
  if (!total.is_certain()) uncertain_.emplace(id, total);
  return true;
}

void Totals::settle(ValueId id) {
  auto entry = waiting_.extract(id);
  if (entry.empty()) return;
  gradients_[id] = add_patches(std::move(gradients_[id]), std::move(entry.mapped().patches), history_.values[id]);
}

}  // namespace reel
