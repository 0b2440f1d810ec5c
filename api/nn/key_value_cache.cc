#include "reel/nn/key_value_cache.h"

#include <algorithm>

#include "reel/core/autocast.h"
#include "reel/core/fail.h"
#include "reel/nn/initial_values.h"
#include "reel/nn/labels.h"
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
int64_t require_fit(std::string_view role, const Tensor& x, const Variable& store, bool may_be_grouped = false) {
  const Shape& s = store.shape();
  const bool is_grouped = may_be_grouped && x.ndim() == 4 && s[1] > 0 && x.shape()[1] % s[1] == 0;
  if (!is_floating(x.dtype()) || x.ndim() != 4 ||
      x.shape() != Shape{s[0], is_grouped ? x.shape()[1] : s[1], x.shape()[2], s[3]}) {
    fail("KeyValueCache: the {} are {}, but must be floating-point and [{}, {}, positions, {}]{}", role, x.spec(), s[0],
         s[1], s[3], may_be_grouped ? ", or have a multiple of those heads" : "");
  }
  return x.shape()[2];
}

// The longest of the lengths, if the host can read them without waiting.
std::optional<int64_t> longest(const Tensor& lengths) {
  if (!is_on_host(lengths) || lengths.size() == 0) return std::nullopt;
  return std::ranges::max(lengths.to_vector<int64_t>());
}

}  // namespace

KeyValueCache::KeyValueCache(int64_t batch, int64_t heads, int64_t capacity, int64_t features,
                             const KeyValueCacheOptions& options)
    : keys(empty_store({batch, heads, capacity, features}, options)),
      values(empty_store({batch, heads, capacity, options.value_features.value_or(features)}, options)),
      length_(zeros(options.separate_lengths ? Shape{batch} : Shape{}, DType::i64, options.device)) {}

Tensor KeyValueCache::next_positions(int64_t count) const {
  return expand_dims(length(), -1) + arange(count, DType::i64, length_.device());
}

void KeyValueCache::append(const Tensor& new_keys, const Tensor& new_values) const {
  const int64_t count = require_fit("keys", new_keys, keys);
  if (require_fit("values", new_values, values) != count || new_keys.device() != new_values.device()) {
    fail("KeyValueCache: the keys {} and the values {} must have as many positions, on one device", new_keys.spec(),
         new_values.spec());
  }
  const Tensor start = length();
  if (const int64_t held = longest(start).value_or(0); count > capacity() - held) {
    fail("KeyValueCache: {} positions exceed the capacity of {}; call reset(), or make a larger cache", held + count,
         capacity());
  }
  const Tensor positions = next_positions(count);
  for (const auto& [store, given] : {std::pair{keys, new_keys}, {values, new_values}}) {
    if (start.ndim() == 0) {
      at(store, {Slice(), Slice(), positions}).assign(given);
    } else {
      const auto along = [&](int64_t axis) {
        const int64_t size = store.shape()[axis];
        return reshape(arange(size, DType::i64, start.device()), with_size({1, 1, 1}, axis, size));
      };
      at(store, {along(0), along(1), expand_dims(positions, 1)}).assign(given);
    }
  }
  length_.assign(start + count);
}

Tensor KeyValueCache::attend(const Tensor& query, const CachedAttentionOptions& options) const {
  const int64_t count = require_fit("queries", query, keys, true);
  const Tensor ends = length();
  // For a device that would mask the unused positions, they are sliced off where the length is known.
  const int64_t width = longest(ends).value_or(capacity());
  if (options.causal && count > width) {
    fail("KeyValueCache: {} queries cannot be the last of {} positions; append their keys first", count, width);
  }
  const auto held = [&](const Tensor& x, int64_t axis) { return slice(x, axis, Slice(0, width)); };

  Tensor mask = options.mask;
  if (mask.defined()) {
    const Shape scores = with_size(query.shape(), 3, capacity());
    if (is_integer(mask.dtype()) || !broadcasts_to(mask.shape(), scores)) {
      fail("KeyValueCache: the mask is {}, but must be bool or floating-point, and broadcast to {}, the whole capacity",
           mask.spec(), scores);
    }
    if (mask.ndim() > 0) mask = held(mask, -1);
  }
  const Tensor mixed = scaled_dot_product_attention(query.astype(keys.dtype()), held(keys, 2), held(values, 2),
                                                    {.mask = mask,
                                                     .causal = options.causal,
                                                     .scale = options.scale,
                                                     .dropout = options.dropout,
                                                     .window = options.window,
                                                     .key_lengths = ends});
  return Autocast::dtype() ? mixed : mixed.astype(query.dtype());
}

void KeyValueCache::truncate(Operand kept) const {
  const Tensor lengths = length();
  if (kept.kind() != kind_of(DType::i64)) fail("KeyValueCache: the lengths are {}, but must be integers", kept.dtype());
  const Tensor shortened = minimum(lengths, std::move(kept));
  if (shortened.shape() != lengths.shape()) {
    fail("KeyValueCache: there are {} lengths, but the cache has {}; see its option separate_lengths", shortened.size(),
         lengths.size());
  }
  length_.assign(reshape(
      checked_lengths("KeyValueCache", "lengths", flatten(shortened), lengths.size(), capacity(), lengths.device()),
      lengths.shape()));
}

void KeyValueCache::reset() const {
  for (const auto& [name, variable] : state()) {
    variable.assign(zeros(variable.shape(), variable.dtype(), variable.device()));
  }
}

void KeyValueCache::to(Device device) const {
  for (const auto& [name, variable] : state()) variable.move_to(device);
}

}  // namespace reel::nn
