// Uniform random numbers. The state is read and advanced on the GPU, so a CUDA graph draws anew in each launch.

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

Kernel prepare_random_uniform(Gpu& gpu, KernelRequest& request) {
  request.inputs[0].lay_out_row_major();
  const TensorSpec& values = request.outputs[1];
  const auto per_block = static_cast<int64_t>(16 / itemsize(values.dtype));
  const int64_t streams = request.inputs[0].size() / 2, count = values.shape[-1];
  const int64_t blocks = (count + per_block - 1) / per_block;

  Loop loop(request.op.name, {streams, std::max<int64_t>(blocks, 1)}, {0, 1});
  loop.include("philox.cuh");
  loop.pointer("state", input(0), {{streams, 1}, {2, 0}, DType::i64});
  loop.pointer("next_state", output(0), {{streams, 1}, {2, 0}, DType::i64});
  loop.pointer("values", output(1), {{streams, 1}, {count, 0}, values.dtype});
  loop.coordinate("block", 1);
  const std::array words{loop.number(count), loop.number(blocks)};
  return loop.map(gpu, message(R"(
    const PhiloxBlock random(state[0], u64(state[1]) + block);
    Pack<{0}, {1}> drawn;
    for (int i = 0; i < {1}; ++i) drawn.lane[i] = random.uniform<{0}>(i);
    const int count = formula::minimum<i64>({2} - block * {1}, {1});
    store(drawn, values + block * {1}, count, count == {1} && u64(values) % sizeof drawn == 0);
    if (block == 0) {{
      next_state[0] = state[0];
      next_state[1] = u64(state[1]) + {3};
    }})",
                               values.dtype, per_block, words[0], words[1]));
}

}  // namespace

extern constinit const KernelTable random_kernels = {
    {&prim::random_uniform, prepare_random_uniform},
};

}  // namespace reel::cuda
