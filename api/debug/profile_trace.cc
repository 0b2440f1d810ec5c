// Chrome's trace format. Each device is a process, so that it has its own tracks and its own counter of memory.

#include <map>
#include <nlohmann/json.hpp>
#include <span>

#include "reel/core/atomic_file.h"
#include "reel/core/fail.h"
#include "reel/debug/profile.h"

namespace reel::debug {
namespace {

// The name of a user's op may hold any bytes.
std::string as_json(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

int process_of(Device device) { return device == Device::cpu() ? 1 : 2 + device.ordinal(); }

// All of an event that does not change from run to run.
std::string fields_of(const Profile::Kernel& kernel) {
  return message(R"("ph":"X","cat":"kernel","name":{},"pid":{},"args":{{"call":{},"implementation":{}}})",
                 as_json(kernel.totals.name), process_of(kernel.totals.device), as_json(kernel.call),
                 as_json(kernel.implementation));
}

}  // namespace

void Profile::save_trace(const std::filesystem::path& path) const try {
  AtomicFile file(path);
  std::string text = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const auto flush = [&] {
    file.write(std::as_bytes(std::span(text)));
    text.clear();
  };
  const char* separator = "\n";
  const auto add = [&](const std::string& fields) {
    text += message("{}{{{}}}", std::exchange(separator, ",\n"), fields);
  };

  std::vector<std::string> fields;
  fields.reserve(kernels.size());
  for (const Kernel& kernel : kernels) fields.push_back(fields_of(kernel));
  std::map<int, size_t> in_use;
  for (const auto& [kernel, thread, start, duration, bytes] : events) {
    const Device device = kernels[kernel].totals.device;
    const int process = process_of(device);
    const auto [last, is_new] = in_use.try_emplace(process, bytes);
    if (is_new) add(message(R"("ph":"M","name":"process_name","pid":{},"args":{{"name":"{}"}})", process, device));
    if (std::exchange(last->second, bytes) != bytes || is_new) {
      add(message(R"("ph":"C","name":"memory","pid":{},"ts":{:.3f},"args":{{"bytes":{}}})", process, start * 1e6,
                  bytes));
    }
    add(message(R"({},"tid":{},"ts":{:.3f},"dur":{:.3f})", fields[kernel], device == Device::cpu() ? thread : process,
                start * 1e6, duration * 1e6));
    if (text.size() > size_t{1} << 20) flush();
  }
  text += "\n]}\n";
  flush();
  file.commit();
} catch (const Error& error) {
  fail("save_trace: cannot write {}: {}", path.string(), error.what());
}

}  // namespace reel::debug
