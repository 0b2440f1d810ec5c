// Loader: mini-batches from tensors in memory, or from a function that returns one example at a time.
//
//   const data::Loader loader({all_images, all_labels}, {.batch_size = 64});
//   while (loader.epoch() < epochs) {
//     for (auto [images, labels] : loader) ...
//   }
//
//   const data::Loader pairs(count, [&](int64_t i) { return std::tuple{data::Sequence{tokens[i]}, labels[i]}; });
//   for (auto [tokens, lengths, labels] : pairs) ...
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "reel/core/variable.h"
#include "reel/data/example.h"
#include "reel/data/loader_options.h"

namespace reel::data::detail {
class Feed;
}  // namespace reel::data::detail

#pragma GCC visibility push(default)

namespace reel::data {
namespace detail {

/// The part of Loader that does not depend on the number of tensors in a batch.
class LoaderBase {
 public:
  /// The number of batches in an epoch.
  int64_t size() const;

  /// The number of epochs that have ended.
  int64_t epoch() const;

  /// The number of batches that the current epoch has handed out.
  int64_t batch() const;

  /// Moves to a position, so that the given batch of the given epoch comes next.
  void seek(int64_t epoch, int64_t batch = 0) const;

  /// The Variables that a checkpoint saves: "seed", "epoch", "batch" and "epoch_layout". A loader with another batch
  /// size resumes from them at the same example. A loader with another order refuses to resume in mid-epoch.
  NamedVariables state() const;

 protected:
  LoaderBase(std::vector<Tensor> tensors, const LoaderOptions& options);
  LoaderBase(int64_t count, ExampleFunction example, const LoaderOptions& options);

  /// One loop over the loader. The workers stop when the loop ends.
  class Loop {
   public:
    explicit Loop(const LoaderBase& loader);
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;
    ~Loop();

    /// Returns the next batch. At the end of the epoch, it returns no tensors, and moves on to the next epoch.
    std::vector<Tensor> next() const;

   private:
    std::shared_ptr<Feed> feed_;
    int64_t number_;
  };

  std::vector<Tensor> next_of_any_epoch() const;

 private:
  std::shared_ptr<Feed> feed_;
};

}  // namespace detail

/// Hands out batches of `N` tensors. A loader is a handle: a copy shares the position. Use it from one thread at a
/// time.
///
/// A loop runs from the current position to the end of the epoch. So after a `break`, or after loading a checkpoint
/// that was saved in the loop's body, the next loop starts with the next batch.
template <size_t N>
class Loader : public detail::LoaderBase {
 public:
  using Batch = std::array<Tensor, N>;

  /// The examples are the rows of tensors that share their first axis.
  explicit Loader(const Tensor (&tensors)[N], const LoaderOptions& options = {})
      : LoaderBase({tensors, tensors + N}, options) {}

  /// The examples are `example(index)` or `example(index, seed)`, for each index below `count`. An example is a Tensor
  /// or a Sequence, or a tuple, pair or array of them. The seed is a uint64_t that depends only on the loader's seed,
  /// the epoch and the index. Inside the function, reel::random draws from a stream with that seed, and the default
  /// device is the CPU. If the function throws, the caller gets the exception instead of that batch, and the position
  /// stays.
  template <class Function>
  Loader(int64_t count, Function example, const LoaderOptions& options = {})
      : LoaderBase(count, detail::erased(std::move(example)), options) {
    static_assert(detail::batch_width<Function> == N, "a batch has one tensor for a Tensor, and two for a Sequence");
  }

  /// Returns the next batch, and starts a new epoch when needed. Use it to train for a number of steps.
  Batch next() const { return as_batch(next_of_any_epoch()); }

  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = int64_t;

    Batch operator*() const { return as_batch(batch_); }
    Iterator& operator++() {
      batch_ = loop_->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return batch_.empty(); }

   private:
    friend class Loader;
    explicit Iterator(const Loader& loader) : loop_(std::make_shared<Loop>(loader)), batch_(loop_->next()) {}

    std::shared_ptr<Loop> loop_;
    std::vector<Tensor> batch_;
  };

  Iterator begin() const { return Iterator(*this); }
  std::default_sentinel_t end() const { return {}; }

 private:
  static Batch as_batch(const std::vector<Tensor>& tensors) {
    Batch batch;
    std::ranges::copy(tensors, batch.begin());
    return batch;
  }
};

template <class Function>
Loader(int64_t, Function, const LoaderOptions& = {}) -> Loader<detail::batch_width<Function>>;

}  // namespace reel::data

#pragma GCC visibility pop
