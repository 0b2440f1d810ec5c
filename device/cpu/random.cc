// Uniform random numbers. Each element depends only on the state and on its position.

#include <algorithm>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/philox.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

Kernel prepare_random_uniform(KernelRequest& request) {
  request.inputs[0].lay_out_row_major();
  const TensorSpec& values = request.outputs[1];
  auto run = [streams = request.inputs[0].size() / 2, count = values.shape[-1], item_bytes = itemsize(values.dtype),
              loop = uniform_loop(values.dtype)](const Buffers& buffers) {
    const auto per_block = static_cast<int64_t>(16 / item_bytes);
    const int64_t blocks = (count + per_block - 1) / per_block;
    const auto* states = buffers.input<uint64_t>(0);  // A key and a first block for each stream.
    parallel_for(streams * blocks, grain_for(16), [&](int64_t begin, int64_t end) {
      while (begin < end) {
        const int64_t stream = begin / blocks, first = begin % blocks, last = std::min(blocks, first + end - begin);
        loop(states[2 * stream], states[2 * stream + 1] + first,
             advance(buffers.outputs[1], stream * count + first * per_block, item_bytes),
             std::min(last * per_block, count) - first * per_block);
        begin += last - first;
      }
    });
    for (int64_t i = 0; i < 2 * streams; ++i) buffers.output<uint64_t>(0)[i] = states[i] + (i % 2 == 1 ? blocks : 0);
  };
  return {.run = run, .implementation = "Highway"};
}

}  // namespace

extern constinit const KernelTable random_kernels = {
    {&prim::random_uniform, prepare_random_uniform},
};

}  // namespace reel::cpu
