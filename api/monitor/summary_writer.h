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

#pragma GCC visibility push(default)

namespace reel::monitor {

class EventFile;

struct SummaryWriterOptions {
  /// For a resumed run: TensorBoard hides what earlier writers logged in the folder from this step on.
  std::optional<int64_t> purge_step = {};
};

/// Writes a new event file in a folder, which it makes if need be. Each entry goes to the operating system at once, so
/// a crash of the program loses none. One that cannot be written is an error, and leaves the earlier ones whole.
/// Copies share the file, and any number of threads may use them.
class SummaryWriter {
 public:
  explicit SummaryWriter(const std::filesystem::path& folder, const SummaryWriterOptions& options = {});

  /// A point of a curve, which is stored as f32. A tag is UTF-8, and what comes before a slash in it names a section.
  void add_scalar(std::string_view tag, double value, int64_t step) const;
  void add_scalar(std::string_view tag, const Tensor& value, int64_t step) const;

  /// The distribution of the finite elements, in `bins` bins of one width.
  void add_histogram(std::string_view tag, const Tensor& values, int64_t step, int64_t bins = 30) const;

  /// Waits until all entries are on the disk, where they also survive a crash of the machine.
  void flush() const;

  const std::filesystem::path& path() const;

 private:
  std::shared_ptr<EventFile> file_;
};

}  // namespace reel::monitor

#pragma GCC visibility pop
