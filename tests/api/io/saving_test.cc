// What every save has in common: its temporary file.
#include <fcntl.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <chrono>
#include <thread>

#include "reel/core/atomic_file.h"
#include "reel/core/temporary_files.h"
#include "reel/io/bytes.h"
#include "tests/api/io/scratch.h"

using namespace reel;
using namespace reel::testing;
namespace fs = std::filesystem;

TEST_CASE_METHOD(Scratch, "a save removes the temporary files that killed saves left, and no others") {
  const auto aged = [](const fs::path& file) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(2));
    return file;
  };
  const fs::path killed = folder.write(temporary_path(folder.path()), "half"),
                 killed_elsewhere = aged(folder.write(".reel-123-0.tmp", "half")),
                 busy = aged(folder.write(temporary_path(folder.path()), "half")),
                 busy_elsewhere = folder.write(".reel-123-1.tmp", "half"),
                 users = aged(folder.write(".reel-notes.tmp", "mine"));
  const int writer = open(busy.c_str(), O_WRONLY | O_CLOEXEC);
  REQUIRE(try_to_lock(writer));
  io::save_bytes(path, "new");
  CHECK(contents_of(path) == "new");
  for (const fs::path& file : {killed, killed_elsewhere}) CHECK_FALSE(exists(file));
  for (const fs::path& file : {busy, busy_elsewhere, users}) CHECK(exists(file));
  close(writer);
  io::save_bytes(path, "newer");
  CHECK_FALSE(exists(busy));
}

TEST_CASE_METHOD(Scratch, "saves in one folder leave each other alone") {
  AtomicFile slow(path);
  slow.write(std::as_bytes(std::span("slow", 4)));
  const auto save_often = [&] {
    for (int i = 0; i < 20; ++i) io::save_bytes(path, "quick");
  };
  std::thread other(save_often);
  save_often();
  other.join();
  slow.commit();
  CHECK(contents_of(path) == "slow");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}
