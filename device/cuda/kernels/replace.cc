// The copy of a block of bytes that does not happen while the alarm is set.

#include <algorithm>
#include <array>
#include <optional>

#include "reel/device/cuda/jit/function.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"

namespace reel::cuda {
namespace {

constexpr const char* source = R"(#include "loop.cuh"
using namespace reel::cuda;
template <class Unit>
__device__ void copy_units(u64 from, u64 to, u64 bytes) {
  const u64 first = u64(blockIdx.x) * blockDim.x + threadIdx.x, threads = u64(gridDim.x) * blockDim.x;
  const u64 units = bytes / sizeof(Unit);
  for (u64 i = first; i < units; i += threads) ((Unit*)to)[i] = ((const Unit*)from)[i];
  if (const u64 i = units * sizeof(Unit) + first; i < bytes) ((u8*)to)[i] = ((const u8*)from)[i];
}
extern "C" __global__ void reel_replace(const Words<5> p) {
  const u64 from = *(const u32*)p.w[0] ? p.w[1] : p.w[2], to = p.w[3], bytes = p.w[4];
  if (from == to) return;
  if ((from | to) % 16 == 0) return copy_units<Pack<u32, 4>>(from, to, bytes);
  if ((from | to) % 4 == 0) return copy_units<u32>(from, to, bytes);
  copy_units<u8>(from, to, bytes);
}
)";

// Every assignment to a Variable comes here, so each thread keeps the function of the GPU that it used last.
const Function& function_for(Gpu& gpu) {
  constinit thread_local const Gpu* last_gpu = nullptr;
  constinit thread_local std::optional<Function> function;
  if (last_gpu != &gpu) function = Function(gpu, "reel_replace", source);
  last_gpu = &gpu;
  return *function;  // NOLINT(bugprone-unchecked-optional-access): it is set together with last_gpu.
}

}  // namespace

void prepare_to_replace(Gpu& gpu) { function_for(gpu); }

void replace_unless_failed(Gpu& gpu, const void* old, const void* changed, void* destination, size_t bytes) {
  if (bytes == 0) return;
  const std::array<uint64_t, 5> words{gpu.alarm_address(), address_of(old), address_of(changed),
                                      address_of(destination), bytes};
  const int64_t blocks = divide_up(static_cast<int64_t>(bytes), int64_t{16} * KernelText::block_size);
  function_for(gpu).launch(
      {.blocks = static_cast<unsigned>(std::min<int64_t>(blocks, 1 << 20)), .threads = KernelText::block_size},
      words.data());
}

}  // namespace reel::cuda
