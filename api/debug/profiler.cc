#include "reel/debug/profiler.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <unordered_map>

#include "reel/core/allocator.h"
#include "reel/core/atomic_file.h"
#include "reel/core/fail.h"
#include "reel/core/inspection.h"

namespace reel::debug {
namespace {

// What a Profiler has recorded.
struct Profile {
  // A kernel for one set of shapes, and the totals of its runs.
  struct Kernel {
    ProfileRow totals;
    std::string call;  // The op's name with the shapes.
    std::string implementation;
    size_t peak_bytes = 0;
  };

  struct Event {
    size_t kernel;
    int64_t thread;
    double start, duration;  // In seconds, from the profile's start.
    size_t bytes_in_use;
  };

  std::vector<ProfileRow> rows(bool by_shape) const;
  size_t peak_bytes(Device device) const;
  std::string table(bool by_shape) const;
  void save_trace(const std::filesystem::path& path) const;

  std::vector<Kernel> kernels;
  std::vector<Event> events;
  double seconds = 0;
};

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

// The name of a user's op may hold any bytes.
std::string as_json(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

int process_of(Device device) { return device == Device::cpu() ? 1 : 2 + device.ordinal(); }

// The fields of an event that are the same for all runs of the kernel.
std::string fields_of(const Profile::Kernel& kernel) {
  return message(R"("ph":"X","cat":"kernel","name":{},"pid":{},"args":{{"call":{},"implementation":{}}})",
                 as_json(kernel.totals.name), process_of(kernel.totals.device), as_json(kernel.call),
                 as_json(kernel.implementation));
}

// In Chrome's trace format, each device is a process, so that it has its own tracks and its own counter of memory.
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

// How many kernels a GPU may fall behind before the profiler waits for it.
constexpr size_t most_pending = 4096;

// An element that is broadcast counts once.
int64_t bytes_of(const Specs& specs) {
  int64_t total = 0;
  for (const TensorSpec& spec : specs) {
    auto bytes = static_cast<int64_t>(spec.size() == 0 ? 0 : itemsize(spec.dtype));
    for (int64_t axis = 0; axis < spec.ndim(); ++axis) bytes *= spec.strides[axis] == 0 ? 1 : spec.shape[axis];
    total += bytes;
  }
  return total;
}

int64_t this_thread() {
  thread_local const int64_t id = syscall(SYS_gettid);
  return id;
}

}  // namespace

// The wrapped kernels share ownership of the Recorder, since they may outlive the Profiler.
class Profiler::Recorder : public std::enable_shared_from_this<Recorder> {
 public:
  explicit Recorder(const ProfilerOptions& given) : options(given) {}

  void start() {
    switched_on_ = inspection::switch_on(
        [self = shared_from_this()](Kernel& kernel, const KernelRequest& request) { self->wrap(kernel, request); });
  }

  void stop() {
    std::shared_ptr<const void> last;  // Released after `mutex_`, since wrappers are called under another lock.
    const std::scoped_lock lock(mutex_);
    last = std::move(switched_on_);
    if (!stopped_at_) stopped_at_ = seconds_now();
  }

  void reset() {
    const std::scoped_lock lock(mutex_);
    pending_.clear();
    profile_.events.clear();
    for (Profile::Kernel& kernel : profile_.kernels) {
      kernel.totals = {kernel.totals.name, kernel.totals.device};
      kernel.peak_bytes = 0;
    }
    started_at_ = stopped_at_.value_or(seconds_now());
  }

  auto read(const auto& reader) {
    const std::scoped_lock lock(mutex_);
    settle(0);
    profile_.seconds = stopped_at_.value_or(seconds_now()) - started_at_;
    return reader(std::as_const(profile_));
  }

  const ProfilerOptions options;

 private:
  struct Run {
    Profile::Event event;
    int64_t bytes;
    std::function<Backend::Interval()> interval;
  };

  void wrap(Kernel& kernel, const KernelRequest& request) {
    const Device device = request.inputs[0].device;
    const std::scoped_lock lock(mutex_);
    const auto [known, is_new] = positions_.try_emplace(format_as(request), profile_.kernels.size());
    if (is_new) profile_.kernels.push_back({{request.name(), device}, known->first, kernel.implementation});
    kernel.run = [self = shared_from_this(), run = std::move(kernel.run), device, position = known->second,
                  bytes = bytes_of(request.inputs) + bytes_of(request.outputs)](const Buffers& buffers) {
      Backend& backend = backend_for(device);
      const Profile::Event event{position, this_thread(), 0, 0, backend.allocator().stats().bytes_in_use};
      self->add({event, bytes, backend.timed([&] { run(buffers); })});
    };
  }

  void add(Run run) {
    const std::scoped_lock lock(mutex_);
    if (stopped_at_) return;
    pending_.push_back(std::move(run));
    settle(most_pending);
  }

  void settle(size_t left) {
    while (pending_.size() > left) {
      Run run = std::move(pending_.front());
      pending_.pop_front();
      const auto [start, duration] = run.interval();
      Profile::Kernel& kernel = profile_.kernels[run.event.kernel];
      ++kernel.totals.calls;
      kernel.totals.seconds += duration;
      kernel.totals.bytes += run.bytes;
      kernel.peak_bytes = std::max(kernel.peak_bytes, run.event.bytes_in_use);
      run.event.start = std::max(start - started_at_, 0.0);
      run.event.duration = duration;
      if (profile_.events.size() < options.max_events) profile_.events.push_back(run.event);
    }
  }

  std::mutex mutex_;
  std::shared_ptr<const void> switched_on_;
  double started_at_ = seconds_now();
  std::optional<double> stopped_at_;
  Profile profile_;
  std::unordered_map<std::string, size_t> positions_;  // Each call's position in `profile_.kernels`.
  std::deque<Run> pending_;
};

Profiler::Profiler(const ProfilerOptions& options) : recorder_(std::make_shared<Recorder>(options)) {
  recorder_->start();
}

Profiler::~Profiler() { stop(); }

void Profiler::stop() { recorder_->stop(); }

void Profiler::reset() { recorder_->reset(); }

std::vector<ProfileRow> Profiler::rows() const {
  return recorder_->read([&](const Profile& profile) { return profile.rows(recorder_->options.by_shape); });
}

size_t Profiler::peak_bytes(Device device) const {
  return recorder_->read([&](const Profile& profile) { return profile.peak_bytes(device); });
}

std::string Profiler::table() const {
  return recorder_->read([&](const Profile& profile) { return profile.table(recorder_->options.by_shape); });
}

void Profiler::save_trace(const std::filesystem::path& path) const {
  recorder_->read([&](const Profile& profile) { profile.save_trace(path); });
}

}  // namespace reel::debug
