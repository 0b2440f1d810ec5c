#include "reel/graph/regions/region.h"

#include <algorithm>

#include "reel/graph/graph_ops.h"
#include "reel/graph/regions/lowering.h"

namespace reel::graph {
namespace {

const Graph& graph_of(const Attrs& attrs) { return attrs.object<Region>().graph; }

Kernel prepare(Backend& backend, KernelRequest& request) {
  if (backend.vector_bytes() == 0) return {};
  code::Builder builder(backend.vector_bytes());
  const auto arrays_for = [&](code::Buffer::Kind kind, const Specs& specs) {
    std::vector<code::Array> arrays;
    for (const TensorSpec& spec : specs) {
      arrays.push_back({{builder.add_buffer({kind, arrays.size()})}, spec.dtype, spec.strides});
    }
    return arrays;
  };
  const std::vector<code::Array> inputs = arrays_for(code::Buffer::Kind::input, request.inputs);
  Lowering lowering(builder, graph_of(request.attrs), inputs, arrays_for(code::Buffer::Kind::output, request.outputs),
                    /*is_outermost=*/true);
  if (!lowering.run()) return {};
  Kernel kernel = backend.assemble(std::move(builder).finish());
  if (!kernel.run) return {};

  for (size_t output = 0; output < request.outputs.size(); ++output) {
    request.outputs[output].strides = lowering.destination(output).strides;
    Positions& allowed = kernel.may_overwrite.emplace_back();
    // The last bit of Positions stands for many inputs, and so is left out.
    for (size_t input = 0; input < std::min<size_t>(inputs.size(), 31); ++input) {
      if (lowering.may_overwrite(output, inputs[input].first.buffer)) allowed = allowed | Positions::only(input);
    }
  }
  return kernel;
}

}  // namespace

Region::Region(Graph inside)
    : graph(std::move(inside)),
      may_fail(std::ranges::any_of(graph.nodes, [&](const Node& node) { return graph::may_fail(graph, node); })) {}

std::string Region::summary() const {
  constexpr size_t most_named = 32;
  std::string names;
  for (size_t named = 0; const Node& node : graph.nodes) {
    if (node.op->view) continue;
    if (named++ == most_named) return "[" + names + " ...]";
    (names += names.empty() ? "" : " ") += node.op->name;
  }
  return "[" + names + "]";
}

constinit const Op region_op{
    .name = "fused",
    .infer = [](const Call& call) { return specs_of(graph_of(call.attrs), graph_of(call.attrs).outputs); },
    .decompose = [](const Call& call) { return as_results(interpret(graph_of(call.attrs), inputs_of(call))); },
    .prepare = prepare,
};

}  // namespace reel::graph
