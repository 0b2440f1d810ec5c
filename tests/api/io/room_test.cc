// Files that hold more than fits in memory. They are mostly holes, and so take no room on the disk.
#include "reel/io/file/room.h"

#include <catch2/catch_test_macros.hpp>

#include "reel/io/checkpoint.h"
#include "reel/io/csv.h"
#include "reel/io/idx.h"
#include "reel/io/safetensors.h"
#include "reel/ops/creation.h"
#include "tests/api/io/scratch.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

TEST_CASE("free memory is what no program holds, within the limit of each control group") {
  const TemporaryFolder root;
  root.write("proc/meminfo", "MemTotal: 1000 kB\nMemFree: 1 kB\nSwapFree: 5 kB\nAnonPages: 300 kB\nShmem: 100 kB\n");
  CHECK(io::free_host_memory(root.path()) == 619'520);

  root.write("proc/self/cgroup", "0::/jobs/mine\n");
  root.write("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
  root.write("sys/fs/cgroup/jobs/memory.max", "90000\n");
  root.write("sys/fs/cgroup/jobs/memory.stat", "anon_thp 7\nanon 20000\nfile 60000\n");
  CHECK(io::free_host_memory(root.path()) == 75'120);

  // A container sees its own group as the mount.
  root.write("proc/self/cgroup", "4:memory:/docker/1f\n1:cpu:/\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "50000\n");
  root.write("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 10000\n");
  CHECK(io::free_host_memory(root.path()) == 45'120);
}

TEST_CASE_METHOD(Scratch, "a file that cannot fit in memory is refused before it is read", "[cpu]") {
  constexpr uint64_t huge = uint64_t{1} << 43;
  const std::string json = R"({"__metadata__":{"reel.checkpoint":"1"},)"
                           R"("variable":{"dtype":"U8","shape":[],"data_offsets":[0,1]},)"
                           R"("model":{"dtype":"U8","shape":[8796093022208],"data_offsets":[1,8796093022209]}})";
  std::filesystem::resize_file(holding(raw<uint64_t>(json.size()) + json + "\7"), 8 + json.size() + 1 + huge);
  expect_refusal([&] { io::load_safetensors(path); }, "needs at least 8796093022209 bytes of memory");
  CHECK_THROWS_AS(io::load_safetensors(path), OutOfMemory);
  expect_refusal([&] { io::load_csv(path); }, "bytes of memory");

  // Only what is asked for is read.
  const Variable small(tensor(0, DType::u8));
  io::load_checkpoint(path, small);
  expect_equal(small, tensor(7, DType::u8));

  std::filesystem::resize_file(holding(gzipped(idx_header(0x08, {1 << 22, 1 << 21}) + std::string(1 << 20, 0))),
                               huge / 1000);
  expect_refusal([&] { io::load_idx(path); }, "needs at least 8796093022208 bytes of memory");
}
