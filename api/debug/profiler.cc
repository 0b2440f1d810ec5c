#include "reel/debug/profiler.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <deque>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "reel/core/allocator.h"
#include "reel/core/inspection.h"
#include "reel/debug/profile.h"

namespace reel::debug {
namespace {

// A GPU may be so many kernels behind before the profiler waits for it.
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

// Wrapped kernels hold it, and may outlive the Profiler.
class Profiler::Recorder : public std::enable_shared_from_this<Recorder> {
 public:
  explicit Recorder(const ProfilerOptions& given) : options(given) {}

  void start() {
    switched_on_ = inspection::switch_on(
        [self = shared_from_this()](Kernel& kernel, const KernelRequest& request) { self->wrap(kernel, request); });
  }

  void stop() {
    std::shared_ptr<const void> last;  // Released after the lock, since wrappers are called under another.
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
  std::unordered_map<std::string, size_t> positions_;  // Of the profile's kernels, by their calls.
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
