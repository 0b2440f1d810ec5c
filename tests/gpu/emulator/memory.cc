// libcuda: memory and copies.

#include <cstdlib>
#include <cstring>
#include <map>

#include "tests/gpu/emulator/state.h"

namespace emulator {
namespace {

constexpr uint64_t tag = uint64_t{0xd0} << 48;  // No address that has it is valid on the host.

// The size of each block, by its address.
std::map<uint64_t, size_t>& blocks() {
  static auto* const instance = new std::map<uint64_t, size_t>;
  return *instance;
}

uint64_t add_block(size_t bytes, uint64_t mark) {
  void* memory = nullptr;
  if (posix_memalign(&memory, 256, bytes) != 0) misuse("the host is out of memory");
  std::memset(memory, 0xff, std::min<size_t>(bytes, 16 << 20));  // NaN, or -1.
  return blocks().emplace(reinterpret_cast<uint64_t>(memory) | mark, bytes).first->first;
}

void* checked(uint64_t address, size_t bytes, const char* complaint) {
  const auto lock = lock_driver();
  const auto next = blocks().upper_bound(address);
  if (next == blocks().begin() || address + bytes > std::prev(next)->first + std::prev(next)->second) misuse(complaint);
  return reinterpret_cast<void*>(untagged(address));  // NOLINT(performance-no-int-to-ptr)
}

void* pinned(const void* address, size_t bytes) {
  return checked(reinterpret_cast<uint64_t>(address), bytes, "an asynchronous copy uses memory that is not pinned");
}

CUresult copy(void* destination, const void* source, size_t bytes, CUstream stream) {
  enqueue(stream, [=] { std::memcpy(destination, source, bytes); });
  return CUDA_SUCCESS;
}

}  // namespace

bool is_device_address(uint64_t word) { return word >> 48 == tag >> 48; }

uint64_t untagged(uint64_t address) { return address & ~tag; }

void* host_address(uint64_t address, size_t bytes) {
  if (!is_device_address(address)) misuse("an address of the host is used as one on a device");
  return checked(address, bytes, "a range on a device is not allocated");
}

}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const auto lock = lock_driver();
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > free_memory - current_context().allocated) return CUDA_ERROR_OUT_OF_MEMORY;
  current_context().allocated += bytes;
  *address = add_block(bytes, tag);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  const auto lock = lock_driver();
  drain();
  std::free(host_address(address, 1));
  current_context().allocated -= blocks().extract(address).mapped();
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  const auto lock = lock_driver();
  *memory = checked(add_block(bytes, 0), bytes, "");
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned /*flags*/) {
  *address = reinterpret_cast<uint64_t>(pinned(memory, 1)) | tag;
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void* source, size_t bytes, CUstream stream) {
  return copy(host_address(destination, bytes), pinned(source, bytes), bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* destination, CUdeviceptr source, size_t bytes, CUstream stream) {
  return copy(pinned(destination, bytes), host_address(source, bytes), bytes, stream);
}

// It does not wait for any stream, since Reel's do not block the default one.
CUresult cuMemcpyDtoH(void* destination, CUdeviceptr source, size_t bytes) {
  std::memcpy(destination, host_address(source, bytes), bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr destination, CUdeviceptr source, size_t bytes, CUstream stream) {
  if (destination < source + bytes && source < destination + bytes) misuse("a copy's ranges overlap");
  return copy(host_address(destination, bytes), host_address(source, bytes), bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr destination, CUcontext /*to*/, CUdeviceptr source, CUcontext /*from*/,
                           size_t bytes, CUstream stream) {
  return cuMemcpyDtoDAsync(destination, source, bytes, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr destination, unsigned char value, size_t bytes, CUstream stream) {
  enqueue(stream, [=, memory = host_address(destination, bytes)] { std::memset(memory, value, bytes); });
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
