// Call stacks, and the user's part of one.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reel::debug {

/// Cheap: only the return addresses.
std::vector<uintptr_t> capture_stack();

struct Frame {
  std::string file;
  int64_t line = 0;
  std::string function;
};

/// The innermost few frames that have a line, and are neither Reel's nor the standard library's.
std::vector<Frame> users_frames(const std::vector<uintptr_t>& stack);

}  // namespace reel::debug
