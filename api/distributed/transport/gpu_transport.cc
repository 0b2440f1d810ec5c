#include "reel/distributed/transport/gpu_transport.h"

#include <cstdio>
#include <cstdlib>
#include <exception>

namespace reel::distributed {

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
  if (!channel_) return {};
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
