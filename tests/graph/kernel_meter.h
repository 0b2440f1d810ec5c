// KernelMeter: counts what kernels do, so that a test can check growth without a clock.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

#include "reel/core/inspection.h"

namespace reel::testing {

/// Counts the kernels that run on this thread while it lives.
class KernelMeter {
 public:
  struct Reading {
    size_t runs = 0;
    size_t new_bytes = 0;      ///< Of the outputs that were not written in place, over an input.
    size_t copied_bytes = 0;   ///< Of the outputs of plain copies.
    size_t written_bytes = 0;  ///< Of all outputs. For a scatter that runs in place, only of its updates.
  };

  /// What `action` adds in its second run. The first run may trace and compile.
  Reading of(const auto& action) {
    action();
    return of_first_run(action);
  }

  Reading of_first_run(const auto& action) {
    *reading_ = {};
    action();
    return *reading_;
  }

 private:
  static void wrap(const std::shared_ptr<Reading>& reading, Kernel& kernel, const KernelRequest& request) {
    if (!kernel.run) return;
    const size_t updates = request.op.updates_first_input ? request.inputs[2].bytes() : 0;
    kernel.run = [reading, updates, run = std::move(kernel.run), inputs = request.inputs.size(),
                  outputs = request.outputs, is_copy = request.op.name == "contiguous"](const Buffers& buffers) {
      ++reading->runs;
      for (size_t i = 0; i < outputs.size(); ++i) {
        const bool in_place = std::count(buffers.inputs, buffers.inputs + inputs, buffers.outputs[i]) > 0;
        reading->new_bytes += in_place ? 0 : outputs[i].bytes();
        reading->written_bytes += in_place && updates > 0 ? updates : outputs[i].bytes();
        reading->copied_bytes += is_copy ? outputs[i].bytes() : 0;
      }
      run(buffers);
    };
  }

  std::shared_ptr<Reading> reading_ = std::make_shared<Reading>();
  std::shared_ptr<const void> switched_on_ = inspection::switch_on(
      [reading = reading_](Kernel& kernel, const KernelRequest& request) { wrap(reading, kernel, request); });
};

}  // namespace reel::testing
