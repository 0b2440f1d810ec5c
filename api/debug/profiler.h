// The profiler, which measures each kernel's time and the memory in use. REEL_PROFILE=FILE in the environment profiles
// a whole program.
//
//   debug::Profiler profiler;
//   for (int i = 0; i < 10; ++i) step(images, labels);
//   std::cout << profiler.table();
//   profiler.save_trace("trace.json");
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "reel/core/default_device.h"

#pragma GCC visibility push(default)

namespace reel::debug {

struct ProfilerOptions {
  /// Whether an op gets a separate row for each set of input shapes.
  bool by_shape = false;

  /// The most kernel runs that the trace holds, at 40 bytes each. The table counts later runs too.
  size_t max_events = 1'000'000;
};

/// The totals of one op, or of one fused kernel of a graph, on one device.
struct ProfileRow {
  std::string name;
  Device device = Device::cpu();
  int64_t calls = 0;
  double seconds = 0;
  int64_t bytes = 0;  ///< The sizes of the inputs and the outputs of all calls.
};

/// Times every kernel that runs on any thread, eagerly or in a graph, from its construction until `stop` or its
/// destruction. A GPU's times come from CUDA events, so reading the results waits for the GPU. Any thread may call the
/// methods.
class Profiler {
 public:
  explicit Profiler(const ProfilerOptions& options = {});
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  void stop();

  /// Forgets what has run so far, such as a first step that warms up.
  void reset();

  /// The rows, with the longest total time first.
  std::vector<ProfileRow> rows() const;

  /// The most bytes that tensors and graphs held on a device while a kernel ran there.
  size_t peak_bytes(Device device = default_device()) const;

  /// The rows and the peak memory as text. It also compares the kernels' total time with the wall time.
  std::string table() const;

  /// Writes a trace in Chrome's JSON format, which Perfetto opens. It has a track for each thread and each GPU, and a
  /// counter of the memory in use.
  void save_trace(const std::filesystem::path& path) const;

 private:
  class Recorder;
  std::shared_ptr<Recorder> recorder_;
};

}  // namespace reel::debug

#pragma GCC visibility pop
