// The library's log, on standard error or in the host program's sink. It holds only warnings unless the environment
// variable REEL_LOG names another level, such as `debug` or `off`.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace reel::logging {

/// The numbers are spdlog's.
enum class Level : uint8_t { trace = 0, debug = 1, warn = 3, off = 6 };

/// Whether a line of this level is written. Ask before building a message.
bool enabled(Level level);
inline bool debug_enabled() { return enabled(Level::debug); }

/// Each of these writes one line.
void write(Level level, std::string_view message);
inline void debug(std::string_view message) { write(Level::debug, message); }
inline void warn(std::string_view message) { write(Level::warn, message); }

void set_level(Level level);

/// An empty `sink` stands for standard error.
void set_sink(std::function<void(Level, std::string_view)> sink);

}  // namespace reel::logging
