#include "reel/autograd/partial_reads.h"

#include <algorithm>
#include <array>

#include "reel/core/tensor_memory.h"

namespace reel {

std::pair<ValueId, Patch> PartialReads::patch_of(const RecordedCall& call, const Tensor& gradient) {
  const Location input = locate(call.inputs[0].id);
  const int64_t size = history_.values[input.base].size();
  if (call.op == &prim::slice) {
    const View view = through(call, input).value_or(input).view;
    return {input.base, Patch(size, view, call.attrs.as<SliceAttrs>().axis, gradient)};
  }
  const auto attrs = call.attrs.as<GatherAttrs>();
  const int64_t extent = history_.values[call.inputs[0].id].shape[attrs.axis];
  return {input.base, Patch(size, input.view, attrs, extent, call.inputs[1].saved, gradient)};
}

// A loop can make a long chain of views, so this neither recurses nor follows a link twice.
PartialReads::Location PartialReads::locate(ValueId id) {
  std::vector<const RecordedCall*> chain;
  while (!locations_.contains(id)) {
    if (const RecordedCall* call = view_that_gave(id)) {
      id = chain.emplace_back(call)->inputs[0].id;
    } else {
      locations_.emplace(id, own_location(id));
    }
  }
  for (; !chain.empty(); chain.pop_back()) {
    const std::optional<Location> location = through(*chain.back(), locations_.at(id));
    id = chain.back()->first_output;
    locations_.emplace(id, location ? *location : own_location(id));
  }
  return locations_.at(id);
}

PartialReads::Location PartialReads::own_location(ValueId id) const {
  TensorSpec spec = history_.values[id];
  spec.lay_out_row_major();
  return {id, {std::move(spec.strides)}};
}

// Only views that repeat no element count, so a broadcast does not.
const RecordedCall* PartialReads::view_that_gave(ValueId id) const {
  const auto call = std::ranges::lower_bound(history_.calls, id, {}, &RecordedCall::first_output);
  if (is_source_(id) || call == history_.calls.end() || call->first_output != id) return nullptr;
  const std::array views{&prim::reshape, &prim::transpose, &prim::slice, &prim::contiguous};
  return std::ranges::count(views, call->op) > 0 ? &*call : nullptr;
}

// Returns nothing for a reshape that would have to copy.
std::optional<PartialReads::Location> PartialReads::through(const RecordedCall& call, const Location& input) const {
  if (!call.op->view) return input;
  TensorSpec spec = history_.values[call.inputs[0].id];
  spec.strides = input.view.strides;
  const Tensor placeholder = make_placeholder(spec);
  const std::array inputs{&placeholder};
  std::optional<View> view = call.op->view({*call.op, inputs, call.attrs}, history_.values[call.first_output].shape);
  if (!view) return std::nullopt;
  view->offset += input.view.offset;
  return Location{input.base, std::move(*view)};
}

}  // namespace reel
