#include "reel/autograd/vmap.h"

#include <algorithm>
#include <unordered_map>

#include "reel/autograd/batching.h"
#include "reel/autograd/companions.h"
#include "reel/autograd/lists.h"
#include "reel/core/autocast.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/plan.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/manipulation.h"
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

// The interceptor behind vmap. The function sees a batched tensor as a placeholder in the shape of one example. The
// placeholder's companion is the whole batch.
class Mapper final : public Interceptor {
 public:
  Mapper(int64_t size, Randomness randomness) : size_(size), randomness_(randomness) {}

  // Returns the source as the mapped function should see it.
  detail::Source seed(const detail::Source& source, const Tensor& batch) {
    if (!batch.defined()) return source;
    if (std::holds_alternative<Tensor>(source)) return one_example(batch);
    attach();  // The mapper then sees the construction, and gives the Variable no memory.
    Variable local(one_example(batch), {.trainable = std::get<Variable>(source).trainable()});
    detach();
    created_.erase(local.id());  // A trace's cache may keep this Variable, which is no escape.
    mapped_.push_back(local);
    locals_[local.id()] = {batch, false};  // Gradients flow on to the Variable that is mapped.
    return local;
  }

  bool passes_ops_on() const override { return false; }

  Tensors intercept(const Call& call) override {
    const auto is_batched = [&](const Tensor* input) { return batches.find(*input).defined(); };
    if (std::ranges::none_of(call.inputs, is_batched)) return dispatch(call);

    require_one_device(call);
    const Specs outputs = call.op.infer(call);  // Errors then name the shapes of one example.
    Tensors inputs;
    for (const Tensor* input : call.inputs) inputs.push_back(whole(*input));
    const Autocast exact(std::nullopt);
    Tensors results = run_batch({call, outputs, inputs, size_});
    for (size_t i = 0; i < results.size(); ++i) results[i] = as_seen(results[i], outputs[i].ndim());
    return results;
  }

  // A Variable that the function constructs becomes a local once its value differs between the examples. The mapper
  // then holds its value.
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
          "values instead. A batch norm makes such an assignment while it trains",
          variable.spec());
    }
    if (!local) return variable.assign(value);
    local->value = stop_gradient(whole(value));
  }

  // After the enclosing tapes and traces have dropped a Variable, any other handle to it must be the user's.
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
  std::unordered_map<const void*, Variable> created_;  // This and `mapped_` hold handles, so that no id is reused.
  std::vector<Variable> mapped_;
  std::unordered_map<const void*, Local> locals_;
};

using MappedAxes = std::vector<std::optional<int64_t>>;

MappedAxes one_for_each(const MappedAxes& axes, std::string_view option, size_t count, std::string_view things) {
  if (axes.size() == 1) return MappedAxes(count, axes[0]);
  if (axes.size() != count) fail("vmap: {} has {} entries, but there are {} {}", option, axes.size(), count, things);
  return axes;
}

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

std::vector<Tensor> detail::flat_vmap(const SourceFunction& function, const Sources& sources,
                                      const std::vector<size_t>& leaf_counts, const VmapOptions& options) {
  const MappedAxes in_axes = one_for_each(options.in_axes, "in_axes", leaf_counts.size(), "arguments");
  std::optional<int64_t> size = options.size;
  if (size && *size < 0) fail("vmap: the size is {}, but must be at least 0", *size);
  std::vector<Tensor> batches;
  for (size_t argument = 0; argument < in_axes.size(); ++argument) {
    for (size_t leaf = 0; leaf < leaf_counts[argument]; ++leaf) {
      const Source& source = sources[batches.size()];
      Tensor& batch = batches.emplace_back();
      if (!in_axes[argument]) continue;
      const TensorSpec& spec = spec_of(source);
      const int64_t axis = resolve_axis("vmap", *in_axes[argument], spec);
      if (spec.shape[axis] != size.value_or(spec.shape[axis])) {
        fail(
            "vmap: argument {} has {}, with {} examples on axis {}, but there are {}; if all examples share the "
            "argument, give it std::nullopt in in_axes",
            argument, spec, spec.shape[axis], axis, *size);
      }
      size = spec.shape[axis];
      batch = moveaxis(std::visit([](const Tensor& value) { return value; }, source), axis, 0);
    }
  }
  if (!size) fail("vmap: no tensor is mapped, so the option `size` must be given");

  Examples results = map_examples(function, sources, batches, *size, options.randomness);
  const MappedAxes out_axes = one_for_each(options.out_axes, "out_axes", results.tensors.size(), "results");
  for (size_t i = 0; i < out_axes.size(); ++i) {
    if (!out_axes[i] && results.batched[i]) {
      fail("vmap: result {} differs between the examples, so its entry of out_axes must be an axis", i);
    }
    if (!out_axes[i]) continue;
    results.stack(i, *size);
    Tensor& result = results.tensors[i];
    result = moveaxis(result, 0, resolve_axis("vmap", *out_axes[i], result.spec()));
  }
  return std::move(results.tensors);
}

}  // namespace reel
