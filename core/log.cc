#include "reel/core/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/callback_sink.h>
#include <spdlog/sinks/dist_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdlib>
#include <memory>

namespace reel::logging {
namespace {

// Kept out of spdlog's registry, which belongs to the host program.
struct Log {
  Log() {
    sinks->add_sink(std::make_shared<spdlog::sinks::stderr_sink_st>());
    logger.set_level(spdlog::level::warn);
    const char* name = std::getenv("REEL_LOG");
    if (!name || *name == 0) return;
    const spdlog::level::level_enum level = spdlog::level::from_str(name);
    if (level != spdlog::level::off || name == std::string_view("off")) {
      logger.set_level(level);
    } else {
      logger.warn("REEL_LOG is '{}', but must be trace, debug, warn or off", name);
    }
  }

  std::shared_ptr<spdlog::sinks::dist_sink_mt> sinks = std::make_shared<spdlog::sinks::dist_sink_mt>();
  spdlog::logger logger{"reel", sinks};
};

Log& log() {
  static auto* const instance = new Log;  // Never destroyed, so that it works at exit.
  return *instance;
}

spdlog::level::level_enum converted(Level level) { return static_cast<spdlog::level::level_enum>(level); }

}  // namespace

bool enabled(Level level) { return log().logger.should_log(converted(level)); }

void write(Level level, std::string_view message) { log().logger.log(converted(level), message); }

void set_level(Level level) { log().logger.set_level(converted(level)); }

void set_sink(std::function<void(Level, std::string_view)> sink) {
  if (!sink) return log().sinks->set_sinks({std::make_shared<spdlog::sinks::stderr_sink_st>()});
  const auto pass_on = [sink = std::move(sink)](const spdlog::details::log_msg& line) {
    sink(static_cast<Level>(line.level), {line.payload.data(), line.payload.size()});
  };
  log().sinks->set_sinks({std::make_shared<spdlog::sinks::callback_sink_st>(pass_on)});
}

}  // namespace reel::logging
