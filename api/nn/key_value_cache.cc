#include "reel/nn/key_value_cache.h"

#include <cmath>

#include "reel/core/autocast.h"
#include "reel/core/fail.h"
#include "reel/nn/initial_values.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/attention.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/indexing.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel::nn {
namespace {

Variable empty_store(const Shape& shape, const KeyValueCacheOptions& options) {
  const TensorSpec spec = checked_spec("KeyValueCache", shape, options.dtype);
  return Variable(zeros(spec.shape, spec.dtype, options.device), {.trainable = false});
}

// Throws unless `x` has the store's shape, apart from the number of positions. Returns that number.
int64_t require_fit(std::string_view role, const Tensor& x, const Variable& store) {
  const Shape& s = store.shape();
  if (!is_floating(x.dtype()) || x.ndim() != 4 || x.shape() != Shape{s[0], s[1], x.shape()[2], s[3]}) {
    fail("KeyValueCache: the {} are {}, but must be floating-point and [{}, {}, positions, {}]", role, x.spec(), s[0],
         s[1], s[3]);
  }
  return x.shape()[2];
}

}  // namespace

KeyValueCache::KeyValueCache(int64_t batch, int64_t heads, int64_t capacity, int64_t features,
                             const KeyValueCacheOptions& options)
    : keys(empty_store({batch, heads, capacity, features}, options)),
      values(empty_store({batch, heads, capacity, options.value_features.value_or(features)}, options)),
      length_(zeros({}, DType::i64, options.device)) {}

void KeyValueCache::append(const Tensor& new_keys, const Tensor& new_values) const {
  const int64_t count = require_fit("keys", new_keys, keys);
  if (require_fit("values", new_values, values) != count || new_keys.device() != new_values.device()) {
    fail("KeyValueCache: the keys {} and the values {} must have as many positions, on one device", new_keys.spec(),
         new_values.spec());
  }
  const Tensor start = length();
  if (const int64_t held = is_on_host(start) ? start.item<int64_t>() : 0; count > capacity() - held) {
    fail("KeyValueCache: {} positions exceed the capacity of {}; call reset(), or make a larger cache", held + count,
         capacity());
  }
  const Tensor positions = start + arange(count, DType::i64, start.device());
  at(keys, {Slice(), Slice(), positions}).assign(new_keys);
  at(values, {Slice(), Slice(), positions}).assign(new_values);
  length_.assign(start + count);
}

Tensor KeyValueCache::attend(const Tensor& query, const CachedAttentionOptions& options) const {
  const int64_t count = require_fit("queries", query, keys);
  const Tensor end = length();
  // If the host can read the length without waiting, the unused positions are sliced off instead of masked.
  const int64_t width = is_on_host(end) ? end.item<int64_t>() : capacity();
  if (options.causal && count > width) {
    fail("KeyValueCache: {} queries cannot be the last of {} positions; append their keys first", count, width);
  }
  const auto held = [&](const Tensor& x, int64_t axis) { return slice(x, axis, Slice(0, width)); };

  const Tensor ends = options.causal ? end + expand_dims(arange(1 - count, 1, 1, DType::i64, end.device()), 1) : end;
  Tensor mask = arange(width, DType::i64, end.device()) < ends;
  if (options.mask.defined()) {
    const Shape scores{keys.shape()[0], keys.shape()[1], count, capacity()};
    if (is_integer(options.mask.dtype()) || !broadcasts_to(options.mask.shape(), scores)) {
      fail("KeyValueCache: the mask is {}, but must be bool or floating-point, and broadcast to {}, the whole capacity",
           options.mask.spec(), scores);
    }
    const Tensor given = options.mask.ndim() > 0 ? held(options.mask, -1) : options.mask;
    mask = is_floating(given.dtype()) ? where(mask, given, -INFINITY) : logical_and(mask, given);
  }
  const Tensor mixed = scaled_dot_product_attention(query.astype(keys.dtype()), held(keys, 2), held(values, 2),
                                                    {.mask = mask, .scale = options.scale, .dropout = options.dropout});
  return Autocast::dtype() ? mixed : mixed.astype(query.dtype());
}

// The contents are zeroed too. A mask would not hide an old NaN or infinity, whose product with a weight of 0 is NaN.
void KeyValueCache::reset() const {
  for (const auto& [name, variable] : state()) {
    variable.assign(zeros(variable.shape(), variable.dtype(), variable.device()));
  }
}

void KeyValueCache::to(Device device) const {
  for (const auto& [name, variable] : state()) variable.move_to(device);
}

}  // namespace reel::nn
