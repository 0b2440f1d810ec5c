#include <algorithm>
#include <functional>
#include <map>

#include "reel/core/fail.h"
#include "reel/debug/profile.h"

namespace reel::debug {

std::vector<ProfileRow> Profile::rows(bool by_shape) const {
  std::map<std::string, ProfileRow> merged;
  for (const auto& [totals, call, implementation, peak] : kernels) {
    if (totals.calls == 0) continue;
    const std::string name = by_shape ? call.substr(0, call.rfind(" on ")) : totals.name;
    ProfileRow& row = merged.try_emplace(message("{} {}", totals.device, name), name, totals.device).first->second;
    row.calls += totals.calls;
    row.seconds += totals.seconds;
    row.bytes += totals.bytes;
  }
  std::vector<ProfileRow> sorted;
  sorted.reserve(merged.size());
  for (const auto& [key, row] : merged) sorted.push_back(row);
  std::ranges::stable_sort(sorted, std::greater(), &ProfileRow::seconds);
  return sorted;
}

size_t Profile::peak_bytes(Device device) const {
  size_t peak = 0;
  for (const Kernel& kernel : kernels) peak = std::max(peak, kernel.totals.device == device ? kernel.peak_bytes : 0);
  return peak;
}

std::string Profile::table(bool by_shape) const {
  const std::vector<ProfileRow> all = rows(by_shape);
  double total = 0;
  std::vector<Device> devices;
  for (const ProfileRow& row : all) {
    total += row.seconds;
    if (std::ranges::find(devices, row.device) == devices.end()) devices.push_back(row.device);
  }
  std::string text = "   total ms   share     calls   us a call          MB      GB/s  device  op\n";
  for (const auto& [name, device, calls, time, bytes] : all) {
    const auto size = static_cast<double>(bytes);
    text += message("{:11.3f} {:6.1f}% {:9} {:11.2f} {:11.2f} {:9.1f}  {:6}  {}\n", time * 1e3,
                    total > 0 ? 100 * time / total : 0, calls, time * 1e6 / static_cast<double>(calls), size / 1e6,
                    time > 0 ? size / time / 1e9 : 0, device, name);
  }
  text += message("kernels took {:.3f} ms, in {:.3f} ms of the clock\n", total * 1e3, seconds * 1e3);
  for (const Device device : devices) {
    text += message("peak memory on {}: {:.2f} MB\n", device, static_cast<double>(peak_bytes(device)) / 1e6);
  }
  return text;
}

}  // namespace reel::debug
