// A CUDA graph has its addresses built in. A buffer that stays where it is, such as a Variable's, is used in place. If
// it moves once, the graph is captured again. A buffer that keeps moving, such as a batch or a result, is copied to or
// from a fixed stand-in.
#include "reel/device/cuda/runtime/replay.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "reel/core/fail.h"
#include "reel/core/log.h"
#include "reel/device/cuda/runtime/capture.h"
#include "reel/device/cuda/runtime/timing.h"

namespace reel::cuda {
namespace {

// A compiled graph's CUDA graph, in the faster of two forms. Parallel branches keep more of a GPU busy, but a graph
// without branches costs less to launch. So the two forms take turns in the first few launches, which are timed without
// waiting for them.
class Recording {
 public:
  explicit Recording(const Gpu& gpu) : gpu_(gpu) {}

  // Makes the next launch ready, and returns whether that took a capture. Throws if neither form can be captured.
  bool prepare(const Launches& launches);
  void launch();

  // Drops the captured graphs. Call it when an address in the launches has changed.
  void forget();

 private:
  struct Form {
    double least_seconds() const;

    Branches branches;
    Executable executable = {};
    std::vector<std::pair<Event, Event>> runs = {};
  };

  bool is_timing() const;
  void choose();

  const Gpu& gpu_;
  std::vector<Form> forms_{{Branches::side_by_side}, {Branches::in_a_row}};  // The next to be launched is the first.
};

constexpr size_t timed_runs = 4;

double Recording::Form::least_seconds() const {
  double least = INFINITY;
  for (const auto& [start, end] : runs) least = std::min(least, seconds_between(start, end));
  return least;
}

bool Recording::is_timing() const { return forms_.size() == 2 && forms_[0].runs.size() < timed_runs; }

void Recording::choose() {
  if (forms_.size() == 1 || is_timing()) return;
  if (REEL_TRY_DRIVER(cuEventQuery, forms_[1].runs.back().second.get()) != CUDA_SUCCESS) return;
  forms_ = {std::ranges::min(forms_, {}, &Form::least_seconds)};
  forms_[0].runs.clear();
  logging::debug(forms_[0].branches == Branches::side_by_side ? "a CUDA graph's branches run side by side"
                                                              : "a CUDA graph's branches run in a row");
}

bool Recording::prepare(const Launches& launches) {
  choose();
  if (forms_[0].executable) return false;
  try {
    forms_[0].executable = capture(launches, forms_[0].branches);
    return true;
  } catch (const Error&) {
    if (forms_.size() == 1) throw;
    forms_.erase(forms_.begin());
    prepare(launches);
    return true;
  }
}

void Recording::launch() {
  const Event start = is_timing() ? record_event(gpu_) : nullptr;
  REEL_DRIVER(cuGraphLaunch, forms_[0].executable.get(), gpu_.stream());
  if (!start) return;
  forms_[0].runs.emplace_back(start, record_event(gpu_));
  std::swap(forms_[0], forms_[1]);
}

void Recording::forget() {
  for (Form& form : forms_) form.executable.reset();
}

// A capture costs about as much as this many launches. A buffer that moves twice within so many runs is assumed to keep
// moving.
constexpr int64_t settling_runs = 64;

constinit thread_local bool rehearsing = false;

struct Rehearsal {
  Rehearsal() { rehearsing = true; }
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal() { rehearsing = false; }
};

struct Slot {
  const void* address_in(const Buffers& buffers) const {
    return buffer.input ? buffers.inputs[*buffer.input] : buffers.outputs[*buffer.output];
  }

  GraphBuffer buffer;
  const void* address = nullptr;  // In the last run.
  int64_t placed_at = 0;          // The run since which it has been there.
  Storage stand_in = {};
};

class Replay {
 public:
  Replay(Gpu& gpu, Kernel graph, const std::vector<GraphBuffer>& buffers)
      : gpu_(gpu), graph_(std::move(graph)), recording_(gpu) {
    for (const GraphBuffer& buffer : buffers) {
      if (buffer.bytes > 0) slots_.push_back({buffer});
      inputs_.resize(std::max(inputs_.size(), buffer.input.value_or(0) + 1));
      outputs_.resize(std::max(outputs_.size(), buffer.output.value_or(0) + 1));
    }
  }

  void run(const Buffers& buffers) {
    const Gpu::Scope scope(gpu_);
    if (capturable_) prepare(buffers);
    if (!capturable_) return graph_.run(buffers);
    if (runs_ == 1) {
      const Rehearsal rehearsal;
      return graph_.run(buffers);
    }
    for (const Slot& slot : slots_) {
      if (slot.stand_in.data() && slot.buffer.input) copy(slot.address_in(buffers), slot.stand_in.data(), slot);
    }
    recording_.launch();
    for (const Slot& slot : slots_) {
      if (slot.stand_in.data() && slot.buffer.output)
        copy(slot.stand_in.data(), buffers.outputs[*slot.buffer.output], slot);
    }
  }

 private:
  // The first run launches each kernel by itself, so that the libraries have started before the capture. That run may
  // skip some branches, so a kernel must do all its own set-up when it is prepared.
  void prepare(const Buffers& buffers) try {
    if (std::exchange(scratch_, buffers.scratch) != buffers.scratch) recording_.forget();
    for (Slot& slot : slots_) follow(slot, slot.address_in(buffers));
    if (runs_++ == 0) return;
    const bool captured = recording_.prepare([this] { graph_.run({inputs_.data(), outputs_.data(), scratch_}); });
    if (captured && logging::debug_enabled()) {
      const auto copied = std::ranges::count_if(slots_, [](const Slot& slot) { return slot.stand_in.data(); });
      logging::debug(message("captured a CUDA graph, with {} of its {} buffers copied", copied, slots_.size()));
    }
  } catch (const Error& error) {
    capturable_ = false;
    recording_.forget();
    slots_.clear();
    logging::debug(message("a graph runs kernel by kernel, since it could not be captured: {}", error.what()));
  }

  void follow(Slot& slot, const void* address) {
    if (slot.stand_in.data() || slot.address == address) return;
    recording_.forget();
    // A Variable that shares its memory, as after `assign`, moves at its next update and then stays.
    const bool is_variable = slot.buffer.input && slot.buffer.output;
    if (slot.address && runs_ - slot.placed_at < settling_runs && (!is_variable || slot.placed_at > 0)) {
      slot.stand_in = gpu_.allocate(slot.buffer.bytes);
    }
    slot.address = slot.stand_in.data() ? slot.stand_in.data() : address;
    slot.placed_at = runs_;
    if (slot.buffer.input) inputs_[*slot.buffer.input] = slot.address;
    if (slot.buffer.output) outputs_[*slot.buffer.output] = const_cast<void*>(slot.address);
  }

  void copy(const void* source, void* destination, const Slot& slot) const {
    REEL_DRIVER(cuMemcpyDtoDAsync, address_of(destination), address_of(source), slot.buffer.bytes, gpu_.stream());
  }

  Gpu& gpu_;
  Kernel graph_;
  Recording recording_;
  std::vector<Slot> slots_;
  std::vector<const void*> inputs_;  // The addresses that the CUDA graph has.
  std::vector<void*> outputs_;
  void* scratch_ = nullptr;
  int64_t runs_ = 0;
  bool capturable_ = true;
};

}  // namespace

bool is_rehearsal() { return rehearsing; }

Kernel replayed_as_one_launch(Gpu& gpu, Kernel graph, const std::vector<GraphBuffer>& buffers) {
  Kernel kernel{.scratch_bytes = graph.scratch_bytes, .implementation = "CUDA graph"};
  kernel.run = [replay = std::make_shared<Replay>(gpu, std::move(graph), buffers)](const Buffers& given) {
    replay->run(given);
  };
  return kernel;
}

}  // namespace reel::cuda
