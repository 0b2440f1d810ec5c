// The parts of examples/support that a run of an example does not show.
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <functional>

#include "examples/support/files.h"
#include "examples/support/interruption.h"
#include "examples/support/utf8.h"
#include "tests/api/files.h"
#include "tests/support/expect.h"

namespace reel::examples {
namespace {

using namespace reel::testing;
using namespace std::string_literals;

// The signal that ends a process that does this, or 0.
int fatal_signal(const std::function<void()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGTERM, SIG_DFL);
    action();
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

TEST_CASE("the first Ctrl-C is noted, a later one ends the program, and so does one after the training") {
  CHECK(fatal_signal([] {
          const Interruption interruption;
          std::raise(SIGTERM);
          usleep(300'000);
          if (interruption.requested()) std::raise(SIGINT);
        }) == SIGINT);
  CHECK(fatal_signal([] {
          if (!Interruption().requested()) std::raise(SIGTERM);
        }) == SIGTERM);
}

TEST_CASE("a text is read as people save it") {
  const TemporaryFolder folder;
  const auto text_of = [&](const std::string& bytes) { return read_text(folder.write("text", bytes)); };
  CHECK(text_of("\xEF\xBB\xBFone\r\ntwo\rthree\n\r\n") == "one\ntwo\nthree\n\n");
  CHECK(text_of("caf\xE9") == "caf\xE9");
  CHECK(text_of("\xFF\xFEx\0\xE9\0\r\0\n\0\x15\x26\x3D\xD8\x42\xDE"s) == "x\u00E9\n\u2615\U0001F642");
  CHECK(text_of("\xFE\xFF\0x\xD8\x3D\xDE\x42"s) == "x\U0001F642");
  expect_error([&] { text_of("\xFE\xFF\0x\xD8\x3D\0y\xDE"s); }, {"/text' is not plain text", "UTF-16", "damaged"});
  expect_error([&] { text_of(""); }, {"/text' is empty"});
  expect_error([&] { text_of("\xEF\xBB\xBF"); }, {"/text' is empty"});
  expect_error([&] { text_of(gzipped("words")); }, {"/text' is not plain text"});
  expect_error([&] { read_text(folder.path()); }, {"Is a directory"});
  expect_error([&] { read_text(folder.path() / "absent"); }, {"/absent'", "No such file"});
}

TEST_CASE("a stream holds back a character until it is whole, and replaces what is not one") {
  Utf8Stream stream;
  CHECK(stream.add("a\xF0\x9F") == "a");
  CHECK(stream.add("\x99").empty());
  CHECK(stream.add("\x82!") == "\U0001F642!");
  // An overlong form, a surrogate, a code that is too high, and a character that stops early, as Python decodes them.
  CHECK(stream.add("\xE0\x80|\xED\xA0|\xF4\x90|\xE2\x98|\xC3") == "\uFFFD\uFFFD|\uFFFD\uFFFD|\uFFFD\uFFFD|\uFFFD|");
  CHECK(stream.finish() == "\uFFFD");
  CHECK(stream.finish().empty());
}

}  // namespace
}  // namespace reel::examples
