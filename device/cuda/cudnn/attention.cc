// Attention and its gradients for f16 and bf16, on cuDNN's fused kernels. cuDNN does not define the result for a query
// that sees no key, so generated kernels fix up those queries.
//
// cuDNN draws its own numbers for dropout, from a seed that Reel's generator makes. Even if the forward op has run on
// cuDNN, a derivative may come from a decomposition, and the other way round. So wherever suits_cudnn holds, every path
// drops cuDNN's weights: the decompositions get them from attention_dropout.

#include <array>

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

// attention_dropout has the inputs and the attributes of the forward op.
AttentionCall call_of(const KernelRequest& request) {
  const Op& op = &request.op == &prim::attention_dropout ? prim::extended_attention : request.op;
  return {op, request.attrs, request.inputs.size()};
}

// This depends only on what a forward op and all its derivatives have in common.
bool suits_cudnn(const Gpu& gpu, const KernelRequest& request) {
  const AttentionCall call = call_of(request);
  const TensorSpec &query = request.inputs[call.query], &value = request.inputs[call.query + 2];
  const int architecture = gpu.properties().architecture;
  if (!is_half(query.dtype) || architecture < 80 || query.size() == 0 || value.size() == 0) return false;
  const int64_t widest = architecture / 10 == 9 ? 256 : 128;
  for (const int64_t features : {query.shape[3], value.shape[3]}) {
    if (features % 8 != 0 || features > widest) return false;
  }
  // The batch and the heads are axes of a grid. Each stream of dropout has a launch of its own.
  const int64_t streams = call.dropout > 0 ? request.inputs[call.states].shape[0] : 1;
  if (query.shape[0] / streams > 65535 || query.shape[1] > 65535) return false;
  // One query's scores take little memory, and decoding would compile a kernel for each new number of keys.
  if (query.shape[2] == 1 || value.shape[2] == 1) return false;
  return call.dropout < 1 && version_number() >= oldest_version;
}

// Whether to use cuDNN's fused kernel. Its heuristics accept some cases that its kernels get wrong, so those are ruled
// out here.
bool is_suitable(const Gpu& gpu, const KernelRequest& request) {
  const AttentionCall call = call_of(request);
  const Shape &query = request.inputs[call.query].shape, &value = request.inputs[call.query + 2].shape;
  // The decomposition turns these into a mask and repeated heads, and then comes here again.
  if (call.has_lengths || call.window > 0 || query[1] != value[1]) return false;
  if (call.dropout > 0 && request.inputs[call.states].shape[0] != 1) return false;
  // With a mask, the backward kernel scores the missing half of its last 128 keys as 0, which can overflow to NaN.
  if (call.is_backward && call.has_mask && value[2] % 128 == 64) return false;
  // After Hopper, the heuristics' kernel for the deterministic graph is not known to be deterministic.
  if (call.is_backward && is_deterministic() && gpu.properties().architecture >= 100) return false;
  return suits_cudnn(gpu, request);
}

// The seed is the first of the blocks of random bits that the call has reserved, so no two calls share it.
Kernel seed_from_state(Gpu& gpu, KernelRequest& request, const Temporary& seed, const Temporary& offset) {
  const size_t states = call_of(request).states;
  request.inputs[states].lay_out_row_major();
  Loop loop("attention_seed", seed.spec.shape, seed.spec.axis_order());
  loop.include("philox.cuh");
  loop.pointer("state", input(states), seed.spec);
  loop.write("seed", seed.place, seed.spec);
  loop.write("offset", offset.place, offset.spec);
  return loop.map(gpu, R"(
    const PhiloxBlock bits(state[0], state[1]);
    seed = (u64(bits.word[1]) << 32 | bits.word[0]) >> 1;
    offset = 0;)");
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
  if (!fused.run) return fused;

  std::vector<Kernel> steps;
  if (attention.seed && attention.offset) {
    steps.push_back(seed_from_state(gpu, request, *attention.seed, *attention.offset));
  }
  if (attention.bias) steps.push_back(bias_from_mask(gpu, request, *attention.bias));
  if (attention.logarithms) steps.push_back(finite_logarithms(gpu, *attention.logarithms));
  steps.push_back(fused);
  if (attention.bias && !call_of(request).is_backward) {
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

// Runs the graph of one stream's sequences for each stream. The values of the query, the key and the value do not
// matter. There is no fallback, since no other kernel would drop the same weights.
Kernel prepare_dropout(Gpu& gpu, KernelRequest& request) {
  if (!suits_cudnn(gpu, request)) return {};
  for (TensorSpec& spec : request.inputs) spec.lay_out_row_major();
  const int64_t streams = request.inputs[3].shape[0];
  KernelRequest one = request;
  for (Specs* specs : {&one.inputs, &one.outputs}) {
    for (TensorSpec& spec : *specs) spec.shape[0] /= streams;
  }
  Kernel kernel = prepare(gpu, one);
  if (!kernel.run) {
    fail("scaled_dot_product_attention: cuDNN cannot tell which weights it drops for the query {}; compute in f32",
         one.inputs[0]);
  }
  kernel.run = [streams, bytes = one.outputs[0].bytes(), run = std::move(kernel.run)](const Buffers& buffers) {
    for (int64_t i = 0; i < streams; ++i) {
      const std::array<const void*, 4> inputs{buffers.inputs[0], buffers.inputs[1], buffers.inputs[2],
                                              buffers.input<int64_t>(3) + 2 * i};
      void* const kept = buffers.output<std::byte>(0) + i * bytes;
      run({inputs.data(), &kept, buffers.scratch});
    }
  };
  return kernel;
}

}  // namespace

extern constinit const KernelTable attention_kernels = {
    {&prim::attention, prepare_attention},          {&prim::attention_backward, prepare_attention},
    {&prim::extended_attention, prepare_attention}, {&prim::extended_attention_backward, prepare_attention},
    {&prim::attention_dropout, prepare_dropout},
};

}  // namespace reel::cuda
