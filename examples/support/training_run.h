// What goes round a training loop: checkpoints, resuming after Ctrl-C, the progress bar and TensorBoard's logs.
//
//   TrainingRun run(options.training, steps, {{"--batch-size", batch_size}}, {model, optimizer, loader});
//   while (loader.epoch() < epochs) {
//     monitor::Progress progress = run.progress("epoch", loader.size(), loader.batch());
//     for (auto [x, y] : loader) run.end_step(step(x, y), progress);
//   }
//   run.finish();
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "examples/support/interruption.h"
#include "examples/support/training_options.h"
#include "reel/core/error.h"
#include "reel/io/checkpoint.h"
#include "reel/monitor/progress.h"
#include "reel/monitor/summary_writer.h"

namespace reel::examples {

/// Something that decides a run, and so cannot change when it is resumed: an option, or the fingerprint of the data.
struct Setting {
  std::string name;
  std::variant<bool, int64_t, double, std::string> value;
};

/// A short hash of some bytes, or of the elements of an integer tensor.
std::string fingerprint(std::string_view bytes);
std::string fingerprint(const Tensor& integers);

/// Under `mpirun` all ranks use it alike, and only rank 0 touches files.
class TrainingRun {
 public:
  /// Restores `objects` if there is a checkpoint. A checkpoint of another program, seed or settings is an error, and is
  /// left unchanged. The number of `steps` may have grown.
  ///
  /// Without --checkpoint, the file's name follows from all of these, so only the same command finds it again.
  TrainingRun(const TrainingOptions& options, int64_t steps, const std::vector<Setting>& settings,
              std::vector<io::CheckpointPart> objects);

  /// The steps that have been taken, before an interruption too.
  int64_t step() const { return step_; }

  /// A bar for a stretch of `steps` steps, of which `done` are. It gives five plain lines where there is no terminal.
  monitor::Progress progress(std::string_view label, int64_t steps, int64_t done) const;

  /// Call it when the objects hold all that the next step needs. It counts the step, shows and logs the loss, and saves
  /// if that is due. After Ctrl-C it saves, and throws Interrupted.
  void end_step(const Tensor& loss, monitor::Progress& progress);

  /// A point of one of TensorBoard's curves, at the present step.
  void log(std::string_view tag, double value) const;

  /// Call it last, when the results are safe. It saves to --checkpoint, or else removes the run's own checkpoint.
  void finish();

 private:
  void find_checkpoint(const std::string& settings);
  void resume();
  Error refusal(const std::string& reason) const;
  void save();

  TrainingOptions options_;
  int64_t steps_;
  int64_t step_ = 0;
  int64_t saved_step_ = 0;
  Variable step_variable_;
  std::vector<io::CheckpointPart> objects_;
  std::filesystem::path path_;
  std::chrono::steady_clock::time_point saved_at_ = std::chrono::steady_clock::now();
  std::optional<monitor::SummaryWriter> writer_;
  Interruption interruption_;
};

}  // namespace reel::examples
