// A compiled graph's CUDA graph, in whichever form is faster.
#pragma once

#include <vector>

#include "reel/device/cuda/runtime/capture.h"
#include "reel/device/cuda/runtime/timing.h"

namespace reel::cuda {

/// Branches side by side keep more of a GPU busy, but a graph without them costs less to launch. So the two forms take
/// turns in the first few launches, which are timed without waiting for them.
class Recording {
 public:
  explicit Recording(const Gpu& gpu) : gpu_(gpu) {}

  /// Makes the next launch ready, and says whether that took a capture. Throws if neither form can be captured.
  bool prepare(const Launches& launches);
  void launch();

  /// For when the addresses in the launches have changed.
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

}  // namespace reel::cuda
