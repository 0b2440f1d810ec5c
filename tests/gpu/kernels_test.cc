// The generated kernels at the edges of their packs, teams and parts, against the CPU in f64.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "reel/core/backend.h"
#include "reel/core/tensor_memory.h"
#include "reel/reel.h"
#include "tests/support/expect.h"
#include "tests/support/switched.h"

namespace reel::testing {
namespace {

// Small whole numbers, whose sums are exact in every dtype that is used here.
Tensor digits(const Shape& shape, DType dtype) { return random::integers(shape, -2, 3).astype(dtype); }

void expect_as_on_cpu(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  const Tensor actual = f(x);
  expect_close(actual, f(x.to(Device::cpu()).astype(DType::f64)).astype(actual.dtype()));
}

TEST_CASE("wide loads are right at every offset and length") {
  const DType dtype = GENERATE(DType::i8, DType::bf16, DType::f32);
  const Tensor row = digits({64}, dtype), rows = digits({3, 24}, dtype);
  for (int64_t start = 0; start < 9; ++start) {
    for (const int64_t length : {1, 3, 8, 15}) {
      const Slice part(start, start + length);
      for (const Tensor& x : {row[part], rows[{Slice(), part}]}) {
        expect_as_on_cpu([](const Tensor& y) { return y * y; }, x);
        expect_as_on_cpu([](const Tensor& y) { return sum(y, -1); }, x);
      }
    }
  }
}

TEST_CASE("reductions are right for every size of team, and in parts") {
  for (const Shape& shape :
       std::vector<Shape>{{1, 70001}, {70001, 1}, {5, 9000}, {9000, 5}, {300, 33}, {33, 300}, {2, 2}}) {
    const Tensor x = digits(shape, DType::f32);
    for (const int64_t axis : {0, 1}) {
      INFO(shape << ", axis " << axis);
      expect_as_on_cpu([&](const Tensor& y) { return sum(y, axis); }, x);
      expect_as_on_cpu([&](const Tensor& y) { return argmax(y, axis); }, x);
      expect_as_on_cpu([&](const Tensor& y) { return log_softmax(y, axis); }, x);
    }
  }
}

TEST_CASE("a fused loop rounds after each op, as eager code does") {
  const auto f = [](const Tensor& x) { return (x * x + x) / (x * x * x + x); };
  const Tensor x = random::uniform({1001}, 1, 2, GENERATE(DType::bf16, DType::f16, DType::f32));
  expect_equal(trace(f)(x), f(x));
}

TEST_CASE("a fused loop holds more sums than shared memory would") {
  const auto f = trace([](Tensor x) {
    std::vector<Tensor> sums(15);
    for (Tensor& total : sums) total = sum(x = x + 1);
    return sums;
  });
  const std::vector<Tensor> sums = f(zeros({3000}, DType::f64));
  for (int i = 0; i < 15; ++i) expect_equal(sums[i], tensor(3000.0 * (i + 1), DType::f64));
}

TEST_CASE("a deterministic scatter adds in order") {
  const Switched deterministic(set_deterministic);
  // In this order alone, every 1 is lost.
  const Tensor updates = concat({tensor({0x1p24}), ones({5000}), tensor({-0x1p24})});
  expect_equal(scatter_add(zeros({1}), zeros({5002}, DType::i64), updates, 0), zeros({1}));
}

TEST_CASE("a deterministic scatter of many updates has the bits of a sum in order") {
  const Switched deterministic(set_deterministic);
  const auto [shape, axis, shares_indices] = GENERATE(
      std::tuple{Shape{3000, 3}, 0, true}, std::tuple{Shape{3, 1100}, 1, false}, std::tuple{Shape{2, 40, 3}, 1, false});
  CAPTURE(shape);
  Shape few = shape, own = shape;
  few[axis] = 7;
  if (shares_indices) own[1] = 1;
  const Tensor totals = random::normal(few), updates = random::normal(shape);
  const Tensor indices = broadcast_to(random::integers(own, -7, 6), shape);
  const Device cpu = Device::cpu();
  expect_equal(scatter_add(totals, indices, updates, axis),
               scatter_add(totals.to(cpu), indices.to(cpu), updates.to(cpu), axis));
}

TEST_CASE("unsigned kernels are right where the top bit is set") {
  const DType dtype = GENERATE(DType::u32, DType::u64);
  const auto wrapped = [&](const std::vector<int64_t>& values) { return from_vector(values).astype(dtype); };
  // As unsigned integers, -1 is the highest value and -2 is the next.
  const Tensor x = wrapped({-1, 3, -2}), y = wrapped({-2, -1, 5});
  const int64_t half = dtype == DType::u32 ? INT32_MAX : INT64_MAX;
  expect_equal(x < y, tensor({false, true, false}));
  expect_equal(remainder(x, wrapped({-2, -1, -1})), wrapped({1, 3, -2}));
  expect_equal(floor_divide(x, wrapped({2, -1, -1})), wrapped({half, 0, 0}));
  expect_equal(bitwise_right_shift(x, wrapped({1, -1, 64})), wrapped({half, 0, 0}));
  expect_equal(pow(wrapped({-1, 2, 1}), wrapped({-1, -2, -1})), wrapped({-1, 0, 1}));
  expect_equal(argmin(x), tensor(1));
  expect_equal(argsort(x), tensor({1, 2, 0}));
  expect_equal(scatter_max(y, tensor({0, 1, 2}), x, 0), wrapped({-1, -1, -2}));
  expect_equal(tensor({-5.0, 1e30, 7.9}).astype(dtype), wrapped({0, -1, 7}));

  // This lies just above a tie in bf16. Rounding it to f32 first would make it a tie, which then rounds down.
  const Tensor above_tie = wrapped({(int64_t{1} << 31) + (1 << 23) + 1});
  for (const Device device : {Device::cpu(), default_device()}) {
    expect_equal(above_tie.to(device).astype(DType::bf16), tensor({0x1.02p31}, DType::bf16));
  }
}

TEST_CASE("offsets go past 2^31") {
  constexpr int64_t gap = int64_t{1} << 31;
  const Tensor ends =
      allocate(TensorSpec::row_major("test", {gap + 1}, DType::u8, default_device()))[Slice({}, {}, gap)];
  const Tensor values = tensor({3, 4}, DType::u8);
  copy_elements(values.spec(), values.node().data, ends.spec(), ends.node().data);
  expect_equal(ends + 1, tensor({4, 5}, DType::u8));
  expect_equal(sum(ends), tensor(7));
  expect_equal(take(ends, tensor({1, 0}), 0), tensor({4, 3}, DType::u8));
}

}  // namespace
}  // namespace reel::testing
