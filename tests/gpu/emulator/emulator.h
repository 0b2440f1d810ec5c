// Stand-ins for NVIDIA's driver and libraries, which run Reel's GPU kernels on the CPU. They check the kernels' logic,
// and that the back end uses the interfaces as NVIDIA documents them.
//
// There are two emulated GPUs. Their work waits in one queue until the host asks for a result. Their addresses fault if
// the host reads them.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <string_view>

namespace emulator {

/// The bytes that one GPU can allocate. It reports twice as much, as if another process held the rest.
inline constexpr size_t free_memory = size_t{3} << 30;

/// Ends the process. It is called for a misuse that would crash or give wrong results on a real GPU.
[[noreturn]] void misuse(std::string_view what);

/// Whether a test has asked, in $EMULATOR_REFUSES, for a failure that the real library may have.
inline bool refuses(std::string_view what) {
  const char* asked = std::getenv("EMULATOR_REFUSES");
  return asked && asked == what;
}

/// Where the host can reach `bytes` at a device address, all of which must be allocated.
void* host_address(uint64_t address, size_t bytes);
template <class T>
T* host_address(const void* address, size_t count) {
  return static_cast<T*>(host_address(reinterpret_cast<uint64_t>(address), count * sizeof(T)));
}

/// Puts work on a stream, or into the graph that the stream is capturing. A stream must be named, and a context
/// current.
void enqueue(CUstream stream, std::function<void()> work);

struct Counts {
  int64_t launches = 0;  ///< Launches of kernels and copies, outside graphs.
  int64_t graph_launches = 0;
  /// Summed over the graph launches, as is graph_depth, which counts the nodes on a longest path.
  int64_t graph_nodes = 0;
  int64_t graph_depth = 0;
  int64_t captures = 0;
  int64_t waits = 0;  ///< How often the host waited for a stream or an event.
};

/// A compiled kernel starts with this, followed by a shared library.
struct ImageHeader {
  char magic[8] = {'e', 'm', 'u', 'l', 'a', 't', 'e', 'd'};
  uint64_t bytes = 0;
};

}  // namespace emulator

/// For tests, which find it with dlsym.
extern "C" void reel_emulator_counts(emulator::Counts* counts);
