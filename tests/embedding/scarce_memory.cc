#include "tests/embedding/scarce_memory.h"

#include <dlfcn.h>
#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>

namespace {

constinit thread_local int64_t remaining = INT64_MAX;
constinit std::atomic<int64_t> live = 0;

void* try_allocate(size_t bytes, size_t alignment) { return remaining-- > 0 ? memalign(alignment, bytes) : nullptr; }

void* allocate(size_t bytes, size_t alignment) {
  void* block = try_allocate(bytes, alignment);
  if (!block) throw std::bad_alloc();
  ++live;
  return block;
}

void release(void* block) {
  if (block) --live;
  std::free(block);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t bytes) { return allocate(bytes, alignof(max_align_t)); }
void* operator new(size_t bytes, std::align_val_t alignment) { return allocate(bytes, static_cast<size_t>(alignment)); }
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { release(block); }
void operator delete(void* block, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { release(block); }

extern "C" int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  // oneDNN takes its small records from here, and does not check that it got them.
  Dl_info caller{};
  const bool is_spared =
      remaining <= 0 && dladdr(__builtin_return_address(0), &caller) != 0 && std::strstr(caller.dli_fname, "libdnnl");
  *block = is_spared ? memalign(alignment, bytes) : try_allocate(bytes, alignment);
  return *block ? 0 : ENOMEM;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace reel::testing {

ScarceMemory::ScarceMemory(int64_t allowed) { remaining = allowed; }

ScarceMemory::~ScarceMemory() { remaining = INT64_MAX; }

bool ScarceMemory::has_run_out() { return remaining < 0; }

int64_t live_allocations() { return live; }

}  // namespace reel::testing
