#include "tests/api/io/scratch.h"

#include <sys/resource.h>

#include <catch2/catch_test_macros.hpp>
#include <csignal>

#include "reel/core/memory.h"
#include "reel/ops/creation.h"
#include "reel/ops/view.h"
#include "tests/support/expect.h"

namespace reel::testing {

const std::filesystem::path& Scratch::holding(const std::string& bytes) const {
  folder.write(path.filename(), bytes);
  return path;
}

void Scratch::expect_refusal(const std::function<void()>& load, std::string_view reason,
                             std::source_location caller) const {
  const int64_t allocations = memory::stats(Device::cpu()).allocations;
  expect_error(load, {path.native(), reason}, caller);
  CHECK(memory::stats(Device::cpu()).allocations == allocations);
}

void Scratch::expect_survives_full_disk(const std::function<void()>& save) const {
  holding("earlier");
  const auto with_little_room = [&] {
    struct Limit {
      rlimit before{};
      void (*handler)(int) = std::signal(SIGXFSZ, SIG_IGN);
      ~Limit() {
        setrlimit(RLIMIT_FSIZE, &before);
        std::signal(SIGXFSZ, handler);
      }
    } limit;
    getrlimit(RLIMIT_FSIZE, &limit.before);
    const rlimit little{1000, limit.before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &little);
    save();
  };
  expect_error(with_little_room, {path.native(), "File too large"});
  CHECK(contents_of(path) == "earlier");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

StateDict awkward_tensors() {
  const Tensor grid = reshape(arange(12.0), {3, 4});
  StateDict tensors{
      {"0-d", tensor(2.5, DType::f64)},
      {"empty", zeros({2, 0})},
      {"transposed", transpose(grid)},
      {"broadcast", broadcast_to(grid[1], {2, 4})},
      {"sliced", grid[{Slice(1, 3), Slice(1, 3)}]},
      {"reversed", grid[Slice({}, {}, -1)]},
      {"größe \"1\"/\\\n", tensor({1})},
  };
  for (const DType dtype : detail::all_dtypes) {
    tensors[std::string(format_as(dtype))] = arange(5).astype(dtype);
  }
  return tensors;
}

void expect_same(const StateDict& actual, const StateDict& expected) {
  CHECK(actual.size() == expected.size());
  for (const auto& [name, value] : expected) {
    CAPTURE(name);
    REQUIRE(actual.contains(name));
    expect_equal(actual.at(name), value);
  }
}

}  // namespace reel::testing
