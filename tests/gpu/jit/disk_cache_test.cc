#include "reel/device/cuda/jit/disk_cache.h"

#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <chrono>
#include <fstream>

#include "tests/api/files.h"

namespace reel::testing {
namespace {

namespace fs = std::filesystem;

struct Cached {
  fs::path only_file() const {
    REQUIRE(std::distance(fs::directory_iterator(path), {}) == 1);
    return *fs::directory_iterator(path);
  }

  TemporaryFolder folder;
  fs::path path = folder.path() / "new" / "kernels";
  cuda::DiskCache cache{path};
  std::string value{"code\0\n\xff", 7};
};

TEST_CASE_METHOD(Cached, "the kernel cache gives back what was stored under exactly that key") {
  CHECK(!cache.find("key"));
  cache.store("key", value);
  CHECK(cuda::DiskCache(path).find("key") == value);
  const fs::path first = only_file();
  fs::rename(first, folder.path() / "entry");
  cache.store("keyc", value);
  fs::rename(folder.path() / "entry", only_file());  // As if the two keys had one digest.
  CHECK(!cache.find("keyc"));
}

TEST_CASE_METHOD(Cached, "a damaged entry is missed, and then replaced") {
  cache.store("key", value);
  const fs::path file = only_file();
  for (uintmax_t at = 0, size = fs::file_size(file); at < size; ++at) {
    std::fstream(file).seekp(static_cast<std::streamoff>(at)).put('~');
    CHECK(!cache.find("key"));
    cache.store("key", value);
    fs::resize_file(file, at);
    CHECK(!cache.find("key"));
    cache.store("key", value);
  }
  CHECK(cache.find("key") == value);
  fs::remove(file);
  fs::create_directory(file);
  cache.store("key", value);
  CHECK(!cache.find("key"));
  CHECK(only_file() == file);
}

TEST_CASE_METHOD(Cached, "the draft of a killed writer does not stay") {
  cache.store("key", value + "and more");
  fs::rename(only_file(), only_file().string() + ".draft");
  cache.store("key", value);
  CHECK(cache.find("key") == value);
  CHECK(only_file().extension().empty());
}

TEST_CASE_METHOD(Cached, "the kernel cache stays under its limit by dropping what was used longest ago") {
  const cuda::DiskCache small(path, 20'000);
  const std::string code(1000, 'x');
  const fs::path foreign = folder.write("new/kernels/notes.txt", "mine");
  small.store("favourite", code);
  for (int i = 0; i < 60; ++i) {
    uintmax_t total = 0;
    for (const fs::directory_entry& file : fs::directory_iterator(path)) {
      total += file.file_size();
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::minutes(1));
    }
    CHECK(total <= 20'000);
    CHECK(small.find("favourite") == code);
    small.store(std::to_string(i), code);
  }
  CHECK(!small.find("0"));
  CHECK(small.find("50") == code);
  CHECK(exists(foreign));
}

TEST_CASE("a kernel cache that cannot be written stays empty") {
  for (const char* path : {"/dev/null/kernels", ""}) {
    cuda::DiskCache(path).store("key", "code");
    CHECK(!cuda::DiskCache(path).find("key"));
  }
}

TEST_CASE_METHOD(Cached, "processes that write one entry at once never show a part of it") {
  const std::string large(100000, 'x');
  cache.store("key", large);
  std::vector<pid_t> children(4);
  for (pid_t& child : children) {
    if (child = fork(); child != 0) continue;
    for (int round = 0; round < 50; ++round) {
      cache.store("key", large);
      if (cache.find("key") != large) _exit(1);
    }
    _exit(0);
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
  only_file();
}

}  // namespace
}  // namespace reel::testing
