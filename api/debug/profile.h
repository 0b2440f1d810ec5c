// What a Profiler has recorded, and the forms in which it is shown.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "reel/debug/profiler.h"

namespace reel::debug {

struct Profile {
  /// A kernel for one set of shapes, with the totals of its runs.
  struct Kernel {
    ProfileRow totals;
    std::string call;  ///< With the shapes.
    std::string implementation;
    size_t peak_bytes = 0;
  };

  struct Event {
    size_t kernel;
    int64_t thread;
    double start, duration;  ///< In seconds, from the profile's start.
    size_t bytes_in_use;
  };

  std::vector<ProfileRow> rows(bool by_shape) const;
  size_t peak_bytes(Device device) const;
  std::string table(bool by_shape) const;
  void save_trace(const std::filesystem::path& path) const;

  std::vector<Kernel> kernels;
  std::vector<Event> events;
  double seconds = 0;
};

}  // namespace reel::debug
