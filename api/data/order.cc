#include "reel/data/order.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "reel/core/fail.h"
#include "reel/ops/creation.h"

namespace reel::data::detail {
namespace {

// Output number `position` of the SplitMix64 generator.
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

int64_t bucket_for(int64_t length, const LoaderOptions& options) {
  if (options.buckets.empty()) return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
  const auto bucket = std::ranges::lower_bound(options.buckets, length);
  if (bucket == options.buckets.end()) {
    fail("Loader: an example has the length {}, but the last bucket is {}; cut it, or add a bucket", length,
         options.buckets.back());
  }
  return *bucket;
}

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
  indices_.resize(examples_);  // Drops examples before sorting, or it would always drop the longest.
  if (lengths.empty()) return;

  // Sorting by bucket needs no more padding than sorting by length, and leaves each bucket's examples shuffled.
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

namespace {

// Says why the two layouts order the examples differently. The text is empty if their order is the same.
std::string difference_in_order(const EpochLayout& saved, const EpochLayout& wanted) {
  if (saved.examples != wanted.examples) return message("{} examples, not {}", saved.examples, wanted.examples);
  if (saved.shuffle != wanted.shuffle) return message("shuffle = {}", saved.shuffle != 0);
  if (saved.grouping == wanted.grouping) return {};
  return "other groups by length, which depend on group_by_length, buckets, batch_size and drop_last";
}

}  // namespace

EpochLayout EpochLayout::of(int64_t examples, const LoaderOptions& options) {
  return {examples, options.batch_size, options.drop_last ? 1 : 0, options.shuffle ? 1 : 0, grouping_digest(options)};
}

EpochLayout EpochLayout::from_tensor(const Tensor& fields) {
  const std::vector<int64_t> field = fields.to_vector<int64_t>();
  return {field[0], field[1], field[2], field[3], field[4], field[5]};
}

Tensor EpochLayout::to_tensor() const {
  return from_vector(std::vector{examples, batch_size, drop_last, shuffle, grouping, shift}, {-1}, Device::cpu());
}

int64_t EpochLayout::batch_count() const {
  const int64_t rest = examples - shift;
  return rest / batch_size + (drop_last == 0 && rest % batch_size != 0 ? 1 : 0);
}

void require_valid(const Position& position) {
  const auto& [batch, layout] = position;
  if (layout.shift < 0 || layout.shift >= layout.batch_size || layout.shift > layout.examples ||
      (layout.shift > 0 && layout.grouping != 0)) {
    fail("Loader: its epoch_layout is damaged; call seek to give it a position");
  }
  if (batch < 0 || batch > layout.batch_count()) {
    fail("Loader: there is no batch {}, since the epoch has {} batches of {}", batch, layout.batch_count(),
         layout.batch_size);
  }
}

Position translated(const Position& saved, const EpochLayout& wanted) {
  const EpochLayout& layout = saved.layout.batch_size == 0 ? wanted : saved.layout;
  require_valid({saved.batch, layout});
  if (saved.batch == 0 && layout.shift == 0) return {0, wanted};
  if (saved.batch == layout.batch_count()) return {wanted.batch_count(), wanted};
  if (const std::string difference = difference_in_order(layout, wanted); !difference.empty()) {
    fail(
        "Loader: its position was saved within an epoch that had {}, so it cannot go on from there; build the loader "
        "as before, or start the next epoch with seek(epoch() + 1)",
        difference);
  }
  const int64_t example = saved.batch * layout.batch_size + layout.shift;
  Position position{example / wanted.batch_size, wanted};
  position.layout.shift = example % wanted.batch_size;
  return position;
}

}  // namespace reel::data::detail
