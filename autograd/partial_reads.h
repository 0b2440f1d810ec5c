// Finds the recorded calls that read a small part of a tensor, and the tensor that they read through any views.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "reel/autograd/patches.h"
#include "reel/autograd/recording.h"

namespace reel {

class PartialReads {
 public:
  /// A source needs a gradient of its own, so a patch never skips one.
  PartialReads(const History& history, std::function<bool(ValueId)> is_source)
      : history_(history), is_source_(std::move(is_source)) {}

  /// Whether the call is a slice or a gather of a small part of its first input.
  bool includes(const RecordedCall& call) const {
    return (call.op == &prim::slice || call.op == &prim::gather) &&
           is_small_part(history_.values[call.first_output].size(), history_.values[call.inputs[0].id].size());
  }

  /// The gradient of such a call, and the value to add it to. That value is the first input, or the tensor of which the
  /// first input is a view.
  std::pair<ValueId, Patch> patch_of(const RecordedCall& call, const Tensor& gradient);

 private:
  // Where a value's elements would lie if `base` were row-major.
  struct Location {
    ValueId base;
    View view;
  };

  Location locate(ValueId id);
  Location own_location(ValueId id) const;
  const RecordedCall* view_that_gave(ValueId id) const;
  std::optional<Location> through(const RecordedCall& call, const Location& input) const;

  const History& history_;
  std::function<bool(ValueId)> is_source_;
  std::unordered_map<ValueId, Location> locations_;
};

}  // namespace reel
