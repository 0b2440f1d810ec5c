#include "reel/core/tensor_node.h"

#include <new>

namespace reel::detail {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr int pool_capacity = 0;  // Reuse would hide faults from the sanitizer.
#else
constexpr int pool_capacity = 4096;
#endif

constexpr std::align_val_t alignment{alignof(TensorNode)};

struct FreeBlock {
  FreeBlock* next;
};

// These have no destructors, because a Tensor in static storage is destroyed after the thread's own objects are.
constinit thread_local FreeBlock* free_blocks = nullptr;
constinit thread_local int room = 0;

// Opens the pool when a thread first allocates, and closes it for good when the thread ends.
struct PoolLifetime {
  PoolLifetime() { room = pool_capacity; }
  ~PoolLifetime() {
    while (free_blocks) ::operator delete(std::exchange(free_blocks, free_blocks->next), alignment);
    room = 0;
    closed = true;
  }
  static constinit inline thread_local bool closed = false;
};

[[gnu::noinline]] void* allocate_block() {
  if (!PoolLifetime::closed) {
    thread_local const PoolLifetime lifetime;
  }
  return ::operator new(sizeof(TensorNode), alignment);
}

}  // namespace

void* TensorNode::operator new(size_t /*bytes*/) {
  if (!free_blocks) return allocate_block();
  ++room;
  return std::exchange(free_blocks, free_blocks->next);
}

void TensorNode::operator delete(void* block) noexcept {
  if (room == 0) return ::operator delete(block, alignment);
  --room;
  free_blocks = ::new (block) FreeBlock{free_blocks};
}

void TensorNode::destroy() noexcept { delete this; }

}  // namespace reel::detail
