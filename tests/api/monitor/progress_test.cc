// The progress bar, on a pseudo-terminal and on a pipe.
#include "reel/monitor/progress.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdlib>
#include <functional>

#include "reel/ops/creation.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using monitor::Progress;
using Writer = std::function<void(std::FILE*)>;

std::string passed_through(int reading, int writing, const Writer& writer) {
  std::FILE* output = fdopen(writing, "w");
  REQUIRE(output);
  writer(output);
  std::fclose(output);
  std::string text;
  for (char byte = 0; read(reading, &byte, 1) == 1;) text += byte;
  close(reading);
  return text;
}

std::string on_pipe(const Writer& writer) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  return passed_through(ends[0], ends[1], writer);
}

std::string on_terminal(uint16_t columns, const Writer& writer) {
  const int near = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((near >= 0 && grantpt(near) == 0 && unlockpt(near) == 0));
  const int far = open(ptsname(near), O_WRONLY | O_NOCTTY);
  const winsize size{.ws_row = 24, .ws_col = columns};
  REQUIRE(ioctl(far, TIOCSWINSZ, &size) == 0);
  return passed_through(near, far, writer);
}

// The finished lines that a terminal shows after this text.
std::vector<std::string> screen_after(const std::string& text) {
  std::vector<std::string> lines;
  std::string line;
  size_t column = 0;
  for (const char byte : text) {
    if (byte == '\n') {
      lines.push_back(line.substr(0, line.find_last_not_of(' ') + 1));
      line.clear();
    } else if (byte == '\r') {
      column = 0;
    } else {
      line.replace(column++, 1, 1, byte);
    }
  }
  return lines;
}

TEST_CASE("on a terminal the bar starts where a run left off, and ends on one line with the last values") {
  const std::string text = on_terminal(100, [](std::FILE* output) {
    Progress progress("epoch\n1", 4, {.done = 2, .log_lines = 4, .output = output});
    const auto count = tensor(1).item<int64_t>();
    progress.advance({{"loss", 9.0}, {"a very long name indeed", count}});
    progress.print("saved");
    progress.advance({{"loss", tensor(0.25)}, {"rate", 3e-4}});
  });
  CHECK(text.starts_with("\repoch 1  50% [============            ] 2/4, "));
  CHECK(text.find(" left), loss 9, a very long name indeed 1") != std::string::npos);
  const std::vector<std::string> screen = screen_after(text);
  REQUIRE(screen.size() == 2);
  CHECK(screen[0] == "saved");
  CHECK(screen[1].starts_with("epoch 1 100% [========================] 4/4, "));
  CHECK(screen[1].ends_with(", loss 0.2500, rate 3.00e-04"));
}

TEST_CASE("a bar fits a narrow terminal, and ends its line if it is left early or has no steps") {
  const auto screen = [](uint16_t columns, const std::string& label, int64_t steps) {
    return screen_after(on_terminal(columns, [&](std::FILE* output) { Progress(label, steps, {.output = output}); }));
  };
  CHECK(screen(14, "train", 10) == std::vector<std::string>{"train   0% 0/"});
  CHECK(screen(14, "train", 0) == std::vector<std::string>{"train 100% 0/"});
  CHECK(screen(5, "é学習", 10) == std::vector<std::string>{"é学"});
}

TEST_CASE("on a pipe it is quiet, but for the lines that are asked for") {
  const auto run = [](int64_t log_lines) {
    return on_pipe([&](std::FILE* output) {
      Progress progress("train", 9, {.done = 4, .log_lines = log_lines, .output = output});
      progress.advance({{"loss", NAN}});
      for (int step = 5; step < 11; ++step) progress.advance();
    });
  };
  CHECK(run(0).empty());
  CHECK(run(3) == "train: step 6/9, loss nan\ntrain: step 9/9, loss nan\n");
  CHECK(on_pipe([](std::FILE* output) { Progress("train", 9, {.output = output}).print("{}"); }) == "{}\n");
}

TEST_CASE("a bar checks its steps and its values, also when it is quiet") {
  on_pipe([](std::FILE* output) {
    expect_error([&] { Progress("", 3, {.done = 4, .output = output}); }, {"Progress", "4 of 3"});
    expect_error([&] { Progress("", 3, {.output = output}).advance({{"loss", ones({2})}}); }, {"loss", "f32[2]"});
  });
}

}  // namespace
}  // namespace reel::testing
