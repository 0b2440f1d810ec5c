// A progress bar for a loop.
//
//   monitor::Progress progress("epoch 1", loader.size(), {.done = loader.batch()});
//   for (auto [images, labels] : loader) progress.advance({{"loss", step(images, labels)}});
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "reel/core/scalar.h"
#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::monitor {

/// A number to show beside the bar. A tensor must have one element. It is read only when it is shown, so the loop
/// seldom waits for a GPU.
struct NamedValue {
  NamedValue(std::string given_name, Scalar number) : name(std::move(given_name)), value(number.real()) {}
  NamedValue(std::string given_name, Tensor tensor) : name(std::move(given_name)), value(std::move(tensor)) {}

  std::string name;
  std::variant<double, Tensor> value;
};

struct ProgressOptions {
  int64_t done = 0;  ///< The steps that are already done, when a run resumes.

  /// The number of plain lines to print, evenly spread over the steps, when the output is a log file or a pipe.
  int64_t log_lines = 0;

  std::FILE* output = stderr;
};

/// On a terminal, redraws one line at most ten times a second. On other outputs it prints only the `log_lines`.
class Progress {
 public:
  Progress(std::string_view label, int64_t steps, const ProgressOptions& options = {});
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Counts one step. Any values that are given replace the values on show. The last step ends the line.
  void advance(std::vector<NamedValue> values = {});

  /// Prints a line of your own, on any kind of output. On a terminal the bar is redrawn below it.
  void print(std::string_view line);

  /// The seconds since the bar was constructed.
  double seconds() const;

 private:
  std::string values_text() const;
  std::string bar_text(size_t columns) const;
  void draw();
  void write(std::string_view text) const;

  std::string label_;
  int64_t steps_;
  ProgressOptions options_;
  int64_t done_;
  std::vector<NamedValue> values_;
  double start_;  // In seconds, since <chrono> would add a third to the time that reel.h takes to compile.
  bool on_terminal_ = false;
  double drawn_at_ = 0;
  size_t drawn_width_ = 0;  // The width of the bar on the current line, or 0 if there is no bar.
};

}  // namespace reel::monitor

#pragma GCC visibility pop
