#include "reel/distributed/transport/transport.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <utility>

namespace reel::distributed {

void HostTransport::run(const Exchange& exchange, const void* input, void* output) {
  const auto& [collective, intent] = exchange;
  if (!channel_) {
    if (collective.count > 0) std::memmove(output, input, collective.count * itemsize(collective.dtype));
    return;
  }
  wait();
  if (!intent.empty()) channel_->agree(intent);
  channel_->exchange(collective, input, output);
}

void HostTransport::start(const Exchange& exchange, std::shared_ptr<Storage> data) {
  if (!channel_ || !channel_->allows_threads()) return run(exchange, data->data(), data->data());
  const std::scoped_lock lock(mutex_);
  if (!worker_.joinable()) worker_ = std::thread([this] { work(); });
  if (!failure_) tasks_.push_back({exchange, std::move(data)});
  changed_.notify_all();
}

void HostTransport::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return tasks_.empty(); });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void HostTransport::work() {
  for (std::unique_lock lock(mutex_);; changed_.notify_all()) {
    changed_.wait(lock, [&] { return !tasks_.empty(); });
    const auto& [exchange, data] = tasks_.front();
    lock.unlock();
    try {
      channel_->agree(exchange.intent);
      channel_->exchange(exchange.collective, data->data(), data->data());
      lock.lock();
      tasks_.pop_front();
    } catch (...) {
      lock.lock();
      failure_ = std::current_exception();
      tasks_.clear();
    }
  }
}

void GpuTransport::run(const Exchange& exchange, const void* input, void* output) {
  communicator_.run(exchange.collective, agreement_on(exchange.intent), input, output);
}

void GpuTransport::start(const Exchange& exchange, std::shared_ptr<Storage> data) {
  void* address = data->data();
  busy_.insert(std::move(data));
  communicator_.start(exchange.collective, agreement_on(exchange.intent), address);
}

void GpuTransport::wait() {
  communicator_.wait();
  busy_.clear();
}

cuda::Communicator::Prelude GpuTransport::agreement_on(const std::string& intent) {
  if (!channel_ || intent.empty()) return {};
  const auto agree = [](void* argument) {
    const auto& [channel, words] = *static_cast<const Agreement*>(argument);
    try {
      channel->agree(words);
    } catch (const std::exception& error) {
      // The collective is already queued, and would hang or overrun its memory.
      std::fprintf(stderr, "%s\n", error.what());
      std::fflush(nullptr);
      std::_Exit(EXIT_FAILURE);
    }
  };
  return {agree, const_cast<Agreement*>(&*agreements_.emplace(channel_, intent).first)};
}

}  // namespace reel::distributed
