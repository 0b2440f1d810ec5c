// Reel's log, which goes through spdlog. REEL_LOG in the environment sets the initial level.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#pragma GCC visibility push(default)

namespace reel::debug {

/// Each level also logs the messages of the levels after it. The numbers are spdlog's.
enum class LogLevel : uint8_t {
  trace = 0,  ///< Every op that runs, and every kernel of a graph, with its shapes and its implementation.
  debug = 1,  ///< Each kernel and each graph once, as it is prepared.
  warn = 3,   ///< The default.
  off = 6,
};

void set_log_level(LogLevel level);

/// Sends the log to `sink` instead of standard error. An empty `sink` restores standard error. A line has no timestamp
/// and no newline. The sink is called by one thread at a time, and must not use Reel.
void set_log_sink(std::function<void(LogLevel level, std::string_view line)> sink);

}  // namespace reel::debug

#pragma GCC visibility pop
