// The max pooling that oneDNN does not compute: f64, inputs with NaN or -inf, and a gradient without a saved workspace.

#include <algorithm>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/max_pool_loops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {

Kernel prepare_simd_max_pool(KernelRequest& request) {
  TensorSpec& output = request.outputs[0];
  lay_out_channels_last(output);
  for (TensorSpec& input : request.inputs) lay_out_channels_last(input);

  auto run = [window = request.attrs.as<PoolAttrs>().window, images = output.shape[0], channels = output.shape[1],
              loop = max_pool_loop(request.op, output.dtype)](const Buffers& buffers) {
    constexpr int64_t band = 64;  // Channels in a task. Overlapping windows rule out splitting by pixels.
    const int64_t bands = (channels + band - 1) / band;
    const int64_t task_size = window.image.height * window.image.width * std::min(band, channels);
    parallel_for(images * bands, grain_for(task_size), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task % bands * band;
        loop(buffers, window, channels, task / bands, first, std::min(first + band, channels));
      }
    });
  };
  return {.run = run, .implementation = "Highway"};
}

extern constinit const KernelTable max_pool_kernels = {
    {&prim::max_pool2d, prepare_simd_max_pool},
    {&prim::max_pool2d_backward, prepare_simd_max_pool},
};

}  // namespace reel::cpu
