// A CUDA graph has its addresses built in. A buffer that stays where it is, such as a Variable's, is used in place. If
// it moves once, the graph is captured again. A buffer that keeps moving, such as a batch or a result, is copied to or
// from a fixed stand-in. Most stand-ins lie in the scratch memory, which the graphs on a GPU share.
#include "reel/device/cuda/runtime/replay.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "reel/core/fail.h"
#include "reel/core/log.h"
#include "reel/device/cuda/host/fallbacks.h"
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
  if (forms_[0].executable.graph) return false;
  try {
    forms_[0].executable = capture(launches, forms_[0].branches);
    return true;
  } catch (const Uncapturable&) {
    throw;
  } catch (const Error& error) {
    if (forms_.size() == 1) throw;
    note_fallback(Fallback::failed_capture, error.what());
    forms_.erase(forms_.begin());
    prepare(launches);
    return true;
  }
}

void Recording::launch() {
  const Event start = is_timing() ? record_event(gpu_) : nullptr;
  REEL_DRIVER(cuGraphLaunch, forms_[0].executable.graph.get(), gpu_.stream());
  for (const auto& task : forms_[0].executable.tasks) gpu_.run_aside(task);
  if (!start) return;
  forms_[0].runs.emplace_back(start, record_event(gpu_));
  std::swap(forms_[0], forms_[1]);
}

void Recording::forget() {
  for (Form& form : forms_) form.executable = {};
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
  const void* address = nullptr;  // In the CUDA graph.
  int64_t placed_at = 0;          // The run since which it has been there.
  bool has_stand_in = false;
  std::optional<size_t> room_in_scratch = {};  // The offset of a stand-in. Without one, a stand-in is in `own_room`.
  Storage own_room = {};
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
    reserve_stand_ins();
  }

  size_t scratch_bytes() const { return scratch_bytes_; }

  void run(const Buffers& buffers) {
    const Gpu::Scope scope(gpu_);
    if (capturable_) prepare(buffers);
    if (!capturable_) return graph_.run(buffers);
    if (runs_ == 1) {
      const Rehearsal rehearsal;
      return graph_.run(buffers);
    }
    for (const Slot& slot : slots_) {
      if (slot.has_stand_in && slot.buffer.input) copy(slot.address_in(buffers), slot.address, slot);
    }
    recording_.launch();
    for (const Slot& slot : slots_) {
      if (slot.has_stand_in && slot.buffer.output) copy(slot.address, buffers.outputs[*slot.buffer.output], slot);
    }
  }

 private:
  // Results nearly always move. So do arguments, which are the first inputs; the weights that follow them stay, so the
  // inputs get only a little room.
  void reserve_stand_ins() {
    reserve_scratch(scratch_bytes_, graph_.scratch_bytes);
    size_t room_for_inputs = graph_.scratch_bytes / 16;
    for (Slot& slot : slots_) {
      const GraphBuffer& buffer = slot.buffer;
      if (buffer.input && (buffer.output || buffer.bytes > room_for_inputs)) continue;
      if (buffer.input) room_for_inputs -= buffer.bytes;
      slot.room_in_scratch = reserve_scratch(scratch_bytes_, buffer.bytes);
    }
  }

  // The first run launches each kernel by itself, so that the libraries have started before the capture. That run may
  // skip some branches, so a kernel must do all its own set-up when it is prepared.
  void prepare(const Buffers& buffers) try {
    if (std::exchange(scratch_, buffers.scratch) != buffers.scratch) recording_.forget();
    for (Slot& slot : slots_) follow(slot, slot.address_in(buffers));
    if (runs_++ == 0) return;
    const bool captured = recording_.prepare([this] { graph_.run({inputs_.data(), outputs_.data(), scratch_}); });
    if (captured && logging::debug_enabled()) {
      const auto copied = std::ranges::count(slots_, true, &Slot::has_stand_in);
      logging::debug(message("captured a CUDA graph, with {} of its {} buffers copied", copied, slots_.size()));
    }
  } catch (const Error& error) {
    capturable_ = false;
    recording_.forget();
    slots_.clear();
    const bool is_known_limit = dynamic_cast<const Uncapturable*>(&error) != nullptr;
    note_fallback(is_known_limit ? Fallback::uncapturable_step : Fallback::failed_capture, error.what());
  }

  void follow(Slot& slot, const void* address) {
    // A Variable that shares its memory, as after `assign`, moves at its next update and then stays.
    const bool is_variable = slot.buffer.input && slot.buffer.output;
    const bool has_moved = !slot.has_stand_in && slot.address && slot.address != address;
    if (has_moved && runs_ - slot.placed_at < settling_runs && (!is_variable || slot.placed_at > 0)) {
      if (!slot.room_in_scratch) slot.own_room = gpu_.allocate(slot.buffer.bytes);
      slot.has_stand_in = true;
    }
    if (slot.has_stand_in) {
      address = slot.room_in_scratch ? static_cast<std::byte*>(scratch_) + *slot.room_in_scratch : slot.own_room.data();
    }
    if (slot.address == address) return;
    recording_.forget();
    slot.address = address;
    slot.placed_at = runs_;
    if (slot.buffer.input) inputs_[*slot.buffer.input] = slot.address;
    if (slot.buffer.output) outputs_[*slot.buffer.output] = const_cast<void*>(slot.address);
  }

  void copy(const void* source, const void* destination, const Slot& slot) const {
    REEL_DRIVER(cuMemcpyDtoDAsync, address_of(destination), address_of(source), slot.buffer.bytes, gpu_.stream());
  }

  Gpu& gpu_;
  Kernel graph_;
  Recording recording_;
  std::vector<Slot> slots_;
  std::vector<const void*> inputs_;  // The addresses that the CUDA graph has.
  std::vector<void*> outputs_;
  void* scratch_ = nullptr;
  size_t scratch_bytes_ = 0;
  int64_t runs_ = 0;
  bool capturable_ = true;
};

}  // namespace

bool is_rehearsal() { return rehearsing; }

Kernel replayed_as_one_launch(Gpu& gpu, Kernel graph, const std::vector<GraphBuffer>& buffers) {
  const auto replay = std::make_shared<Replay>(gpu, std::move(graph), buffers);
  return {.run = [replay](const Buffers& given) { replay->run(given); },
          .scratch_bytes = replay->scratch_bytes(),
          .implementation = "CUDA graph"};
}

}  // namespace reel::cuda
