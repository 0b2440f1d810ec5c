// Every rank runs every case. It can work out what the others hold, and so what a collective has to give.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/distributed/distributed.h"
#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::distributed {
namespace {

using namespace reel::testing;

// A [2, 2 * ranks] matrix of small whole numbers, in which the greatest rank differs from place to place.
Tensor held_by(int holder, DType dtype = DType::f32) {
  std::vector<int64_t> values(size_t{4} * world_size());
  for (int i = 0; i < std::ssize(values); ++i) values[i] = (i + holder) % world_size() * 3 + i % 5;
  return from_vector(values, {2, -1}).astype(dtype);
}

Tensor own(DType dtype = DType::f32) { return held_by(rank(), dtype); }

std::vector<Tensor> of_each_rank(const std::function<Tensor(int)>& value) {
  std::vector<Tensor> values(world_size());
  for (int i = 0; i < world_size(); ++i) values[i] = value(i);
  return values;
}

Tensor part_of(const Tensor& matrix, int holder) { return matrix[{Slice(), Slice(2 * holder, 2 * holder + 2)}]; }

// A collective, and what it gives a rank, written with all ranks' inputs in ordinary ops.
struct Case {
  std::string name;
  std::function<Tensor(const Tensor&)> collective;
  std::function<Tensor(const Tensor& all, int)> meaning;
};

std::vector<Case> cases() {
  const int last = world_size() - 1;
  return {
      {"sum", [](auto& x) { return all_reduce(x); }, [](auto& all, int) { return sum(all, 0); }},
      {"mean", [](auto& x) { return all_reduce(x, Reduce::mean); }, [](auto& all, int) { return mean(all, 0); }},
      {"max", [](auto& x) { return all_reduce(x, Reduce::max); }, [](auto& all, int) { return max(all, 0); }},
      {"broadcast", [=](auto& x) { return broadcast(x, last); }, [=](auto& all, int) { return all[last]; }},
      {"gather rows", [](auto& x) { return all_gather(x); }, [](auto& all, int) { return concat(unstack(all)); }},
      {"gather columns", [](auto& x) { return all_gather(x, -1); },
       [](auto& all, int) { return concat(unstack(all), 1); }},
      {"scatter", [](auto& x) { return reduce_scatter(x, 1); },
       [](auto& all, int r) { return part_of(sum(all, 0), r); }},
      {"scatter the least", [](auto& x) { return reduce_scatter(x, 1, Reduce::min); },
       [](auto& all, int r) { return part_of(min(all, 0), r); }},
  };
}

Tensor all_inputs(DType dtype = DType::f32) {
  return stack(of_each_rank([&](int holder) { return held_by(holder, dtype); }));
}

}  // namespace

TEST_CASE("each collective gives what it means, eagerly and in a trace", "[brief]") {
  for (const auto& [name, collective, meaning] : cases()) {
    CAPTURE(name);
    expect_close(collective(own()), meaning(all_inputs(), rank()));
    auto traced = trace(collective);
    for (int run = 1; run <= 3; ++run) expect_close(traced(own() * run), meaning(all_inputs() * run, rank()));
  }
}

TEST_CASE("collectives take every dtype, any strides, and no elements") {
  using enum DType;
  const DType dtype = GENERATE(u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f64);
  const Tensor all = all_inputs(dtype), total = sum(all.astype(i64), 0).astype(dtype);
  expect_equal(all_reduce(transpose(own(dtype))), transpose(total));
  expect_equal(reduce_scatter(own(dtype), 1), part_of(total, rank()));
  expect_equal(broadcast(own(dtype)), all[0]);
  expect_equal(all_gather(own(dtype)[{1, 1}]), all[{Slice(), 1, 1}]);
  expect_equal(all_gather(zeros({0, 3}, dtype), 1), zeros({0, 3 * int64_t{world_size()}}, dtype));
  expect_equal(all_reduce(zeros({0}, dtype)), zeros({0}, dtype));
}

TEST_CASE("integers are reduced over their whole range") {
  const auto [dtype, largest] = GENERATE(table<DType, uint64_t>(
      {{DType::u16, UINT16_MAX}, {DType::u32, UINT32_MAX}, {DType::u64, UINT64_MAX}, {DType::i64, INT64_MAX}}));
  const auto ranks = static_cast<uint64_t>(world_size());
  const auto filled = [&, type = dtype](uint64_t value) {
    return from_vector(std::vector(ranks, value), {-1}).astype(type);
  };
  // The other ranks have 1 each, and rank 0 has the value that brings the sum to `largest`.
  const Tensor x = filled(rank() == 0 ? largest - (ranks - 1) : 1);
  CHECK(all_reduce(x).dtype() == dtype);
  CHECK(all_reduce(x)[0].item<uint64_t>() == largest);
  CHECK(reduce_scatter(x).item<uint64_t>() == largest);
  CHECK(all_reduce(x, Reduce::max)[0].item<uint64_t>() == largest - (ranks - 1));
  CHECK(all_reduce(x, Reduce::min)[0].item<uint64_t>() == (ranks == 1 ? largest : 1));
  // The sum of these does not fit the dtype.
  expect_close(all_reduce(filled(largest), Reduce::mean), full({world_size()}, static_cast<double>(largest)));
  expect_close(reduce_scatter(filled(largest), 0, Reduce::mean), full({1}, static_cast<double>(largest)));
  expect_equal(all_reduce(tensor(-3), Reduce::mean), tensor(-3.0));
}

TEST_CASE("bools are counted, a mean of halves does not overflow, and NaN wins a maximum") {
  expect_equal(all_reduce(tensor({true, rank() == 0, false})), tensor({world_size(), 1, 0}));
  expect_equal(all_reduce(tensor(60000, DType::f16), Reduce::mean), tensor(60000, DType::f16));
  expect_close(all_reduce(tensor(rank()), Reduce::mean), tensor((world_size() - 1) / 2.0));
  expect_equal(all_reduce(tensor(rank() == 0 ? NAN : 1.0), Reduce::max), tensor(NAN));
}

TEST_CASE("a collective's derivatives are those of the sum of all ranks' losses") {
  const auto loss_of = [](const Tensor& result, int holder) { return sum(sin(result * (holder + 1) / 8)); };
  const Tensor all = all_inputs(DType::f64);
  for (const Case& tested : cases()) {
    CAPTURE(tested.name);
    const auto own_loss = [&](const Tensor& x) { return loss_of(tested.collective(x), rank()); };
    const auto total_loss = [&](const Tensor& xs) {
      return sum(stack(of_each_rank([&](int holder) { return loss_of(tested.meaning(xs, holder), holder); })));
    };
    const Tolerance rounding{.absolute = 1e-12};
    expect_close(grad(own_loss)(all[rank()]), grad(total_loss)(all)[rank()], rounding);
    expect_close(trace([&](const Tensor& x) { return grad(own_loss)(x); })(all[rank()]), grad(total_loss)(all)[rank()],
                 rounding);
    expect_close(grad([&](const Tensor& x) { return sum(square(grad(own_loss)(x))); })(all[rank()]),
                 grad([&](const Tensor& xs) { return sum(square(grad(total_loss)(xs))); })(all)[rank()], rounding);

    const auto [value, tangent] = jvp(tested.collective, all[rank()], cos(all[rank()]));
    const auto [meant, meant_tangent] =
        jvp([&](const Tensor& xs) { return tested.meaning(xs, rank()); }, all, cos(all));
    expect_close(tangent, meant_tangent, rounding);
  }
}

TEST_CASE("vmap maps a collective over its examples") {
  const Tensor all = all_inputs();
  for (const auto& [name, collective, meaning] : cases()) {
    CAPTURE(name);
    expect_close(
        vmap(collective)(stack({own(), -own(), own() + 1, 2 * own()})),
        stack({meaning(all, rank()), meaning(-all, rank()), meaning(all + 1, rank()), meaning(2 * all, rank())}));
  }
}

TEST_CASE("a graph keeps a collective of constants, and one whose result only some ranks use", "[brief]") {
  auto function = trace([](const Tensor& x) {
    const Tensor total = all_reduce(x);
    barrier();
    return (rank() == 0 ? total : x) + all_reduce(tensor(1.0));
  });
  for (int run = 0; run < 3; ++run)
    expect_equal(function(tensor(2.0)), tensor((rank() == 0 ? 2.0 * world_size() : 2.0) + world_size()));
}

TEST_CASE("a collective runs in a traced branch and in a traced loop", "[brief]") {
  auto function = trace([](const Tensor& x) {
    Tensor grown =
        while_loop([](const Tensor& y) { return y < 100; }, [](const Tensor& y) { return all_reduce(y) + 1; }, x);
    return cond(x > 0, [&] { return all_reduce(grown); }, [&] { return grown; });
  });
  for (const double start : {1.0, 0.0, 7.0}) {
    double expected = start;
    while (expected < 100) expected = expected * world_size() + 1;
    expect_equal(function(tensor(start)), tensor(start > 0 ? expected * world_size() : expected));
  }
}

TEST_CASE("bad arguments are refused before anything is sent") {
  expect_error([] { broadcast(own(), world_size()); }, {"broadcast", "root"});
  expect_error([] { all_gather(own(), 2); }, {"all_gather", "axis"});
  expect_error([] { reduce_scatter(tensor(1.0)); }, {"reduce_scatter", "axis"});
  expect_error([] { init({.timeout = 0}); }, {"timeout"});
  if (world_size() > 1) expect_error([] { reduce_scatter(ones({7})); }, {"f32[7]", "evenly"});
}

TEST_CASE("ranks that disagree all get an error, and can go on", "[cpu]") {
  if (world_size() == 1) SKIP("it takes two ranks");
  const bool odd_one = rank() == world_size() - 1;
  const std::string who = "rank " + std::to_string(world_size() - 1);
  expect_error([&] { all_reduce(odd_one ? ones({3, 2}) : ones({2, 3})); },
               {"all_reduce of f32[2, 3]", who, "f32[3, 2]"});
  expect_error([&] { all_gather(ones({4}, odd_one ? DType::i32 : DType::f32)); }, {"f32[4]", "i32[4]"});
  expect_error([&] { broadcast(own(), odd_one ? 1 : 0); }, {"from rank 0", "from rank 1"});
  expect_error([&] { odd_one ? barrier() : void(all_reduce(tensor(1))); }, {"barrier", "all_reduce"});
  expect_error([&] { trace([](const Tensor& x) { return all_reduce(x); })(ones({odd_one ? 0 : 100000})); },
               {"disagree"});
  expect_equal(all_reduce(tensor(1)), tensor(world_size()));
}

TEST_CASE("what only the first rank does fails on all", "[cpu]") {
  int calls = 0;
  on_first_rank([&] { ++calls; });
  CHECK(calls == (rank() == 0 ? 1 : 0));
  CHECK(local_rank() == rank());
  expect_error([] { on_first_rank([] { throw Error("the disk is full"); }); }, {"the disk is full"});
  struct Stop {};
  CHECK_THROWS(on_first_rank([] { throw Stop(); }));
  expect_equal(all_reduce(tensor(1)), tensor(world_size()));
}

}  // namespace reel::distributed
