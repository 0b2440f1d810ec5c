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

/// A number to show. A tensor has one element, and is read only when it is shown, so a GPU is seldom waited for.
struct NamedValue {
  NamedValue(std::string given_name, Scalar number) : name(std::move(given_name)), value(number.real()) {}
  NamedValue(std::string given_name, Tensor tensor) : name(std::move(given_name)), value(std::move(tensor)) {}

  std::string name;
  std::variant<double, Tensor> value;
};

struct ProgressOptions {
  int64_t done = 0;  ///< The steps that an earlier run has taken.

  /// If the output is not a terminal, so many plain lines are spread over the steps, as for a log file.
  int64_t log_lines = 0;

  std::FILE* output = stderr;
};

/// On a terminal it keeps one line up to date, at most ten times a second. Elsewhere it is quiet.
class Progress {
 public:
  Progress(std::string_view label, int64_t steps, const ProgressOptions& options = {});
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Counts one step. The values, if there are any, replace those that are shown. The last step ends the line.
  void advance(std::vector<NamedValue> values = {});

  /// Writes a line of your own to the output, terminal or not, and keeps the bar below it.
  void print(std::string_view line);

  /// The time since this was made.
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
  size_t drawn_width_ = 0;  // Of the line that the cursor is on.
};

}  // namespace reel::monitor

#pragma GCC visibility pop
