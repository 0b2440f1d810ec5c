#include "reel/data/batch_maker.h"

#include <algorithm>

#include "reel/core/autocast.h"
#include "reel/core/default_device.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/random.h"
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

// Checks one field of every example. If the field is a Sequence, returns its length in each example.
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

// Pads the rows of a field to a whole batch, if the options ask for that.
Tensor with_all_rows(const Tensor& rows, size_t field, const LoaderOptions& options) {
  if (!options.pad_last) return rows;
  return extended(rows, share_of(options.batch_size, options.shard), padding_of(field, options));
}

// Pads and stacks examples into the tensors of a batch. `indices` names the examples in errors.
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

// While a PrivateStream lives, reel::random on this thread draws as after `random::seed(seed)`, and the shared random
// state does not change. So an example's random numbers do not depend on what other threads draw.
class PrivateStream final : public Interceptor {
 public:
  explicit PrivateStream(uint64_t seed) : seed_(seed) { attach(); }

  Tensor read(const Variable& variable) override {
    if (!is_generator(variable)) return variable.value();
    if (!state_.defined()) state_ = tensor({static_cast<int64_t>(seed_), int64_t{0}}, DType::i64, variable.device());
    return make_alias(state_.to(variable.device()));
  }

  void write(const Variable& variable, const Tensor& value) override {
    if (!is_generator(variable)) return variable.assign(value);
    state_ = value;
  }

 private:
  static bool is_generator(const Variable& variable) { return variable.id() == random::state(variable.device()).id(); }

  uint64_t seed_;
  Tensor state_;  // Undefined until the first draw.
};

}  // namespace

void require_fields(size_t count, const LoaderOptions& options) {
  if (options.padding_values.size() > count) {
    fail("Loader: there are {} padding_values, but an example has {} fields", options.padding_values.size(), count);
  }
}

BatchMaker rows_of(std::vector<Tensor> tensors) {
  return [tensors = std::move(tensors)](const Order& order, int64_t number, const LoaderOptions& options,
                                        const std::stop_token& /*stop*/) {
    const std::vector<int64_t> indices = order.indices_of(number);
    Tensor positions = from_vector(indices, {-1}, Device::cpu());
    std::vector<Tensor> batch;
    for (const Tensor& tensor : tensors) {
      if (!order.is_sequential()) positions = positions.to(tensor.device());
      const Tensor rows = order.is_sequential() ? slice(tensor, 0, Slice(indices.front(), indices.back() + 1))
                                                : take(tensor, positions, 0);
      batch.push_back(with_all_rows(rows, batch.size(), options));
    }
    return batch;
  };
}

BatchMaker examples_of(ExampleFunction example) {
  return [example = std::move(example)](const Order& order, int64_t number, const LoaderOptions& options,
                                        const std::stop_token& stop) -> std::vector<Tensor> {
    // The example function runs with the same settings on the caller's thread as on a worker.
    const DeviceScope on_host(Device::cpu());
    const Autocast full_precision(std::nullopt);
    const std::vector<int64_t> indices = order.indices_of(number);
    std::vector<Example> examples;
    for (const int64_t index : indices) {
      if (stop.stop_requested()) return {};
      const uint64_t seed = order.seed_of(index);
      const PrivateStream stream(seed);
      examples.push_back(example(index, seed));
    }
    return collate(examples, indices, options);
  };
}

}  // namespace reel::data::detail
