#include "reel/device/cuda/jit/map_launch.h"

#include <algorithm>
#include <array>

#include "reel/core/fail.h"

namespace reel::cuda {
namespace {

constexpr size_t joined_words = 512;  // 4 KiB, which every driver takes as a kernel's parameter.

// A launch of more blocks than this runs for longer than it takes to start, so joining it gains little.
constexpr unsigned most_joined_blocks = 4096;

}  // namespace

MapLaunch::MapLaunch(Gpu& gpu, KernelText text, Grid grid, Arguments arguments)
    : gpu_(&gpu),
      text_(std::make_shared<const KernelText>(std::move(text))),
      function_(text_->compile(gpu, message("const Words<{}> p", arguments.size()),
                               "const u32 p_block = blockIdx.x, p_blocks = gridDim.x;\n")),
      grid_(grid),
      arguments_(std::move(arguments)) {}

void MapLaunch::operator()(const Buffers& buffers) {
  const Gpu::Scope scope(*gpu_);
  function_.launch(grid_, arguments_.fill(buffers));
}

const void* MapLaunch::kind_of(const Kernel& kernel) {
  const auto* launch = kernel.run.target<MapLaunch>();
  const bool is_small = launch && kernel.scratch_bytes == 0 && launch->grid_.blocks <= most_joined_blocks &&
                        launch->arguments_.size() < joined_words / 2;
  return is_small ? launch->function_.identity() : nullptr;
}

// The joined kernel's words hold a record for each part: the grid position where the part's blocks end, and then the
// part's own words.
Kernel MapLaunch::join(const std::vector<JoinedPart>& parts) {
  const MapLaunch& first = *parts[0].kernel.run.target<MapLaunch>();
  const size_t record = first.arguments_.size() + 1, capacity = joined_words / record;
  const Gpu::Scope scope(*first.gpu_);
  const Function function = first.text_->compile(
      *first.gpu_, message("const Words<{}> __grid_constant__ all", joined_words),
      message("const Part p = part_of(all.w, {});\nconst u32 p_block = p.block, p_blocks = p.blocks;\n", record));

  auto run = [gpu = first.gpu_, function, record, capacity, parts = parts](const Buffers& buffers) mutable {
    const Gpu::Scope running(*gpu);
    std::array<uint64_t, joined_words> words{};
    Grid grid{.blocks = 0};
    for (size_t i = 0; i < parts.size(); ++i) {
      auto& [kernel, first_input, first_output] = parts[i];
      MapLaunch& part = *kernel.run.target<MapLaunch>();
      grid = {.blocks = grid.blocks + part.grid_.blocks, .threads = std::max(grid.threads, part.grid_.threads)};
      const Buffers own{buffers.inputs + first_input, buffers.outputs + first_output, nullptr};
      words[i % capacity * record] = grid.blocks;
      std::copy_n(part.arguments_.fill(own), record - 1, &words[i % capacity * record + 1]);
      if ((i + 1) % capacity == 0 || i + 1 == parts.size())
        function.launch(std::exchange(grid, {.blocks = 0}), words.data());
    }
  };
  return {.run = std::move(run), .implementation = message("NVRTC, {} joined", parts.size())};
}

}  // namespace reel::cuda
