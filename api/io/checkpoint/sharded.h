// The steps in which several ranks save and load a checkpoint with sharded Variables. `distributed` runs them in order.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "reel/io/checkpoint.h"
#include "reel/io/checkpoint/shard_files.h"

namespace reel::io {

bool has_shards(const std::vector<CheckpointPart>& objects);

/// Each rank writes its shards. The checkpoint at `path` stays as it was.
void save_own_shards(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects, const ShardSet& set,
                     int rank);

/// Then one rank checks the shards, and writes all else to `path`. That rename switches to the new checkpoint. If this
/// throws, the earlier checkpoint is still there.
void commit_shards(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects, const ShardSet& set);

/// Checks a checkpoint against the objects, and changes nothing. The returned function loads it, and reads only this
/// rank's elements of a sharded Variable.
std::function<void()> prepare_load(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects);

}  // namespace reel::io
