// Where the time and the memory go. REEL_PROFILE=FILE in the environment profiles a whole program.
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
  /// Whether an op has a row for each set of shapes, and not one for all.
  bool by_shape = false;

  /// The trace holds the first so many runs of kernels, at 40 bytes each. The table counts them all.
  size_t max_events = 1'000'000;
};

/// An op, or a fused kernel of a graph, on one device.
struct ProfileRow {
  std::string name;
  Device device = Device::cpu();
  int64_t calls = 0;
  double seconds = 0;
  int64_t bytes = 0;  ///< The sizes of the inputs and the outputs of all calls.
};

/// Times every kernel that runs on any thread, eagerly or in a graph, from its construction until `stop` or its
/// destruction. A GPU's times come from events; reading them waits for it. Any thread may call its methods.
class Profiler {
 public:
  explicit Profiler(const ProfilerOptions& options = {});
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  void stop();

  /// Forgets what has run so far, such as a first step that warms up.
  void reset();

  /// From the longest total time down.
  std::vector<ProfileRow> rows() const;

  /// The most that tensors and graphs held on a device while a kernel ran there.
  size_t peak_bytes(Device device = default_device()) const;

  /// Those two as text, with the kernels' total time beside the clock's.
  std::string table() const;

  /// Writes a trace in Chrome's JSON format, which Perfetto opens: a track for each thread and each GPU, and the
  /// memory.
  void save_trace(const std::filesystem::path& path) const;

 private:
  class Recorder;
  std::shared_ptr<Recorder> recorder_;
};

}  // namespace reel::debug

#pragma GCC visibility pop
