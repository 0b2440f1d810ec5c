// Attention and its gradients for f16 and bf16, on cuDNN's fused kernels. cuDNN does not define the result for a query
// that sees no key, so generated kernels fix up those queries.

#include "reel/core/fail.h"
#include "reel/core/math_settings.h"
#include "reel/device/cuda/cudnn/attention_graph.h"
#include "reel/device/cuda/cudnn/graph_kernel.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/ops/networks/attention_call.h"

namespace reel::cuda {
namespace {

using namespace cudnn;
using Temporary = AttentionGraph::Temporary;

// In older versions of cuDNN, gradients could be NaN unless the number of keys was a multiple of 128.
constexpr size_t oldest_version = 91501;

// Whether to use cuDNN. Its heuristics accept some cases that its kernels get wrong, so those are ruled out here.
bool is_suitable(const Gpu& gpu, const KernelRequest& request) {
  const bool backward = &request.op == &prim::attention_backward;
  const TensorSpec &query = request.inputs[backward], &value = request.inputs[backward + 2];
  const int architecture = gpu.properties().architecture;
  if (!is_half(query.dtype) || architecture < 80 || query.size() == 0 || value.size() == 0) return false;
  const int64_t widest = architecture / 10 == 9 ? 256 : 128;
  for (const int64_t features : {query.shape[3], value.shape[3]}) {
    if (features % 8 != 0 || features > widest) return false;
  }
  // The batch and the heads are axes of a grid.
  if (query.shape[0] > 65535 || query.shape[1] > 65535) return false;
  // One query's scores take little memory, and decoding would compile a kernel for each new number of keys.
  if (query.shape[2] == 1 || value.shape[2] == 1) return false;
  // With a mask, the backward kernel scores the missing half of its last 128 keys as 0, which can overflow to NaN.
  if (request.inputs.size() == 7 && value.shape[2] % 128 == 64) return false;
  // After Hopper, the heuristics' kernel for the deterministic graph is not known to be deterministic.
  if (backward && is_deterministic() && architecture >= 100) return false;
  return version_number() >= oldest_version;
}

Kernel bias_from_mask(Gpu& gpu, const KernelRequest& request, const Temporary& bias) {
  const TensorSpec& mask = request.inputs.back();
  Loop loop("attention_bias", bias.spec.shape, bias.spec.axis_order());
  loop.read("mask", input(request.inputs.size() - 1), mask);
  loop.write("bias", bias.place, bias.spec);
  return loop.map(gpu, mask.dtype == DType::boolean ? "bias = mask ? 0.0f : lowest<f32>();" : "bias = mask;");
}

// Replaces a log-sum-exp of -inf by 0. Any finite number gives a query that sees no key weights of 0, where -inf would
// give NaN.
Kernel finite_logarithms(Gpu& gpu, const Temporary& logarithms) {
  Loop loop("attention_logarithms", logarithms.spec.shape, logarithms.spec.axis_order());
  loop.read("saved", input(5), logarithms.spec);
  loop.write("finite", logarithms.place, logarithms.spec);
  return loop.map(gpu, "finite = saved == lowest<f32>() ? 0.0f : saved;");
}

// Finds the first key that each row of the bias lets through. Then overwrites the results of each query that has no
// such key, or whose first key is hidden by the causal mask.
std::vector<Kernel> blind_queries(Gpu& gpu, const KernelRequest& request, const Temporary& bias, size_t scratch_bytes) {
  const TensorSpec firsts = TensorSpec::row_major("attention", first_along(bias.spec, only_axis(3)).shape, DType::i64);
  const Place place = scratch(reserve_scratch(scratch_bytes, firsts.bytes()));
  Loop search("attention_first_keys", bias.spec.shape, bias.spec.axis_order());
  search.read("bias", bias.place, bias.spec);
  search.coordinate("key", 3);
  search.write("first_key", place, firsts);
  std::vector<Kernel> kernels{search.reduce(gpu,
                                            {.axes = only_axis(3),
                                             .totals = {{"earliest", "Extreme<i64, false>"}},
                                             .step = "if (bias != lowest<f32>()) earliest.add(key);",
                                             .finish = "first_key = earliest.value;"},
                                            scratch_bytes)};

  const char* blind = request.attrs.as<AttentionAttrs>().causal ? "first_key > query" : "first_key == highest<i64>()";
  for (size_t i = 0; i < 2; ++i) {
    const TensorSpec result = with_reduced_axes(request.outputs[i], bias.spec.shape, only_axis(3));
    Loop loop("attention_blind_queries", result.shape, result.axis_order());
    loop.read("first_key", place, firsts);
    loop.coordinate("query", 2);
    loop.read("computed", output(i), result);
    loop.write("y", output(i), result);
    kernels.push_back(loop.map(gpu, message("y = {} ? {} : computed;", blind, i == 0 ? "0.0f" : "lowest<f32>()")));
  }
  return kernels;
}

Kernel prepare(Gpu& gpu, KernelRequest& request) {
  const AttentionGraph attention(request, is_deterministic());
  Kernel fused = graph_kernel(gpu, attention.graph, Choice::by_heuristics);
  if (!fused.run || !attention.bias) return fused;

  std::vector<Kernel> steps{bias_from_mask(gpu, request, *attention.bias)};
  if (attention.logarithms) steps.push_back(finite_logarithms(gpu, *attention.logarithms));
  steps.push_back(fused);
  if (&request.op == &prim::attention) {
    for (Kernel& step : blind_queries(gpu, request, *attention.bias, attention.graph.scratch_bytes())) {
      steps.push_back(std::move(step));
    }
  }
  steps.back().implementation = fused.implementation;
  return one_after_another(std::move(steps));
}

Kernel prepare_attention(Gpu& gpu, KernelRequest& request) {
  return is_suitable(gpu, request) ? unless_refused(gpu, request, prepare) : Kernel{};
}

}  // namespace

extern constinit const KernelTable attention_kernels = {
    {&prim::attention, prepare_attention},
    {&prim::attention_backward, prepare_attention},
};

}  // namespace reel::cuda
