// Records which Variables are sharded between ranks. `distributed::shard_parameters` makes the shards. Optimizers and
// checkpoints look them up here, so they need not depend on `distributed`. All functions are thread-safe.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

#include "reel/core/mode.h"
#include "reel/core/variable.h"

namespace reel::sharding {

/// A rank's shard is a run of a tensor's elements in row-major order. The last ranks' shards may be shorter, or empty.
struct Split {
  int64_t size;
  int ranks;

  int64_t longest() const { return (size + ranks - 1) / ranks; }
  int64_t begin(int rank) const { return std::min(rank * longest(), size); }
  int64_t length(int rank) const { return begin(rank + 1) - begin(rank); }
};

/// The place of this rank's shard in the whole tensor.
struct Layout {
  Shape shape;
  Split split;
  int rank;

  int64_t begin() const { return split.begin(rank); }
  int64_t end() const { return split.begin(rank + 1); }

  /// This rank's shard of a tensor of that shape.
  Tensor shard_of(const Tensor& whole) const;
};

/// A model's Variable, and this rank's shard of it.
struct Parameter {
  /// Whether `whole` has given up its value, so that only the shards hold it. Otherwise `whole` holds the value, and
  /// each step of an optimizer fills the shard from it.
  bool is_released() const { return released.get() != 0; }

  /// Afterwards, reading or assigning `whole` is an error, unless an interceptor handles it.
  void release() const;

  /// Undoes `release`.
  void give_back(const Tensor& value) const;

  int64_t number;  ///< The same on all ranks.
  Variable whole;
  Variable shard;
  Layout layout;
  Mode released{"a parameter's sharding", 0};
};

/// Makes this rank's shard of `whole`. The shard has no value yet.
std::shared_ptr<const Parameter> add_parameter(const Variable& whole, int rank, int ranks);

/// The parameter whose `whole` or whose `shard` the Variable is, or null.
std::shared_ptr<const Parameter> find_whole(const Variable& variable);
std::shared_ptr<const Parameter> find_shard(const Variable& variable);

/// If `like` is a shard, records that `state` is sharded in the same way, as an optimizer's slot is.
void add_state(const Variable& state, const Variable& like);

struct Sharded {
  Layout layout;
  std::optional<Variable>
      shard;  ///< Holds this rank's elements. It is empty if the Variable holds all elements itself.
};

/// How any of the recorded Variables is sharded. Returns nothing for other Variables.
std::optional<Sharded> find(const Variable& variable);

bool any_released();

/// Drops the records of the Variables that the program can no longer reach, which frees their memory.
void forget_unused();

}  // namespace reel::sharding
