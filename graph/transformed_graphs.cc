#include "reel/graph/transformed_graphs.h"

#include "reel/core/tensor_memory.h"
#include "reel/ops/comparison.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel::graph {

Places places_of(std::span<const Tensor> tangents) {
  Places places;
  for (const Tensor& tangent : tangents) places.push_back(tangent.defined());
  return places;
}

std::vector<Tensor> packed(const Places& places, std::span<const Tensor> tensors) {
  std::vector<Tensor> chosen;
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i]) chosen.push_back(tensors[i]);
  }
  return chosen;
}

std::vector<Tensor> unpacked(const Places& places, std::span<const Tensor> tensors) {
  std::vector<Tensor> spread;
  auto next = tensors.begin();
  for (const bool taken : places) spread.push_back(taken ? *next++ : Tensor());
  return spread;
}

Places output_places(const Graph& graph, const Places& given) {
  std::vector<Tensor> like;
  for (const TensorSpec& spec : specs_of(graph, graph.inputs)) like.push_back(make_placeholder(spec));
  Places found;
  const auto probe = [&](const std::vector<Tensor>& inputs) {
    found = places_of(push_through(graph, inputs, unpacked(given, packed(given, inputs)), {}).tangents);
    return std::vector<Tensor>();
  };
  trace_function(probe, like);
  return found;
}

detail::Duals push_through(const Graph& graph, const std::vector<Tensor>& inputs, const std::vector<Tensor>& tangents,
                           const Places& wanted) {
  detail::Duals results = push_forward(over_tensors(function_of(graph)), {inputs.begin(), inputs.end()}, tangents);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] && !results.tangents[i].defined()) results.tangents[i] = repeated_zero(results.values[i].spec());
  }
  return results;
}

LoopTangents::LoopTangents(const Jvp& j, size_t first, size_t count) : inputs(joined({j.tangents})) {
  const Graph& body = subgraphs_of(j.call.attrs)[0];
  const size_t first_output = body.outputs.size() - count;
  for (Places before; before != places_of(inputs);) {
    before = places_of(inputs);
    outputs = output_places(body, before);
    for (size_t i = 0; i < count; ++i) {
      if (outputs[first_output + i]) inputs[first + i] = tangents::or_zeros(j, first + i);
      outputs[first_output + i] = inputs[first + i].defined();
    }
  }
}

std::vector<bool> batched_outputs(const Graph& graph, const std::vector<bool>& batched, int64_t size) {
  std::vector<Tensor> like;
  for (TensorSpec spec : specs_of(graph, graph.inputs)) {
    if (batched[like.size()]) spec.shape = batching::with_examples(size, spec.shape);
    like.push_back(make_placeholder(TensorSpec::row_major("vmap", spec.shape, spec.dtype, spec.device)));
  }
  std::vector<bool> found;
  const auto probe = [&](std::vector<Tensor> inputs) {
    found = map_examples(function_of(graph), {std::move(inputs), batched}, size).batched;
    return std::vector<Tensor>();
  };
  trace_function(probe, like);
  return found;
}

std::vector<bool> batch_carries(const Graph& body, Examples& inputs, size_t first_carry, size_t carry_count,
                                int64_t size) {
  const size_t first_output = body.outputs.size() - carry_count;
  while (true) {
    const std::vector<bool> before = inputs.batched;
    std::vector<bool> outputs = batched_outputs(body, before, size);
    for (size_t i = 0; i < carry_count; ++i) {
      if (outputs[first_output + i]) inputs.stack(first_carry + i, size);
      outputs[first_output + i] = inputs.batched[first_carry + i];
    }
    if (inputs.batched == before) return outputs;
  }
}

std::vector<Tensor> run_batched(const FlatFunction& function, const Examples& inputs, const std::vector<bool>& wanted,
                                int64_t size) {
  Examples results = map_examples(function, inputs, size);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) results.stack(i, size);
  }
  return std::move(results.tensors);
}

Examples only_where(const Tensor& flags, Examples inputs) {
  const Tensor chosen = argmax(flatten(flags), 0, true);
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    Tensor& x = inputs.tensors[i];
    if (inputs.batched[i]) x = rows_where(flags, x, take(stop_gradient(x), chosen, 0));
  }
  return inputs;
}

Tensor rows_where(const Tensor& flags, const Tensor& a, const Tensor& b) {
  Shape column(a.shape().size(), 1);
  column[0] = flags.size();
  return where(reshape(flags, column), a, b);
}

}  // namespace reel::graph
