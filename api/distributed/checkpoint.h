// Saves and loads checkpoints in a job of several ranks. The files are ordinary checkpoints, and hold nothing that
// depends on the number of ranks.
#pragma once

#include "reel/io/checkpoint.h"

#pragma GCC visibility push(default)

namespace reel::distributed {

/// All ranks call this, but only rank 0 writes the file. If that fails, all ranks throw.
void save_checkpoint(const std::filesystem::path& path, const std::vector<io::CheckpointPart>& objects);

/// All ranks call this, but only rank 0 reads the file, so the others need no access to it. If that fails, all ranks
/// throw. Afterwards, all ranks have the random state of rank 0.
void load_checkpoint(const std::filesystem::path& path, const std::vector<io::CheckpointPart>& objects);

template <std::convertible_to<io::CheckpointPart>... Objects>
void save_checkpoint(const std::filesystem::path& path, const Objects&... objects) {
  distributed::save_checkpoint(path, std::vector<io::CheckpointPart>{io::CheckpointPart(objects)...});
}

template <std::convertible_to<io::CheckpointPart>... Objects>
void load_checkpoint(const std::filesystem::path& path, const Objects&... objects) {
  distributed::load_checkpoint(path, std::vector<io::CheckpointPart>{io::CheckpointPart(objects)...});
}

}  // namespace reel::distributed

#pragma GCC visibility pop
