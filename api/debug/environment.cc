// The environment variables that switch the tools on for a whole program.

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <string_view>

#include "reel/core/inspection.h"
#include "reel/core/log.h"
#include "reel/debug/log.h"
#include "reel/debug/nan_guard.h"
#include "reel/debug/profiler.h"

namespace reel {
namespace {

// The value of an environment variable. It is empty if the variable is unset, "0", "off" or "false".
std::string_view setting(const char* name) {
  const char* found = std::getenv(name);
  const std::string_view value = found ? found : "";
  return value == "0" || value == "off" || value == "false" ? "" : value;
}

bool only_says_yes(std::string_view value) { return value == "1" || value == "on" || value == "true"; }

// The tools are never destroyed, since ops may run to the very end.
struct WholeRun {
  std::optional<debug::NanGuard> guard;
  std::optional<debug::Profiler> profiler;
  std::filesystem::path trace;
  std::shared_ptr<const void> watches_for_gpu;
};
constinit WholeRun* whole_run = nullptr;

void finish_profile() {
  if (!whole_run->profiler) return;
  try {
    whole_run->profiler->stop();
    std::fputs(whole_run->profiler->table().c_str(), stderr);
    if (!whole_run->trace.empty()) whole_run->profiler->save_trace(whole_run->trace);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "REEL_PROFILE: %s\n", error.what());
  }
  whole_run->profiler.reset();
}

void start_profile(std::string_view trace) {
  std::error_code ignored;
  if (!only_says_yes(trace)) whole_run->trace = std::filesystem::absolute(trace, ignored);
  whole_run->profiler.emplace();
  std::atexit(finish_profile);
  // A GPU's events must be read before its driver's exit handler runs. Exit handlers run in reverse order, so the
  // handler is registered again once the driver has started.
  whole_run->watches_for_gpu = inspection::switch_on([](Kernel& /*kernel*/, const KernelRequest& request) {
    static std::once_flag once;
    if (backend_for(request.inputs[0].device).is_asynchronous())
      std::call_once(once, [] { std::atexit(finish_profile); });
  });
}

}  // namespace

void inspection::start_from_environment() {
  whole_run = new WholeRun;
  if (!setting("REEL_NAN_GUARD").empty()) whole_run->guard.emplace();
  if (const std::string_view trace = setting("REEL_PROFILE"); !trace.empty()) start_profile(trace);
  if (logging::enabled(logging::Level::trace)) debug::set_log_level(debug::LogLevel::trace);
}

}  // namespace reel
