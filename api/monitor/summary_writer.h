// Logs for TensorBoard.
//
//   const monitor::SummaryWriter writer("runs/first");  // tensorboard --logdir runs
//   writer.add_scalar("train/loss", loss, step);
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "reel/core/tensor.h"

namespace reel::monitor {
class EventFile;
}

#pragma GCC visibility push(default)

namespace reel::monitor {

struct SummaryWriterOptions {
  /// For a resumed run: TensorBoard hides what earlier writers logged in the folder from this step on.
  std::optional<int64_t> purge_step = {};
};

/// Writes a new event file in a folder, and creates the folder if needed. Entries are not buffered, so none is lost if
/// the program crashes. If an entry cannot be written, the call throws and the earlier entries stay readable. Copies of
/// a writer share its file, and any number of threads may use them.
class SummaryWriter {
 public:
  explicit SummaryWriter(const std::filesystem::path& folder, const SummaryWriterOptions& options = {});

  /// Logs one point of a curve, as f32. The tag must be UTF-8. The part of a tag before a slash names a section.
  void add_scalar(std::string_view tag, double value, int64_t step) const;
  void add_scalar(std::string_view tag, const Tensor& value, int64_t step) const;

  /// Logs a histogram of the finite elements, with `bins` bins of equal width.
  void add_histogram(std::string_view tag, const Tensor& values, int64_t step, int64_t bins = 30) const;

  /// Waits until all entries are on the disk, where they also survive a crash of the machine.
  void flush() const;

  /// The path of the event file.
  const std::filesystem::path& path() const;

 private:
  std::shared_ptr<EventFile> file_;
};

}  // namespace reel::monitor

#pragma GCC visibility pop
