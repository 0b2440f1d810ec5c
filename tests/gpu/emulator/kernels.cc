// libcuda: loading kernels, and running them. The threads of a block are fibers, which take turns at each barrier.

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <vector>

#include "tests/gpu/emulator/state.h"
#include "tests/gpu/emulator/thread.h"

// Saves this stack's registers and its pointer, and goes on with another's. swapcontext would make a system call.
extern "C" void switch_stacks(void** save, void* next);
asm(R"(
  .text
switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");

namespace emulator {
namespace {

constexpr unsigned max_threads = 1024;

struct Fiber {
  alignas(16) std::array<void*, 4096> stack;
  void* top;
};

// The block that is running, under the driver's lock.
struct {
  Thread thread;
  const Entry* entry;
  const void* words;
  std::array<Fiber, max_threads> fibers;
  void* scheduler;
  unsigned finished;
  bool on_fibers;
} block;

void barrier() {
  if (!block.on_fibers) misuse("a thread waits at a barrier that the block's first thread passed by");
  switch_stacks(&block.fibers[block.thread.index.x].top, block.scheduler);
}

[[gnu::no_sanitize_address]] void run_fiber() {
  block.entry->run(&block.thread, block.words);
  ++block.finished;
  barrier();  // This fiber is never resumed.
}

void resume(unsigned thread, bool from_the_start) {
  Fiber& fiber = block.fibers[thread];
  if (from_the_start) {
    fiber.stack.end()[-2] = reinterpret_cast<void*>(run_fiber);  // Where `ret` goes, after six registers.
    fiber.top = static_cast<void*>(&fiber.stack.end()[-8]);
  }
  block.thread.index.x = thread;
  switch_stacks(&block.scheduler, fiber.top);
}

void run_block() {
  const unsigned threads = block.thread.block_size.x;
  block.finished = 0;
  block.on_fibers = true;
  resume(0, true);
  if (block.finished == 1) {  // The kernel has no barrier.
    block.on_fibers = false;
    while (++block.thread.index.x < threads) block.entry->run(&block.thread, block.words);
    return;
  }
  for (unsigned thread = 1; thread < threads; ++thread) resume(thread, true);
  while (block.finished == 0) {
    for (unsigned thread = 0; thread < threads; ++thread) resume(thread, false);
  }
  if (block.finished != threads) misuse("some threads of a block passed by a barrier");
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const auto lock = lock_driver();
  current_context();
  ImageHeader header;
  if (std::memcmp(image, header.magic, sizeof header.magic) != 0) return CUDA_ERROR_INVALID_IMAGE;
  std::memcpy(&header, image, sizeof header);
  static int loaded = 0;
  const auto file =
      std::filesystem::temp_directory_path() / ("module-" + std::to_string(getpid()) + "-" + std::to_string(++loaded));
  std::ofstream(file).write(static_cast<const char*>(image) + sizeof header,
                            static_cast<std::streamsize>(header.bytes));
  *module = static_cast<CUmodule>(dlopen(file.c_str(), RTLD_NOW));
  std::filesystem::remove(file);
  if (!*module) misuse(dlerror());
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = static_cast<CUfunction>(dlsym(module, "entry"));
  return dlsym(module, name) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned /*shared_bytes*/, CUstream stream,
                        void** parameters, void** /*extra*/) {
  const auto* entry = reinterpret_cast<const Entry*>(function);
  if (grid_x == 0 || grid_y == 0 || grid_y > 65535 || block_x == 0 || block_x > max_threads ||
      grid_z * block_y * block_z != 1 || entry->word_count * 8 > 32764) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto* first = static_cast<const uint64_t*>(parameters[0]);
  std::vector<uint64_t> words(first, first + entry->word_count);
  for (uint64_t& word : words) word = is_device_address(word) ? untagged(word) : word;
  enqueue(stream, [=] {
    block.entry = entry;
    block.words = words.data();
    block.thread = {.block_size = {block_x, 1, 1},
                    .grid_size = {grid_x, grid_y, 1},
                    .barrier = barrier,
                    .set_condition = set_condition};
    // From the last to the first, so that a kernel cannot rely on the obvious order.
    for (unsigned y = grid_y; y-- > 0;) {
      for (unsigned x = grid_x; x-- > 0;) {
        block.thread.block = {x, y, 0};
        run_block();
      }
    }
  });
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
