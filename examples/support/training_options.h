// The options that every example that trains has.
#pragma once

#include <cstdint>
#include <filesystem>

namespace reel::examples {

struct TrainingOptions {
  std::filesystem::path checkpoint;  ///< If empty, the run keeps one in the user's folder until it is complete.
  double save_every = 300;           ///< Seconds between checkpoints.
  std::filesystem::path log_dir;     ///< For TensorBoard, if not empty.
  int64_t print_every = 0;           ///< Steps between lines that give the loss, if not 0.
};

}  // namespace reel::examples
