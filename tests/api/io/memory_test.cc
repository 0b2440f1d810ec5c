// Memory that Reel shares with its caller, by `wrap` and by DLPack.
#include <dlpack/dlpack.h>
#include <sys/mman.h>

#include <catch2/catch_test_macros.hpp>
#include <numeric>

#include "reel/core/variable.h"
#include "reel/graph/trace.h"
#include "reel/io/dlpack.h"
#include "reel/io/wrap.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/matmul.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"
#include "tests/api/io/scratch.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

// Another library's f32[2, 2], which counts the calls of its deleter.
struct Foreign {
  float data[5] = {0, 1, 2, 3, 4};
  int64_t shape[2] = {2, 2};
  int deleted = 0;
  DLManagedTensorVersioned managed{
      .version = {1, 0},
      .manager_ctx = this,
      .deleter = [](DLManagedTensorVersioned* self) { ++static_cast<Foreign*>(self->manager_ctx)->deleted; },
      .dl_tensor = {data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, sizeof(float)},
  };
};

}  // namespace

TEST_CASE("wrap reads the caller's memory with any strides, and releases it with the last view", "[cpu]") {
  auto values = std::make_shared<std::vector<int32_t>>(std::vector{0, 1, 2, 3, 4, 5});
  const int32_t* data = values->data();
  expect_equal(io::wrap(data, {2, 3}), tensor({{0, 1, 2}, {3, 4, 5}}, DType::i32));
  expect_equal(io::wrap(data, {2, 2}, {.strides = Strides{1, 3}}) + 0, tensor({{0, 3}, {1, 4}}, DType::i32));
  expect_equal(io::wrap(data + 5, {2, 2}, {.strides = Strides{-2, 0}}) + 0, tensor({{5, 5}, {3, 3}}, DType::i32));
  const uint32_t large[] = {4'000'000'000};
  expect_equal(io::wrap(large, {}), tensor(4'000'000'000, DType::u32));
  expect_equal(io::wrap(nullptr, DType::f32, {0, 2}), zeros({0, 2}));

  const std::weak_ptr<const void> watcher = values;
  Tensor view = io::wrap(data, {2, 3}, {.keeper = std::move(values)})[1];
  CHECK(view.node().data == data + 3);
  CHECK_FALSE(watcher.expired());
  view = {};
  CHECK(watcher.expired());

  const double aligned[2] = {};
  expect_error([&] { io::wrap(reinterpret_cast<const char*>(aligned) + 4, DType::f64, {1}); },
               {"wrap", "multiple of 8"});
  expect_error([&] { io::wrap(nullptr, DType::f32, {1}); }, {"wrap", "null"});
  expect_error([&] { io::wrap(aligned, {2}, {.strides = Strides{1, 1}}); }, {"wrap", "strides [1, 1]"});
  expect_error([&] { io::wrap(aligned, {2}, {.strides = Strides{INT64_MIN}}); }, {"wrap", "larger than any memory"});
}

TEST_CASE("no op, Variable or graph writes to wrapped memory, or reads past its end", "[cpu]") {
  // The elements end a read-only page, which an unreadable one follows.
  constexpr size_t page = 4096, count = size_t{31} * 31;
  auto* pages = static_cast<char*>(mmap(nullptr, 2 * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const std::shared_ptr<void> keeper(pages, [](void* start) { munmap(start, 2 * page); });
  float* data = reinterpret_cast<float*>(pages + page) - count;
  std::iota(data, data + count, 0.0F);
  REQUIRE(mprotect(pages, page, PROT_READ) == 0);
  REQUIRE(mprotect(pages + page, page, PROT_NONE) == 0);
  const auto wrapped = [&] { return io::wrap(data, {31, 31}, {.keeper = keeper}); };
  const Tensor values = reshape(arange(double{count}), {31, 31});

  expect_equal(wrapped() + 1, values + 1);
  expect_equal(-transpose(wrapped()), -transpose(values));
  expect_equal(sum(wrapped(), 0), sum(values, 0));
  expect_equal(matmul(ones({2, 31}), wrapped()), matmul(ones({2, 31}), values));
  const Variable variable(wrapped());
  variable.assign_add(1);
  variable.assign(wrapped());
  variable.assign_add(1);
  expect_equal(variable, values + 1);

  const auto store = trace([&](const Tensor& x) {
    variable.assign(x);
    return x * 2;
  });
  const auto increment = trace([&] { variable.assign_add(1); });
  for (int call = 0; call < 3; ++call) {
    expect_equal(store(wrapped()), values * 2);
    increment();
    variable.assign_add(1);
    expect_equal(variable, values + 2);
  }
}

TEST_CASE("DLPack lends every dtype and layout, and takes it back at the same address") {
  for (const auto& [name, value] : awkward_tensors()) {
    CAPTURE(name);
    DLManagedTensorVersioned* lent = io::to_dlpack(value);
    CHECK(lent->version.major == 1);
    CHECK(lent->flags == (name == "reversed" ? DLPACK_FLAG_BITMASK_IS_COPIED : DLPACK_FLAG_BITMASK_READ_ONLY));
    CHECK(lent->dl_tensor.device.device_type == (value.device() == Device::cpu() ? kDLCPU : kDLCUDA));
    const Tensor back = io::from_dlpack(lent);
    expect_equal(back, value);
    CHECK(back.device() == value.device());
    CHECK((back.node().data == value.node().data) == (name != "reversed" && name != "empty"));
    expect_equal(io::from_dlpack(io::to_legacy_dlpack(value)), value);
  }
  DLManagedTensor* half = io::to_legacy_dlpack(ones({}, DType::bf16));
  CHECK(half->dl_tensor.dtype.code == kDLBfloat);
  half->deleter(half);
  DLManagedTensor* wide = io::to_legacy_dlpack(ones({}, DType::u64));
  CHECK(wide->dl_tensor.dtype.code == kDLUInt);
  CHECK(wide->dl_tensor.dtype.bits == 64);
  wide->deleter(wide);
}

TEST_CASE("lent memory keeps its values when its tensor is donated or its Variable is written") {
  Tensor x = ones({1000});
  const Variable variable(ones({1000}));
  DLManagedTensorVersioned *of_tensor = io::to_dlpack(x), *of_variable = io::to_dlpack(variable);
  const Tensor more = std::move(x) + 1;
  variable.assign_add(1);
  expect_equal(io::from_dlpack(of_tensor), ones({1000}));
  expect_equal(io::from_dlpack(of_variable), ones({1000}));
}

TEST_CASE("from_dlpack calls the deleter once, whether or not it succeeds", "[cpu]") {
  Foreign sound;
  {
    const Tensor row = io::from_dlpack(&sound.managed)[1];
    expect_equal(row, tensor({3.0, 4.0}));
    CHECK(sound.deleted == 0);
  }
  CHECK(sound.deleted == 1);
  sound.managed.deleter = nullptr;
  expect_equal(io::from_dlpack(&sound.managed), tensor({{1.0, 2.0}, {3.0, 4.0}}));

  const auto expect_refused = [](void (*spoil)(Foreign&), std::string_view reason) {
    Foreign foreign;
    spoil(foreign);
    expect_error([&] { io::from_dlpack(&foreign.managed); }, {"from_dlpack", reason});
    CHECK(foreign.deleted == 1);
  };
  expect_refused([](Foreign& f) { f.managed.version.major = 2; }, "version 2.0");
  expect_refused([](Foreign& f) { f.managed.dl_tensor.dtype.code = kDLBfloat; }, "no dtype of code 4, 32 bits");
  expect_refused([](Foreign& f) { f.managed.dl_tensor.dtype.lanes = 4; }, "4 lanes");
  expect_refused([](Foreign& f) { f.managed.dl_tensor.device.device_type = kDLMetal; }, "device type 8");
  expect_refused([](Foreign& f) { f.managed.dl_tensor.ndim = -1; }, "not -1");
  expect_refused([](Foreign& f) { f.managed.dl_tensor.byte_offset = 1; }, "multiple of 4");
  expect_refused([](Foreign& f) { f.shape[0] = -2; }, "negative size");
  expect_error([] { io::from_dlpack(static_cast<DLManagedTensor*>(nullptr)); }, {"from_dlpack", "null"});
}
