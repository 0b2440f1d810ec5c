// Totals: the gradient that each value of a History has accumulated so far in a backward pass.
#pragma once

#include <unordered_map>
#include <vector>

#include "reel/autograd/patches.h"
#include "reel/autograd/reach.h"
#include "reel/autograd/recording.h"
#include "reel/ops/arithmetic.h"

namespace reel {

class Totals {
 public:
  explicit Totals(const History& history) : history_(history), gradients_(history.values.size()) {}

  /// `of_call` is the Reach of the call whose rule gave the gradient.
  void add(ValueId id, Tensor gradient, const Reach& of_call) {
    const bool is_plain = uncertain_.empty() && of_call.is_certain() && Reach::of(gradient).is_certain();
    if (!is_plain && !note(id, of_call & Reach::of(gradient))) return;
    Tensor& total = gradients_[id];
    total = total.defined() ? std::move(total) + std::move(gradient) : std::move(gradient);
  }

  /// The patch waits until the total is needed, or until the value's patches are as large as the value.
  void add(ValueId id, Patch patch, const Reach& of_call);

  /// If the call keeps its elements in order, as a cast does, and its whole gradient is one patch, moves that patch to
  /// the call's input. Returns whether it did.
  bool pass_patch_through(const RecordedCall& call, const Reach& of_call);

  /// The Reach of a call's outputs. At least one output must have a gradient.
  Reach reach_of(const RecordedCall& call) const {
    Reach reach(uncertain_.empty());
    for (size_t i = 0; i < call.outputs.size() && !reach.is_certain(); ++i) {
      reach = reach | reach_of(call.first_output + static_cast<ValueId>(i));
    }
    return reach;
  }

  bool has_patches() const { return !waiting_.empty(); }

  /// The value's total, which is undefined if nothing has been added to it.
  Tensor& operator[](ValueId id) {
    if (has_patches()) settle(id);
    return gradients_[id];
  }

  /// Attaches the source's Reach to its gradient, for the caller.
  Tensor finished(ValueId id, Tensor gradient) const;

 private:
  struct Waiting {
    std::vector<Patch> patches;
    int64_t size = 0;
  };

  Reach reach_of(ValueId id) const;
  bool note(ValueId id, const Reach& term);
  void settle(ValueId id);

  const History& history_;
  std::vector<Tensor> gradients_;
  std::unordered_map<ValueId, Waiting> waiting_;
  std::unordered_map<ValueId, Reach> uncertain_;  // Values that are reached only if a graph takes some branch.
};

}  // namespace reel
