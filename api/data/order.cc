#include "reel/data/order.h"

#include <algorithm>
#include <numeric>

#include "reel/data/padding.h"

namespace reel::data::detail {
namespace {

// The given output of SplitMix64.
uint64_t draw(uint64_t seed, uint64_t position) {
  uint64_t bits = seed + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

enum Purpose : uint8_t { example_order, batch_order, example_seeds };

// Fisher and Yates's shuffle, since std::shuffle's results differ between libraries.
std::vector<int64_t> numbers_below(int64_t count, bool shuffle, uint64_t seed) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (uint64_t i = 1; shuffle && i < numbers.size(); ++i) std::swap(numbers[i], numbers[draw(seed, i) % (i + 1)]);
  return numbers;
}

}  // namespace

int64_t share_of(int64_t size, const Shard& shard) {
  return std::max<int64_t>(size / shard.count + (shard.index < size % shard.count ? 1 : 0), 1);
}

int64_t grouping_digest(const LoaderOptions& options) {
  if (options.group_by_length.empty()) return 0;
  uint64_t digest = draw(options.batch_size, options.drop_last ? 1 : 0);
  for (const int64_t length : options.group_by_length) digest = draw(digest, bucket_for(length, options));
  return static_cast<int64_t>(digest | 1);
}

Order::Order(int64_t examples, const LoaderOptions& options, uint64_t seed, int64_t epoch, int64_t shift)
    : examples_(options.drop_last ? examples - (examples - shift) % options.batch_size : examples),
      batch_size_(options.batch_size),
      shift_(shift),
      shard_(options.shard),
      key_(draw(draw(seed, 0), epoch)) {
  const std::vector<int64_t>& lengths = options.group_by_length;
  if (!options.shuffle && lengths.empty()) return;
  indices_ = numbers_below(examples, options.shuffle, draw(key_, example_order));
  indices_.resize(examples_);  // Before sorting, or the longest would always be the ones to be dropped.
  if (lengths.empty()) return;

  // By bucket and not by length, which pads no more, and leaves the examples of a bucket shuffled.
  std::ranges::stable_sort(indices_, {}, [&](int64_t index) { return bucket_for(lengths[index], options); });
  batches_ = numbers_below(examples_ / batch_size_, options.shuffle, draw(key_, batch_order));
}

std::vector<int64_t> Order::indices_of(int64_t batch) const {
  int64_t begin = (batch < std::ssize(batches_) ? batches_[batch] : batch) * batch_size_ + shift_;
  const int64_t size = std::min(batch_size_, examples_ - begin);
  const auto& [index, count, common_seed] = shard_;
  begin += size < count ? index % size : size / count * index + std::min(index, size % count);
  std::vector<int64_t> indices(share_of(size, shard_));
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = is_sequential() ? begin + i : indices_[begin + i];
  return indices;
}

uint64_t Order::seed_of(int64_t index) const { return draw(draw(key_, example_seeds), index); }

}  // namespace reel::data::detail
