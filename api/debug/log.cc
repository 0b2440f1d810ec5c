#include "reel/debug/log.h"

#include <mutex>

#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/log.h"

namespace reel::debug {
namespace {

void log_each_run(Kernel& kernel, const KernelRequest& request) {
  const std::string implementation = kernel.implementation.empty() ? "a copy" : kernel.implementation;
  kernel.run = [run = std::move(kernel.run),
                line = message("{}: {}", request, implementation)](const Buffers& buffers) {
    logging::write(logging::Level::trace, line);
    run(buffers);
  };
}

}  // namespace

void set_log_level(LogLevel level) {
  static constinit std::mutex mutex;
  static auto* const logs_runs = new std::shared_ptr<const void>;
  const std::scoped_lock lock(mutex);
  logging::set_level(static_cast<logging::Level>(level));
  *logs_runs = level == LogLevel::trace ? inspection::switch_on(log_each_run) : nullptr;
}

void set_log_sink(std::function<void(LogLevel, std::string_view)> sink) {
  if (!sink) return logging::set_sink({});
  logging::set_sink([sink = std::move(sink)](logging::Level level, std::string_view line) {
    sink(static_cast<LogLevel>(level), line);
  });
}

}  // namespace reel::debug
