// Saves and loads checkpoints in a job of several ranks. A checkpoint resumes on any number of ranks.
#pragma once

#include "reel/io/checkpoint.h"

#pragma GCC visibility push(default)

namespace reel::distributed {

/// All ranks call this. Rank 0 writes the file. If any Variable is sharded, each rank first writes its own shards in
/// the folder `PATH.shards`, which all ranks must share. If any write fails, all ranks throw, and an earlier checkpoint
/// stays whole.
void save_checkpoint(const std::filesystem::path& path, const std::vector<io::CheckpointPart>& objects);

/// All ranks call this. If any Variable is sharded, each rank reads its own elements. Otherwise only rank 0 reads, so
/// the others need no access to the file. If any rank fails, all throw. Afterwards, all have the random state of rank
/// 0.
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
