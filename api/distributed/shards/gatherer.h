// Gatherer: the interceptor that lets a model read parameters which only the ranks' shards hold.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "reel/core/interceptor.h"
#include "reel/sharding/shards.h"

namespace reel::distributed {

/// Reading such a parameter gives a placeholder, and so does a view or a cast of it. Any other op gets the gathered
/// values, which are freed afterwards. A tape that is constructed later saves only the placeholders, so its backward
/// pass gathers each parameter again.
class Gatherer final : public Interceptor {
 public:
  Gatherer();
  ~Gatherer() override;

  /// Whether this thread has a Gatherer.
  static bool is_active();

  Tensors intercept(const Call& call) override;
  Tensor read(const Variable& variable) override;
  void write(const Variable& variable, const Tensor& value) override;
  void create(const Variable& variable, const Tensor& initial) override;
  bool passes_ops_on() const override { return false; }

  /// The values that one of its placeholders stands for. Any other tensor is returned as it is.
  Tensor with_values(const Tensor& x);

 private:
  // What a placeholder stands for: the gathered `shard`, or else `op` applied to the recipe at `input`.
  struct Recipe {
    std::shared_ptr<const sharding::Parameter> parameter = nullptr;
    Tensor shard = {};
    const Op* op = nullptr;
    Attrs attrs = {};
    size_t input = 0;
  };

  Tensor placeholder(const TensorSpec& spec, size_t recipe) const;
  Tensor postpone(const Call& call, size_t input);
  Tensor follow(size_t recipe);
  Tensor gathered(size_t recipe);

  std::vector<Recipe> recipes_;
  std::unordered_map<const void*, size_t> current_;  // For each shard that was read, the recipe of its present value.
  std::list<std::pair<size_t, Tensor>> recent_;      // A few gathered values, with the most recently used first.
  size_t recent_bytes_ = 0;
};

}  // namespace reel::distributed
