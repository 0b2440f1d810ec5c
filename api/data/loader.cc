#include "reel/data/loader.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <system_error>
#include <thread>

#include "reel/core/default_device.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/data/batch_maker.h"
#include "reel/data/order.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"

namespace reel::data::detail {
namespace {

Tensor on_host(int64_t number) { return tensor(number, DType::i64, Device::cpu()); }

int64_t number_in(const Variable& variable) { return variable.value().item<int64_t>(); }

void require_eager() {
  if (Interceptor::any_keeps_ops()) {
    fail("Loader: it cannot be used in a traced or mapped function; loop outside, and pass each batch as arguments");
  }
}

void require_epoch(int64_t epoch) {
  if (epoch < 0) fail("Loader: there is no epoch {}, since they count from 0", epoch);
}

void check(int64_t examples, const LoaderOptions& options) {
  require_eager();
  const auto require_within = [](std::string_view name, int64_t value, int64_t low, int64_t high = INT64_MAX) {
    if (value < low) fail("Loader: {} must be at least {}, not {}", name, low, value);
    if (value > high) fail("Loader: {} must be at most {}, not {}", name, high, value);
  };
  require_within("the number of examples", examples, 0);
  require_within("batch_size", options.batch_size, 1);
  require_within("shard.count", options.shard.count, 1);
  require_within("shard.index", options.shard.index, 0, options.shard.count - 1);
  if (options.batch_size < options.shard.count) {
    fail("Loader: a batch of {} cannot be divided between {} shards; batch_size counts the examples of all together",
         options.batch_size, options.shard.count);
  }
  if (options.shard.count > 1 && options.shuffle && !options.seed && !options.shard.common_seed) {
    fail("Loader: shards that shuffle must share their order; give them all one seed");
  }
  require_within("workers", options.workers, 0, 1024);
  require_within("prefetch", options.prefetch, 1, INT32_MAX);
  if (options.drop_last && options.pad_last) fail("Loader: drop_last and pad_last are both set; choose one");
  for (size_t i = 0; i < options.buckets.size(); ++i) {
    require_within("a bucket", options.buckets[i], 1);
    if (i > 0 && options.buckets[i] <= options.buckets[i - 1]) {
      fail("Loader: buckets must rise, but {} follows {}", options.buckets[i], options.buckets[i - 1]);
    }
  }
  const std::vector<int64_t>& lengths = options.group_by_length;
  if (!lengths.empty() && std::ssize(lengths) != examples) {
    fail("Loader: group_by_length has {} lengths for {} examples", lengths.size(), examples);
  }
  for (const int64_t length : lengths) {
    require_within("a length in group_by_length", length, 0, int64_t{1} << 62);
    bucket_for(length, options);
  }
}

uint64_t draw_seed(const Shard& shard) {
  const uint64_t drawn = random::integers({}, 0, int64_t{1} << 40, DType::i64, Device::cpu()).item<int64_t>();
  return shard.common_seed ? shard.common_seed(drawn) : drawn;
}

// Worker threads that make numbered batches ahead of their use.
class Prefetcher {
 public:
  using Make = std::function<std::vector<Tensor>(int64_t number, const std::stop_token& stop)>;

  // Makes the batches from `first` up to `end`. It stays at most `ahead` batches ahead of `take`.
  Prefetcher(Make make, int64_t first, int64_t end, int64_t workers, int64_t ahead);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  // The number of the batch that `take` gives next.
  int64_t position() const { return taken_; }

  // False in a child of `fork`, which has none of the threads. The child must neither use nor destroy the prefetcher.
  bool is_in_own_process() const { return process_ == getpid(); }

  // Waits for the next batch. If making that batch threw an exception, this rethrows it.
  std::vector<Tensor> take();

 private:
  struct Outcome {
    std::vector<Tensor> batch;
    std::exception_ptr error;
  };

  void work(const std::stop_token& stop);

  pid_t process_ = getpid();
  Make make_;
  int64_t end_, ahead_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int64_t taken_, begun_;
  std::map<int64_t, Outcome> done_;
  std::vector<std::jthread> workers_;  // Declared last, so that the threads end before the members that they use.
};

struct DeleteInOwnProcess {
  void operator()(const Prefetcher* prefetcher) const {
    if (prefetcher->is_in_own_process()) delete prefetcher;
  }
};

Prefetcher::Prefetcher(Make make, int64_t first, int64_t end, int64_t workers, int64_t ahead)
    : make_(std::move(make)), end_(end), ahead_(ahead), taken_(first), begun_(first) {
  try {
    while (std::ssize(workers_) < std::min(workers, end - first)) {
      workers_.emplace_back([this](const std::stop_token& stop) {
      // Inside a parallel region, ops run on one thread. That leaves the cores to the training thread's ops.
#pragma omp parallel num_threads(1)
        work(stop);
      });
    }
  } catch (const std::system_error& error) {
    fail("Loader: cannot start {} workers: {}", workers, error.what());
  }
}

Prefetcher::~Prefetcher() {
  for (std::jthread& worker : workers_) worker.request_stop();  // Tells all to stop before joining the first.
}

void Prefetcher::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return begun_ - taken_ < ahead_; }) && begun_ < end_ &&
         !stop.stop_requested()) {
    const int64_t number = begun_++;
    lock.unlock();
    Outcome outcome;
    try {
      outcome.batch = make_(number, stop);
    } catch (...) {
      outcome.error = std::current_exception();
    }
    lock.lock();
    done_.emplace(number, std::move(outcome));
    changed_.notify_all();
  }
}

std::vector<Tensor> Prefetcher::take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return done_.contains(taken_); });
  Outcome outcome = std::move(done_.extract(taken_++).mapped());
  changed_.notify_all();
  if (outcome.error) std::rethrow_exception(outcome.error);
  return std::move(outcome.batch);
}

}  // namespace

// A loader's position, with the order and the prefetched batches that follow it. Outside code may assign to the
// position, as loading a checkpoint does. So at each batch, the order and the prefetcher are checked against it.
class Feed {
 public:
  Feed(int64_t examples, BatchMaker make, LoaderOptions options)
      : seed(on_host(static_cast<int64_t>(options.seed.value_or(0)))),
        layout(EpochLayout::of(examples, options).to_tensor()),
        own_layout_(EpochLayout::from_tensor(layout)),
        make_(std::move(make)),
        options_(std::move(options)) {}

  int64_t size() const { return own_layout_.batch_count(); }

  Position position() const { return translated(stored_position(), own_layout_); }

  void seek(int64_t to_epoch, int64_t to_batch) const {
    require_epoch(to_epoch);
    require_valid({to_batch, own_layout_});
    epoch.assign(on_host(to_epoch));
    batch.assign(on_host(to_batch));
    layout.assign(own_layout_.to_tensor());
  }

  // Returns the next batch, or no tensors if the epoch has ended.
  std::vector<Tensor> next() {
    require_eager();
    const Interceptor::Bypass bypass;  // A batch is a constant to the caller's tapes, whichever thread makes it.
    const Position stored = stored_position(), at = translated(stored, own_layout_);
    const Pass wanted{number_in(seed), number_in(epoch), at.layout};
    require_epoch(wanted.epoch);
    if (at.batch == at.layout.batch_count()) {
      stop();
      seek(wanted.epoch + 1, 0);
      return {};
    }
    std::vector<Tensor> tensors = fetch(wanted, at.batch);
    // The move happens here and not in a worker, so that only the training thread uses a GPU's stream.
    for (Tensor& tensor : tensors) tensor = tensor.to(options_.device.value_or(tensor.device()));
    batch.assign(on_host(at.batch + 1));
    if (at.layout != stored.layout) layout.assign(at.layout.to_tensor());
    return tensors;
  }

  void stop() { prefetcher_.reset(); }

  const Variable seed, epoch{on_host(0)}, batch{on_host(0)}, layout;
  int64_t loops = 0;  // How many loops over the loader have begun.

 private:
  struct Pass {
    int64_t seed, epoch;
    EpochLayout layout;
    bool operator==(const Pass&) const = default;
  };

  Position stored_position() const { return {number_in(batch), EpochLayout::from_tensor(layout)}; }

  std::vector<Tensor> fetch(const Pass& wanted, int64_t number) {
    if (!order_ || pass_ != wanted) {
      stop();
      order_.emplace(wanted.layout.examples, options_, wanted.seed, wanted.epoch, wanted.layout.shift);
      pass_ = wanted;
    }
    const auto make = [this](int64_t which, const std::stop_token& token) {
      return make_(*order_, which, options_, token);
    };
    if (options_.workers == 0) return make(number, {});
    if (!prefetcher_ || !prefetcher_->is_in_own_process() || prefetcher_->position() != number) {
      stop();
      prefetcher_.reset(new Prefetcher(make, number, wanted.layout.batch_count(), options_.workers,
                                       options_.workers * options_.prefetch));
    }
    try {
      return prefetcher_->take();
    } catch (...) {
      stop();  // The exception may destroy objects that the example function refers to.
      throw;
    }
  }

  EpochLayout own_layout_;
  BatchMaker make_;
  LoaderOptions options_;
  Pass pass_{};
  std::optional<Order> order_;
  // Declared last, so that its threads end before the members that they use.
  std::unique_ptr<Prefetcher, DeleteInOwnProcess> prefetcher_;
};

LoaderBase::LoaderBase(std::vector<Tensor> tensors, const LoaderOptions& options) {
  for (const Tensor& tensor : tensors) {
    if (tensor.ndim() == 0) fail("Loader: cannot cut {} into batches: it has no first axis", tensor.spec());
    if (tensor.shape()[0] != tensors[0].shape()[0]) {
      fail("Loader: cannot cut {} and {} into the same batches: their first sizes {} and {} differ", tensors[0].spec(),
           tensor.spec(), tensors[0].shape()[0], tensor.shape()[0]);
    }
  }
  const int64_t rows = tensors[0].shape()[0];
  check(rows, options);
  require_fields(tensors.size(), options);
  LoaderOptions settled = options;
  if (!settled.seed && settled.shuffle) settled.seed = draw_seed(options.shard);
  feed_ = std::make_shared<Feed>(rows, rows_of(std::move(tensors)), std::move(settled));
}

LoaderBase::LoaderBase(int64_t count, ExampleFunction example, const LoaderOptions& options) {
  check(count, options);
  LoaderOptions settled = options;
  if (!settled.seed) settled.seed = draw_seed(options.shard);
  if (!settled.device) settled.device = default_device();
  feed_ = std::make_shared<Feed>(count, examples_of(std::move(example)), std::move(settled));
}

int64_t LoaderBase::size() const { return feed_->size(); }

int64_t LoaderBase::epoch() const { return number_in(feed_->epoch); }

int64_t LoaderBase::batch() const { return feed_->position().batch; }

void LoaderBase::seek(int64_t epoch, int64_t batch) const {
  require_eager();
  feed_->seek(epoch, batch);
}

NamedVariables LoaderBase::state() const {
  return {{"seed", feed_->seed}, {"epoch", feed_->epoch}, {"batch", feed_->batch}, {"epoch_layout", feed_->layout}};
}

std::vector<Tensor> LoaderBase::next_of_any_epoch() const {
  if (size() == 0) fail("Loader: there is no next batch, since an epoch has none");
  std::vector<Tensor> tensors = feed_->next();
  if (tensors.empty()) tensors = feed_->next();
  return tensors;
}

LoaderBase::Loop::Loop(const LoaderBase& loader) : feed_(loader.feed_), number_(++feed_->loops) {}

LoaderBase::Loop::~Loop() {
  if (number_ == feed_->loops) feed_->stop();
}

std::vector<Tensor> LoaderBase::Loop::next() const {
  // With two nested loops, the inner loop would finish each epoch, and the outer loop would never end.
  if (number_ != feed_->loops) fail("Loader: another loop has moved its position; give each loop its own Loader");
  return feed_->next();
}

}  // namespace reel::data::detail
