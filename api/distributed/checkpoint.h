// The checkpoints of a job. They are ordinary ones, and hold nothing that depends on the number of ranks.
#pragma once

#include "reel/io/checkpoint.h"

#pragma GCC visibility push(default)

namespace reel::distributed {

/// All ranks call these. Only rank 0 touches the file, so the others need not see it. If it fails, all throw.
/// After a load, all have the random state of rank 0.
void save_checkpoint(const std::filesystem::path& path, const std::vector<io::CheckpointPart>& objects);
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
