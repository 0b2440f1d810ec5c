// Reading IDX files.
#include <sys/stat.h>

#include <catch2/catch_test_macros.hpp>

#include "reel/core/memory.h"
#include "reel/io/idx.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "tests/api/files.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;
using namespace std::string_literals;

namespace {

// The plain file is the one that is named .gz, because only the content counts.
void expect_loads(const std::string& bytes, const Tensor& expected) {
  const TemporaryFolder folder;
  expect_equal(io::load_idx(folder.write("plain.gz", bytes)), expected);
  expect_equal(io::load_idx(folder.write("päcked data", gzipped(bytes))), expected);
}

void expect_rejected(const std::filesystem::path& path, std::string_view reason) {
  const int64_t allocations = memory::stats().allocations;
  expect_error([&] { io::load_idx(path); }, {"load_idx", path.native(), reason});
  CHECK(memory::stats().allocations == allocations);
}

void expect_rejected_either_way(const std::string& bytes, std::string_view reason) {
  const TemporaryFolder folder;
  expect_rejected(folder.write("plain", bytes), reason);
  expect_rejected(folder.write("packed", gzipped(bytes)), reason);
}

}  // namespace

TEST_CASE("load_idx reads each element type, big-endian") {
  expect_loads(idx_header(0x08, {2, 2}) + "\x00\x01\x80\xff"s, tensor({{0, 1}, {128, 255}}, DType::u8));
  expect_loads(idx_header(0x09, {2}) + "\x7f\x80", tensor({127, -128}, DType::i8));
  expect_loads(idx_header(0x0b, {2}) + "\x01\x02\xff\xfe", tensor({0x0102, -2}, DType::i16));
  expect_loads(idx_header(0x0c, {2}) + "\x01\x02\x03\x04\xff\xff\xff\xfe", tensor({0x01020304, -2}, DType::i32));
  expect_loads(idx_header(0x0d, {2}) + "\x3f\xc0\x00\x00\xc0\x20\x00\x00"s, tensor({1.5, -2.5}));
  expect_loads(idx_header(0x0e, {1}) + "\x40\x09\x21\xfb\x54\x44\x2d\x18", tensor({3.141592653589793}, DType::f64));
}

TEST_CASE("load_idx reads 0-d, empty and large arrays") {
  expect_loads(idx_header(0x08, {}) + "\x07", tensor(7, DType::u8));
  expect_loads(idx_header(0x0d, {0, 28}), zeros({0, 28}));
  const Tensor noise = random::integers({3, 70'000}, 0, 256, DType::u8);
  const std::vector<uint8_t> bytes = noise.to_vector<uint8_t>();
  expect_loads(idx_header(0x08, {3, 70'000}).append(bytes.begin(), bytes.end()), noise);
}

TEST_CASE("load_idx reads a gzip file of several members") {
  const TemporaryFolder folder;
  const auto path = folder.write("joined", gzipped(idx_header(0x08, {2}) + "\x01") + gzipped("\x02"));
  expect_equal(io::load_idx(path), tensor({1, 2}, DType::u8));
}

TEST_CASE("load_idx rejects a file that disagrees with its header, before it allocates") {
  const std::string header = idx_header(0x08, {10, 100});
  expect_rejected_either_way(header + std::string(999, 1), "u8[10, 100] in 1000 bytes, but only 999 follow");
  expect_rejected_either_way(header + std::string(1001, 1), "but more follow");
  expect_rejected_either_way(header.substr(0, 10), "ends before");
  expect_rejected_either_way("", "ends before");
  expect_rejected_either_way(idx_header(0x08, {1 << 30}) + "abc", "only 3 follow");
  expect_rejected_either_way(idx_header(0x0e, {UINT32_MAX, UINT32_MAX}), "too large");
  expect_rejected_either_way(idx_header(0x08, std::vector<uint32_t>(65, 1)) + "a", "at most 64 axes");
}

TEST_CASE("load_idx rejects other formats and damaged gzip streams") {
  expect_rejected_either_way("<html>Not Found</html>", "not an IDX file");
  expect_rejected_either_way(idx_header(0x0a, {1}) + "a", "not an IDX file");

  const TemporaryFolder folder;
  std::string packed = gzipped(idx_header(0x08, {1000}) + std::string(1000, 1));
  for (size_t size = 0; size < packed.size(); ++size) {
    CAPTURE(size);
    expect_rejected(folder.write("cut", packed.substr(0, size)), size < 4 ? "ends before" : "cut short");
  }
  packed[packed.size() - 5] ^= 1;  // A bit of the checksum.
  expect_rejected(folder.write("damaged", packed), "is damaged");
}

TEST_CASE("load_idx says why a path is no file") {
  const TemporaryFolder folder;
  expect_rejected(folder.path() / "missing", "No such file");
  expect_rejected(folder.path(), "is a folder");
  REQUIRE(mkfifo((folder.path() / "fifo").c_str(), 0600) == 0);
  expect_rejected(folder.path() / "fifo", "is a pipe");
}
