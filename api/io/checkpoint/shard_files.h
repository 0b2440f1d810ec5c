// The files that hold the ranks' shards of a checkpoint. They lie in a folder beside the checkpoint's own file, whose
// metadata names them. docs/checkpoints.md has the format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "reel/io/safetensors.h"

namespace reel::io {

/// The shards of one save. Each save has a new id, so that it never overwrites the shards of an earlier save.
struct ShardSet {
  static std::string new_id();

  std::string id;
  int ranks;
};

/// A tensor on the CPU that is stored whole, or as consecutive runs of its elements.
struct StoredTensor {
  DType dtype() const { return pieces[0].dtype(); }
  Tensor whole() const;

  /// The elements from `begin` to `end` in row-major order, as a vector.
  Tensor range(int64_t begin, int64_t end) const;

  Shape shape;
  std::vector<Tensor> pieces;
};

void write_shard(const std::filesystem::path& checkpoint, const ShardSet& set, int rank, const StateDict& shards);

/// The metadata that names the set, and gives the whole shape of each sharded key.
Metadata describe_shards(const ShardSet& set, const std::map<std::string, Shape>& shapes);

/// Maps the files that the metadata names, and checks them against it. The elements are read only when they are used.
std::map<std::string, StoredTensor> map_shards(const std::filesystem::path& checkpoint, const Metadata& metadata);

/// Call this before a save replaces the file. If there is none, it may have been renamed as a backup, which still needs
/// its shards. They are marked, so that no later save removes them.
void protect_shards_of_moved_file(const std::filesystem::path& checkpoint, const std::string& new_id = "");

/// Removes the shards whose id is chosen, and then the folder if it is empty. It ignores errors, since the checkpoint
/// is whole either way.
void remove_shards(const std::filesystem::path& checkpoint, const std::function<bool(const std::string&)>& is_chosen);

}  // namespace reel::io
