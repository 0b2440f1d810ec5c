#include "reel/data/padding.h"

#include <algorithm>
#include <bit>

#include "reel/core/fail.h"
#include "reel/data/order.h"
#include "reel/ops/creation.h"
#include "reel/ops/slicing.h"

namespace reel::data::detail {
namespace {

// `x`, with `value` appended along its first axis until that has the given size.
Tensor extended(const Tensor& x, int64_t size, Scalar value) {
  if (x.shape()[0] == size) return x;
  Shape rest = x.shape();
  rest[0] = size - rest[0];
  return concat({x, full(rest, value, x.dtype(), x.device())});
}

Scalar padding_of(size_t field, const LoaderOptions& options) {
  return field < options.padding_values.size() ? options.padding_values[field] : 0;
}

// Checks one field of every example, and gives their lengths if it is a Sequence.
std::vector<int64_t> lengths_of(size_t field, const std::vector<Example>& examples, const std::vector<int64_t>& indices,
                                const LoaderOptions& options) {
  const auto& [first, is_sequence] = examples[0][field];
  std::vector<int64_t> lengths;
  for (size_t i = 0; i < examples.size(); ++i) {
    const Tensor& values = examples[i][field].values;
    if (!values.defined()) fail("Loader: field {} of example {} is an undefined tensor", field, indices[i]);
    if (is_sequence && values.ndim() == 0) {
      fail("Loader: field {} of example {} is {}, but a Sequence needs a first axis", field, indices[i], values.spec());
    }
    const int free_axes = is_sequence ? 1 : 0;
    if (values.dtype() != first.dtype() || !std::equal(values.shape().begin() + free_axes, values.shape().end(),
                                                       first.shape().begin() + free_axes, first.shape().end())) {
      fail(
          "Loader: field {} is {} in example {}, but {} in example {}; only the first size of a data::Sequence may "
          "vary",
          field, first.spec(), indices[0], values.spec(), indices[i]);
    }
    if (!is_sequence) continue;
    lengths.push_back(values.shape()[0]);
    if (!options.buckets.empty() && lengths.back() > options.buckets.back()) {
      fail("Loader: field {} of example {} has the length {}, but the last bucket is {}; cut it, or add a bucket",
           field, indices[i], lengths.back(), options.buckets.back());
    }
  }
  return lengths;
}

}  // namespace

int64_t bucket_for(int64_t length, const LoaderOptions& options) {
  if (options.buckets.empty()) return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
  const auto bucket = std::ranges::lower_bound(options.buckets, length);
  if (bucket == options.buckets.end()) {
    fail("Loader: an example has the length {}, but the last bucket is {}; cut it, or add a bucket", length,
         options.buckets.back());
  }
  return *bucket;
}

Tensor with_all_rows(const Tensor& rows, size_t field, const LoaderOptions& options) {
  if (!options.pad_last) return rows;
  return extended(rows, share_of(options.batch_size, options.shard), padding_of(field, options));
}

void require_fields(size_t count, const LoaderOptions& options) {
  if (options.padding_values.size() > count) {
    fail("Loader: there are {} padding_values, but an example has {} fields", options.padding_values.size(), count);
  }
}

std::vector<Tensor> collate(const std::vector<Example>& examples, const std::vector<int64_t>& indices,
                            const LoaderOptions& options) {
  const size_t fields = examples[0].size();
  require_fields(fields, options);
  std::vector<std::vector<int64_t>> lengths(fields);
  std::vector<int64_t> buckets(fields);
  for (size_t field = 0; field < fields; ++field) {
    lengths[field] = lengths_of(field, examples, indices, options);
    if (!lengths[field].empty()) buckets[field] = bucket_for(std::ranges::max(lengths[field]), options);
  }
  if (options.same_bucket) std::ranges::fill(buckets, std::ranges::max(buckets));

  std::vector<Tensor> batch;
  for (size_t field = 0; field < fields; ++field) {
    std::vector<Tensor> rows;
    rows.reserve(examples.size());
    for (const Example& example : examples) {
      const auto& [values, is_sequence] = example[field];
      rows.push_back(is_sequence ? extended(values, buckets[field], padding_of(field, options)) : values);
    }
    batch.push_back(with_all_rows(stack(rows), field, options));
    if (lengths[field].empty()) continue;
    lengths[field].resize(batch.back().shape()[0]);
    batch.push_back(from_vector(lengths[field], {-1}, Device::cpu()));
  }
  return batch;
}

}  // namespace reel::data::detail
