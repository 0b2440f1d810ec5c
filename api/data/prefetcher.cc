#include "reel/data/prefetcher.h"

#include <algorithm>
#include <system_error>

#include "reel/core/fail.h"

namespace reel::data::detail {

Prefetcher::Prefetcher(Make make, int64_t first, int64_t end, int64_t workers, int64_t ahead)
    : make_(std::move(make)), end_(end), ahead_(ahead), taken_(first), begun_(first) {
  try {
    while (std::ssize(workers_) < std::min(workers, end - first)) {
      workers_.emplace_back([this](const std::stop_token& stop) {
      // Inside a parallel region, ops keep to their own thread, and leave the cores to the training thread's team.
#pragma omp parallel num_threads(1)
        work(stop);
      });
    }
  } catch (const std::system_error& error) {
    fail("Loader: cannot start {} workers: {}", workers, error.what());
  }
}

Prefetcher::~Prefetcher() {
  for (std::jthread& worker : workers_) worker.request_stop();  // All of them, before waiting for the first.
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

}  // namespace reel::data::detail
