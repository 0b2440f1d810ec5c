#include "reel/autograd/recording.h"

#include <algorithm>
#include <bit>

#include "reel/autograd/lists.h"
#include "reel/core/dispatch.h"
#include "reel/core/inspection.h"
#include "reel/core/lineage.h"

namespace reel {
namespace {

Positions inputs_to_save(const Op& op, Positions differentiated) {
  if (op.differentiates_by_decomposition()) return Positions::all();
  const bool only_others = op.keep.multilinear && std::has_single_bit(differentiated.bits);
  return only_others ? op.keep.inputs.without(differentiated) : op.keep.inputs;
}

}  // namespace

Tensors Recording::intercept(const Call& call) {
  if (pauses_ > 0) return pass_on(call);
  InlineVector<ValueId, 4> ids;
  Positions differentiated;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    ids.push_back(call.op.has_derivative(i) ? find(call[i]) : no_value);
    if (ids.back() != no_value) differentiated = differentiated | Positions::only(i);
  }
  if (differentiated.empty()) return pass_on(call);
  if (const auto* ops = object_as<RunsForTape>(call.attrs)) return record_many(*ops, call, ids);

  const Positions saved = inputs_to_save(call.op, differentiated);
  Tensors outputs = dispatch(Call{call.op, call.inputs, call.attrs, call.donated.without(saved)});
  record(call, ids, saved, outputs);
  return outputs;
}

Tensors Recording::pass_on(const Call& call) const {
  Tensors outputs = dispatch(call);
  for (const Tensor& output : outputs) set_mark(output, no_value);
  return outputs;
}

void Recording::record(const Call& call, const InlineVector<ValueId, 4>& ids, Positions saved, const Tensors& outputs) {
  const Keep& keep = call.op.keep;
  // The call is built in place, since moving one is slow. It is removed again unless it is complete and has a gradient,
  // so an exception leaves at most unused values behind.
  RecordedCall& recorded = history_.calls.emplace_back(call, std::ssize(history_.values));
  struct Withdrawal {
    ~Withdrawal() {
      if (calls) calls->pop_back();
    }
    std::deque<RecordedCall>* calls;
  } withdrawal{&history_.calls};

  bool differentiable = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool auxiliary = i + call.op.auxiliary_outputs >= outputs.size();
    const ValueId id = add_value(outputs[i].spec());
    const bool has_gradient = !auxiliary && is_floating(outputs[i].dtype());
    set_mark(outputs[i], has_gradient ? id : no_value);
    differentiable = differentiable || has_gradient;
    recorded.outputs.push_back((auxiliary ? keep.auxiliary_outputs : keep.outputs) ? outputs[i] : Tensor());
  }
  if (!differentiable) return;
  for (size_t i = 0; i < ids.size(); ++i) {
    const ValueId id = ids[i] == no_value && keep.specs ? add_value(call[i].spec()) : ids[i];
    recorded.inputs.push_back({id, saved.has(i) ? call[i] : Tensor()});
  }
  recorded.origin = inspection::current_origin();
  withdrawal.calls = nullptr;
}

[[gnu::noinline]] Tensors Recording::record_many(const RunsForTape& ops, const Call& call,
                                                 const InlineVector<ValueId, 4>& ids) {
  std::vector<bool> tracked(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) tracked[i] = ids[i] != no_value;
  auto [many, outputs] = ops.run_for_tape(call, tracked);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!many->tracked_outputs[i]) set_mark(outputs[i], no_value);  // A tensor's first mark is the one that counts.
  }
  if (std::ranges::count(many->tracked_outputs, true) > 0) {
    record(Call{call.op, call.inputs, Attrs({}, many)}, ids, Positions::all(), outputs);
    for (const size_t i : many->reused_results) history_.calls.back().inputs.push_back({find(outputs[i]), Tensor()});
  }
  outputs.resize(many->result_count);
  return std::move(outputs);
}

Tensor Recording::read(const Variable& variable) {
  Tensor value = variable.value();
  set_lineage(value, 0);
  set_mark(value, pauses_ > 0 ? no_value : find(variable));
  return value;
}

ValueId Recording::watch(const Tensor& tensor) {
  if (const ValueId id = find(tensor); id != no_value) return id;
  return tensors_.try_emplace(&tensor.node(), tensor, add_value(tensor.spec())).first->second.second;
}

ValueId Recording::watch(const Variable& variable) {
  if (const auto found = variables_.find(variable.id()); found != variables_.end()) return found->second.second;
  return variables_.try_emplace(variable.id(), variable, add_value(variable.spec())).first->second.second;
}

ValueId Recording::find(const Tensor& tensor) const {
  if (const ValueId id = find_mark(tensor).value_or(no_value); id != no_value) return id;
  if (tensors_.empty()) return no_value;
  const auto found = tensors_.find(&tensor.node());
  return found == tensors_.end() ? no_value : found->second.second;
}

ValueId Recording::find(const Variable& variable) {
  return (watch_variables_ && variable.trainable()) || variables_.contains(variable.id()) ? watch(variable) : no_value;
}

bool Recording::has_seen(const Tensor& tensor) const {
  return find_mark(tensor) || find(tensor) != no_value ||
         std::find(constants_.rbegin(), constants_.rend(), &tensor.node()) != constants_.rend();
}

History Recording::finish() {
  detach();
  tensors_.clear();
  variables_.clear();
  return std::move(history_);
}

ValueId Recording::add_value(const TensorSpec& spec) {
  history_.values.push_back(spec);
  return std::ssize(history_.values) - 1;
}

}  // namespace reel
