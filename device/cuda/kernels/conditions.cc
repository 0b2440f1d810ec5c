// Control flow inside a CUDA graph. A kernel of one thread hands a bool to the conditional node that waits for it.
// While the alarm is set, a loop's condition is false; see WriteGuard.

#include <array>

#include "reel/device/cuda/jit/function.h"
#include "reel/device/cuda/kernels.h"
#include "reel/device/cuda/runtime/capture.h"

namespace reel::cuda {
namespace {

constexpr const char* source = R"(#include "loop.cuh"
using namespace reel::cuda;
extern "C" __device__ void cudaGraphSetConditional(u64 handle, u32 value);
extern "C" __global__ void reel_set_condition(const Words<3> p) {
  cudaGraphSetConditional(p.w[0], *(const bool*)p.w[1] && !(p.w[2] && *(const u32*)p.w[2]));
}
)";

void set_condition(const Function& setter, CUgraphConditionalHandle condition, const void* flag, CUdeviceptr alarm) {
  const std::array<uint64_t, 3> words{condition, address_of(flag), alarm};
  setter.launch({}, words.data());
}

}  // namespace

// A graph's first run is not captured, so the setter is loaded before any capture needs it.

bool capture_either(Gpu& gpu, const void* flag, const Backend::Action& if_true, const Backend::Action& if_false) {
  const Function setter(gpu, "reel_set_condition", source);
  if (!capturing_stream()) return false;
  const CUgraphConditionalHandle condition = make_condition(gpu.context());
  set_condition(setter, condition, flag, 0);
  capture_conditional(gpu.context(), condition, CU_GRAPH_COND_TYPE_IF, std::array{if_true, if_false});
  return true;
}

bool capture_while(Gpu& gpu, const void* flag, const Backend::Action& body) {
  const Function setter(gpu, "reel_set_condition", source);
  if (!capturing_stream()) return false;
  const CUgraphConditionalHandle condition = make_condition(gpu.context());
  set_condition(setter, condition, flag, gpu.alarm_address());
  const Launches iteration = [&] {
    body();
    set_condition(setter, condition, flag, gpu.alarm_address());
  };
  capture_conditional(gpu.context(), condition, CU_GRAPH_COND_TYPE_WHILE, {&iteration, 1});
  return true;
}

}  // namespace reel::cuda
