// The function sees a batched tensor as a placeholder in the shape of one example, whose companion is the whole batch.

#include "reel/autograd/batching.h"

#include <algorithm>
#include <unordered_map>

#include "reel/autograd/companions.h"
#include "reel/autograd/lists.h"
#include "reel/core/autocast.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/plan.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/random.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Tensors batch_elementwise(const Batch& b) {
  Tensors inputs;
  for (size_t i = 0; i < b.inputs.size(); ++i) inputs.push_back(batching::aligned(b, i, b.outputs[0].ndim()));
  return dispatch_all(b.call.op, inputs, b.call.attrs);
}

Tensors batch_decomposition(const Batch& b) {
  return as_results(map_examples(decomposition_of(b.call), examples_of(b), b.size).tensors);
}

Tensors one_by_one(const Batch& b) {
  std::vector<std::vector<Tensor>> rows(b.outputs.size());
  for (int64_t example = 0; example < b.size; ++example) {
    Tensors inputs;
    for (size_t i = 0; i < b.inputs.size(); ++i) inputs.push_back(b.has(i) ? b[i][example] : b[i]);
    Tensors outputs = dispatch_all(b.call.op, inputs, b.call.attrs);
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(std::move(outputs[i]));
  }
  Tensors results;
  for (size_t i = 0; i < rows.size(); ++i) results.push_back(b.size > 0 ? stack(rows[i]) : repeated_zero(b.outputs[i]));
  return results;
}

Tensors run_batch(const Batch& b) {
  const Op& op = b.call.op;
  if (Tensors results = op.batch ? op.batch(b) : Tensors(); !results.empty()) return results;
  return may_decompose(op) ? batch_decomposition(b) : op.elementwise ? batch_elementwise(b) : one_by_one(b);
}

bool is_random_state(const Variable& variable) {
  return variable.dtype() == DType::i64 && variable.id() == random::state(variable.device()).id();
}

class Mapper final : public Interceptor {
 public:
  Mapper(int64_t size, Randomness randomness) : size_(size), randomness_(randomness) {}

  // Gives the source as the function is to see it.
  detail::Source seed(const detail::Source& source, const Tensor& batch) {
    if (!batch.defined()) return source;
    if (std::holds_alternative<Tensor>(source)) return one_example(batch);
    attach();  // It sees the construction, and so gives the Variable no memory.
    Variable local(one_example(batch), {.trainable = std::get<Variable>(source).trainable()});
    detach();
    created_.erase(local.id());  // A trace's cache may keep it.
    mapped_.push_back(local);
    locals_[local.id()] = {batch, false};  // Gradients flow on to the Variable that is mapped.
    return local;
  }

  bool passes_ops_on() const override { return false; }

  Tensors intercept(const Call& call) override {
    const auto is_batched = [&](const Tensor* input) { return batches.find(*input).defined(); };
    if (std::ranges::none_of(call.inputs, is_batched)) return dispatch(call);

    require_one_device(call);
    const Specs outputs = call.op.infer(call);  // So that an error names the shapes that the user sees.
    Tensors inputs;
    for (const Tensor* input : call.inputs) inputs.push_back(whole(*input));
    const Autocast exact(std::nullopt);
    Tensors results = run_batch({call, outputs, inputs, size_});
    for (size_t i = 0; i < results.size(); ++i) results[i] = as_seen(results[i], outputs[i].ndim());
    return results;
  }

  // One of the function's own Variables becomes a local, which lives here, once it differs between the examples.
  void create(const Variable& variable, const Tensor& initial) override {
    created_.insert({variable.id(), variable});
    if (!batches.find(initial).defined()) return announce(variable, initial);
    locals_[variable.id()].value = stop_gradient(whole(initial));
  }

  Tensor read(const Variable& variable) override {
    const Local* local = local_of(variable);
    return local ? as_seen(local->value, variable.ndim()) : variable.value();
  }

  void write(const Variable& variable, const Tensor& value) override {
    Local* local = local_of(variable);
    if (!local && batches.find(value).defined() && created_.contains(variable.id())) local = &locals_[variable.id()];
    if (local ? !local->writable : batches.find(value).defined()) {
      if (is_random_state(variable)) {
        fail("vmap: the examples draw different numbers of random values, so `randomness` cannot be `same`");
      }
      fail(
          "vmap: cannot assign a value for each example to a Variable of {} from outside the function; return the "
          "values instead. A batch norm does so while it trains",
          variable.spec());
    }
    if (!local) return variable.assign(value);
    local->value = stop_gradient(whole(value));
  }

  // Once the enclosing tapes and traces have let go of a Variable, any other handle to it is the user's.
  void require_no_escape() const {
    for (const auto& [id, variable] : created_) {
      if (!locals_.contains(id)) continue;
      announce_end(variable);
      if (!variable.is_last_handle()) {
        fail("vmap: a Variable of {} has a value for each example, and so cannot outlive the function",
             variable.spec());
      }
    }
  }

  Tensor whole(const Tensor& tensor) const {
    const Tensor batch = batches.find(tensor);
    return batch.defined() ? batch : tensor;
  }

  Companions batches;

 private:
  struct Local {
    Tensor value;
    bool writable = true;
  };

  void forget(const Variable& variable) override {
    locals_.erase(variable.id());
    created_.erase(variable.id());
  }

  Tensor one_example(const Tensor& batch) {
    const Shape shape(batch.shape().begin() + 1, batch.shape().end());
    Tensor example = make_placeholder(TensorSpec::row_major("vmap", shape, batch.dtype(), batch.device()));
    batches.attach(example, batch);
    return example;
  }

  Tensor as_seen(const Tensor& result, int64_t ndim) {
    return result.ndim() > ndim ? one_example(result) : alias(result);
  }

  // The generator's state becomes a local too. Draws are then plain functions of it, which control flow can mask and a
  // checkpoint can replay.
  Local* local_of(const Variable& variable) {
    if (const auto found = locals_.find(variable.id()); found != locals_.end()) return &found->second;
    if (randomness_ == Randomness::same || !is_random_state(variable)) return nullptr;
    if (randomness_ == Randomness::error) {
      fail("vmap: the function draws random numbers; set the option `randomness` to `different` or `same`");
    }
    const Tensor seeds = (random::uniform({size_}, DType::f64, variable.device()) * 0x1p53).astype(DType::i64);
    return &(locals_[variable.id()] = {stack({seeds, zeros_like(seeds)}, 1)});
  }

  int64_t size_;
  Randomness randomness_;
  std::unordered_map<const void*, Variable> created_;  // These two are held so that their ids stay their own.
  std::vector<Variable> mapped_;
  std::unordered_map<const void*, Local> locals_;
};

}  // namespace

void Examples::stack(size_t i, int64_t size) {
  if (!batched[i]) tensors[i] = broadcast_to(tensors[i], batching::with_examples(size, tensors[i].shape()));
  batched[i] = true;
}

Examples map_examples(const detail::SourceFunction& function, detail::Sources sources,
                      const std::vector<Tensor>& batches, int64_t size, Randomness randomness) {
  Mapper mapper(size, randomness);
  for (size_t i = 0; i < sources.size(); ++i) sources[i] = mapper.seed(sources[i], batches[i]);
  mapper.attach();
  Examples results;
  for (const Tensor& result : function(sources)) {
    results.tensors.push_back(mapper.whole(result));
    results.batched.push_back(mapper.batches.find(result).defined());
  }
  mapper.detach();
  sources.clear();
  mapper.require_no_escape();
  return results;
}

Examples map_examples(const FlatFunction& function, const Examples& inputs, int64_t size) {
  std::vector<Tensor> batches(inputs.tensors.size());
  for (size_t i = 0; i < batches.size(); ++i) {
    if (inputs.batched[i]) batches[i] = inputs.tensors[i];
  }
  return map_examples(over_tensors(function), {inputs.tensors.begin(), inputs.tensors.end()}, batches, size,
                      Randomness::same);
}

Examples examples_of(const Batch& b, size_t first) {
  Examples inputs;
  for (size_t i = first; i < b.inputs.size(); ++i) {
    inputs.tensors.push_back(b[i]);
    inputs.batched.push_back(b.has(i));
  }
  return inputs;
}

}  // namespace reel
