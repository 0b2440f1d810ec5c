#include "reel/monitor/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"

namespace reel::monitor {
namespace {

std::string on_one_line(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return line;
}

// An upper bound on the terminal columns that a byte of UTF-8 adds. A character of three or four bytes may be wide.
size_t columns_of(char byte) {
  const auto bits = static_cast<unsigned char>(byte);
  return bits >= 0xe0 ? 2 : (bits & 0xc0) == 0x80 ? 0 : 1;
}

size_t width_of(std::string_view text) {
  size_t width = 0;
  for (const char byte : text) width += columns_of(byte);
  return width;
}

std::string_view cut_to(std::string_view text, size_t columns) {
  size_t size = 0;
  for (size_t width = 0; size < text.size() && (width += columns_of(text[size])) <= columns;) ++size;
  return text.substr(0, size);
}

// The last column stays free, since writing there makes some terminals start a new line.
size_t usable_columns(std::FILE* terminal) {
  winsize size{};
  return (ioctl(fileno(terminal), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80) - 1;
}

std::string clock_text(double seconds) {
  const auto whole = static_cast<int64_t>(std::min(seconds, 1e9));
  return whole < 3600 ? message("{}:{:02}", whole / 60, whole % 60)
                      : message("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string number_text(double value) {
  if (value == std::trunc(value) && std::abs(value) < 1e9) return message("{:.0f}", value);
  return std::abs(value) >= 0.01 && std::abs(value) < 1e5 ? message("{:.4f}", value) : message("{:.2e}", value);
}

// How many parts are complete if the steps are divided into `parts` equal parts.
int64_t parts_done(int64_t done, int64_t steps, int64_t parts) {
  return done >= steps ? parts : static_cast<int64_t>(static_cast<long double>(done) * parts / steps);
}

}  // namespace

Progress::Progress(std::string_view label, int64_t steps, const ProgressOptions& options)
    : label_(on_one_line(label)), steps_(steps), options_(options), done_(options.done), start_(seconds_now()) {
  if (done_ < 0 || done_ > steps) fail("Progress: cannot have done {} of {} steps", done_, steps);
  if (options.log_lines < 0) fail("Progress: log_lines is {}, but must be at least 0", options.log_lines);
  if (!options.output) fail("Progress: the output is null");
  // mpirun gives each rank a pseudo-terminal, even when its own output goes to a file.
  on_terminal_ = isatty(fileno(options.output)) != 0 && !std::getenv("OMPI_COMM_WORLD_SIZE");
  if (on_terminal_) draw();
}

Progress::~Progress() {
  if (drawn_width_ > 0) write("\n");  // What comes next, such as an error's message, must not overwrite the bar.
}

void Progress::advance(std::vector<NamedValue> values) {
  // Values are checked even when they are not shown, so that a program does not fail only on a terminal.
  for (const auto& [name, value] : values) {
    const auto* tensor = std::get_if<Tensor>(&value);
    if (!tensor) continue;
    if (tensor->size() != 1) fail("Progress: '{}' is {}, but must have one element", name, tensor->spec());
    require_readable(*tensor);
  }
  if (!values.empty()) values_ = std::move(values);
  ++done_;
  if (on_terminal_) {
    if (done_ == steps_ || seconds() - drawn_at_ >= 0.1) draw();
  } else if (parts_done(done_, steps_, options_.log_lines) > parts_done(done_ - 1, steps_, options_.log_lines)) {
    write(message("{}: step {}/{}{}\n", label_, done_, steps_, values_text()));
  }
}

void Progress::print(std::string_view line) {
  const bool has_bar = drawn_width_ > 0;
  if (has_bar) write("\r" + std::string(std::exchange(drawn_width_, 0), ' ') + "\r");
  write(std::string(line) + "\n");
  if (has_bar) draw();
}

double Progress::seconds() const { return seconds_now() - start_; }

std::string Progress::values_text() const {
  std::string text;
  for (const auto& [name, value] : values_) {
    const auto* tensor = std::get_if<Tensor>(&value);
    text +=
        message(", {} {}", on_one_line(name), number_text(tensor ? tensor->item<double>() : std::get<double>(value)));
  }
  return text;
}

std::string Progress::bar_text(size_t columns) const {
  const std::string head = message("{} {:3}% ", label_, parts_done(done_, steps_, 100));
  std::string tail = message("{}/{}, {}", done_, steps_, clock_text(seconds()));
  if (done_ > options_.done && done_ < steps_) {
    const double each = seconds() / static_cast<double>(done_ - options_.done);
    tail += message(" ({} left)", clock_text(each * static_cast<double>(steps_ - done_)));
  }
  tail += values_text();

  // The bar shrinks, or is left out, to make room for the text.
  const int64_t room = static_cast<int64_t>(columns) - static_cast<int64_t>(width_of(head) + width_of(tail)) - 3;
  const int64_t cells = std::min<int64_t>(room, 24), full = parts_done(done_, steps_, cells);
  const std::string bar = cells < 4 ? "" : "[" + std::string(full, '=') + std::string(cells - full, ' ') + "] ";
  return std::string(cut_to(head + bar + tail, columns));
}

void Progress::draw() {
  const size_t columns = usable_columns(options_.output);
  std::string line = bar_text(columns);
  const size_t width = width_of(line);
  line.append(std::max(std::min(drawn_width_, columns), width) - width, ' ');  // Erases the rest of the previous line.
  const bool ends = done_ == steps_;
  write("\r" + line + (ends ? "\n" : ""));
  drawn_width_ = ends ? 0 : width;
  drawn_at_ = seconds();
}

// A failure is ignored: a closed terminal is no reason to stop training.
void Progress::write(std::string_view text) const {
  std::fwrite(text.data(), 1, text.size(), options_.output);
  std::fflush(options_.output);
}

}  // namespace reel::monitor
