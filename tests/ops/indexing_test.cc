// Indexing and views: what they select, and that they share memory.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdint>
#include <thread>

#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

TEST_CASE("slices select what Python's do") {
  const Tensor x = arange(5);
  const Tensor nothing = zeros({0}, DType::i64);
  expect_equal(x[Slice()], x);
  expect_equal(x[Slice(1, 3)], tensor({1, 2}));
  expect_equal(x[Slice(-2, {})], tensor({3, 4}));
  expect_equal(x[Slice({}, -3)], tensor({0, 1}));
  expect_equal(x[Slice(-99, 99, 2)], tensor({0, 2, 4}));
  expect_equal(x[Slice({}, {}, -1)], tensor({4, 3, 2, 1, 0}));
  expect_equal(x[Slice(3, 0, -2)], tensor({3, 1}));
  expect_equal(x[Slice(99, -99, -3)], tensor({4, 1}));
  expect_equal(x[Slice(3, 1)], nothing);
  expect_equal(x[Slice(1, 3, -1)], nothing);
  expect_equal(x[Slice(5, {})], nothing);
  expect_equal(x[Slice(-99, {}, -1)], nothing);
  expect_equal(nothing[Slice({}, {}, -1)], nothing);
  expect_equal(x[Slice(INT64_MIN, INT64_MAX, INT64_MAX)], tensor({0}));
  expect_equal(x[Slice(INT64_MAX, INT64_MIN, INT64_MIN)], tensor({4}));
}

TEST_CASE("a position removes its axis, and a slice keeps it") {
  const Tensor x = reshape(arange(24), {2, 3, 4});
  expect_equal(x[1][-1], tensor({20, 21, 22, 23}));
  expect_equal(x[{1, 2, -4}], tensor(20));
  expect_equal(x[{Slice(0, 1), 1}], tensor({{4, 5, 6, 7}}));
  expect_equal(x[{Slice(), -1, Slice({}, {}, -2)}], tensor({{11, 9}, {23, 21}}));
  expect_equal(x[{0, Slice(1, {})}][{Slice({}, {}, -1), 3}], tensor({11, 7}));
  expect_equal(x[{Slice(2, 2), 0}], zeros({0, 4}, DType::i64));
}

TEST_CASE("views allocate no buffer, and outlive their source") {
  Tensor x = reshape(arange(6000), {10, 20, 30});
  const int64_t before = memory::stats().allocations;
  const Tensor turned = transpose(swapaxes(contiguous(stop_gradient(x)), 0, 1));
  const Tensor spread = broadcast_to(expand_dims(flatten(x[Slice(1, 4)]), 0), {1000, 1800});
  const Tensor split = reshape(turned, {5, 6, 10, 2, 10});
  CHECK(memory::stats().allocations == before);
  x = Tensor();
  const Tensor overwritten = zeros({6000}, DType::i64);
  expect_equal(turned[{29, 9, 19}], tensor(5999));
  expect_equal(spread[{999, 1}], tensor(601));
  expect_equal(split[{1, 1, 2, 1, 3}], tensor(2 * 600 + 13 * 30 + 7));
}

TEST_CASE("reshape reads a view in row-major order") {
  const Tensor x = reshape(arange(6), {2, 3});
  expect_equal(reshape(transpose(x), {-1}), tensor({0, 3, 1, 4, 2, 5}));
  expect_equal(reshape(x[{Slice(), Slice(1, {})}], {4}), tensor({1, 2, 4, 5}));
  expect_equal(flatten(broadcast_to(x[0], {2, 3})), tensor({0, 1, 2, 0, 1, 2}));
  expect_equal(flatten(tensor(7)), tensor({7}));
}

TEST_CASE("compound assignment leaves other copies as they were") {
  Tensor x = ones({1000});
  const Tensor copy = x;
  const Tensor view = x[Slice(0, 2)];
  x += 1;
  x *= x[Slice({}, {}, -1)];
  expect_equal(x, full({1000}, 4.0));
  expect_equal(copy, ones({1000}));
  expect_equal(view, ones({2}));
}

TEST_CASE("a temporary that overlaps the other operand is not overwritten early") {
  const Tensor expected = reshape(arange(300), {300, 1}) * 301 + arange(300) * 301;
  Tensor x = reshape(arange(90000), {300, 300});
  Tensor turned = transpose(x);
  expect_equal(std::move(x) + std::move(turned), expected);
}

TEST_CASE("repeated indices add up in order") {
  // In f32, 2^24 + 1 is 2^24.
  const Tensor updates = tensor({0x1p24, 1.0, 1.0, -0x1p24, 1.0});
  expect_equal(scatter_add(zeros({2}), tensor({1, -1, 1, -1, 1}), updates, 0), tensor({0.0, 1.0}));
  expect_equal(scatter_add(zeros({1}), zeros({300007}, DType::i64), tensor(1.0), 0), tensor({300007.0}));
}

TEST_CASE("many tensors can be joined and differentiated") {
  std::vector<Tensor> parts(100);
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = tensor(static_cast<double>(i));
  GradientTape tape;
  tape.watch(parts);
  const Tensor joined = stack(parts);
  expect_equal(joined, arange(100.0));
  expect_equal(stack(tape.gradient(square(joined), parts)), arange(0.0, 200.0, 2.0));
}

TEST_CASE("the axes of arrays go where NumPy puts them") {
  const Tensor x = zeros({2, 3, 4}), i = zeros({5}, DType::i32);
  CHECK(x[{Slice(), i, 0}].shape() == Shape{2, 5});
  CHECK(x[{Slice(), i, ellipsis, 0}].shape() == Shape{5, 2});
  CHECK(x[{Slice(), i, newaxis, i}].shape() == Shape{5, 2, 1});
  CHECK(x[{Slice(), tensor(true)}].shape() == Shape{2, 1, 3, 4});
  CHECK(x[tensor(false)].shape() == Shape{0, 2, 3, 4});
  CHECK(x[{tensor({true, false}), i}].shape() == Shape{5, 4});
  CHECK(x[{tensor(1), zeros({0}, DType::i64)}].shape() == Shape{0, 4});
  expect_equal(tensor(7)[ellipsis], tensor(7));
  expect_equal(at(tensor(7), ellipsis).add(1), tensor(8));
}

TEST_CASE("an index that is bad on one axis is an error, though its offset is in range") {
  const Tensor x = ones({3, 4}), row = tensor({0});
  const auto read = [&](const Tensor& column) { return x[{row, column}]; };
  expect_error([&] { read(tensor({4})); }, {"4 is out of range", "axis 1"});
  expect_error([&] { trace(read)(tensor({-5})); }, {"-5 is out of range", "axis 1"});
  expect_error([&] { std::ignore = at(x, tensor({3})).max(0); }, {"scatter_max", "3 is out of range"});
}

TEST_CASE("indexing says what is wrong") {
  const Tensor x = ones({2, 3});
  expect_error([&] { x[{ellipsis, ellipsis}]; }, {"index", "one ellipsis"});
  expect_error([&] { x[x]; }, {"index", "f32[2, 3]", "integers"});
  expect_error([&] { x[x[0] > 0]; }, {"index", "bool[3]", "f32[2, 3]"});
  expect_error([&] { x[{tensor({0, 1}), tensor({0, 1, 2})}]; }, {"index", "[2]", "[3]", "broadcast"});
  expect_error([&] { std::ignore = at(x, 0).set(ones({2})); }, {"at", "f32[2]", "[3]"});
  expect_error([&] { std::ignore = at(arange(3), 0).set(0.5); }, {"at", "i64[3]", "f32"});
  expect_error([&] { one_hot(tensor({-1}), 3); }, {"out of range"});
  expect_error([&] { segment_sum(x, tensor({0}), 3); }, {"segment_sum", "i64[1]", "f32[2, 3]"});
  expect_error([&] { repeat(x, -1); }, {"repeat", "negative"});
  expect_error([&] { repeat(x, tensor({1, -1}), 0); }, {"repeat", "negative"});
}

TEST_CASE("a mask takes one value for each element, and a captured one can be traced") {
  const Tensor x = arange(4.0), odd = tensor({false, true, false, true});
  expect_equal(at(x, odd).set(tensor({7, 8})), tensor({0.0, 7.0, 2.0, 8.0}));
  expect_equal(trace([&](const Tensor& t) { return t[odd]; })(x), tensor({1.0, 3.0}));
}

TEST_CASE("tied maxima share the gradient, and a NaN of either sign stays") {
  const auto total = [](const Tensor& t) { return sum(at(t[Slice(0, 1)], tensor({0, 0})).max(t[Slice(1, 3)])); };
  expect_equal(grad(total)(tensor({2.0, 2.0, 1.0})), tensor({0.5, 0.5, 0.0}));
  expect_equal(scatter_max(tensor({-NAN, 1.0}), tensor({0, 1, 1}), tensor({1.0, -NAN, 2.0}), 0), full({2}, NAN));
  expect_equal(segment_max(tensor({-3, -2}, DType::i8), tensor({1, 1}), 2), tensor({-128, -2}, DType::i8));
}

TEST_CASE("the -inf that a maximum starts from takes no share of the gradient") {
  const Tensor x = full({3}, -INFINITY), ids = tensor({0, 0, 1}), shares = tensor({0.5, 0.5, 1.0});
  const auto maxima = [&](const Tensor& t) { return segment_max(t, ids, 3); };
  const auto slope = grad([&](const Tensor& t) { return sum(maxima(t)); });
  expect_equal(slope(x), shares);
  expect_equal(trace(slope)(x), shares);
  expect_equal(vmap(slope)(stack({x, x})), stack({shares, shares}));
  expect_equal(jvp(maxima, x, tensor({1.0, 3.0, 5.0})).second, tensor({2.0, 5.0, 0.0}));
  expect_equal(grad([&](const Tensor& t) { return sum(at(-x, ids).min(t)); })(-x), shares);
  // It keeps the gradient of a place that has no update.
  expect_equal(grad([&](const Tensor& t) { return sum(scatter_max(t, ids, x, 0)); })(x), tensor({0.0, 0.0, 1.0}));
  const auto masked = grad([&](const Tensor& t, const Tensor& mask) { return sum(at(x, mask).max(t)); });
  expect_equal(trace(masked)(tensor(-INFINITY), ids == 0), tensor(2.0));
}

TEST_CASE("a bad label is shown as it was given, also in a graph") {
  const Tensor x = ones({1}), bad = tensor({-1});
  expect_error([&] { trace([](const Tensor& labels) { return one_hot(labels, 3); })(bad); }, {"label -1 is out"});
  expect_error([&] { trace([&](const Tensor& ids) { return segment_sum(x, ids, 3); })(bad); }, {"label -1 is out"});
  expect_error([&] { trace([&](const Tensor& ids) { return segment_max(x, ids, 3); })(bad); }, {"label -1 is out"});
}

TEST_CASE("a write to part of a Variable is in place, unless something else holds the buffer") {
  const Variable w(zeros({500, 400}));
  const Tensor rows = tensor({1, 1, -1});
  const auto write = [&] {
    at(w, rows).assign_add(1);
    at(w, {rows, Slice(1, 3)}).assign_max(5);
    at(w, {1, 2}).assign(-1);
    return sum(take(w, rows, 0));  // It comes after the writes, and can fail.
  };
  const auto traced = trace(write);
  const size_t limit = memory::set_limit(memory::stats().bytes_in_use + 400000);
  CHECK_NOTHROW(write());
  CHECK_NOTHROW(traced());
  memory::set_limit(limit);
  const Tensor before = w;
  at(w, 1).assign(before[{1, Slice({}, {}, -1)}]);
  expect_equal(before[{1, Slice(0, 4)}], tensor({4.0, 7.0, -1.0, 4.0}));
  expect_equal(w.value()[{1, Slice(-4, {})}], tensor({4.0, -1.0, 7.0, 4.0}));
}

TEST_CASE("a write reads its indices and values from the Variable as it was") {
  const Variable w(arange(99, -1, -1));
  const auto invert = [&] { at(w, w.value()).assign(w); };
  const auto cap = [&] { at(w, w > 97).assign(0); };
  const Tensor expected = concat({arange(98), tensor({0, 0})});
  for (const bool traced : {false, true}) {
    w.assign(arange(99, -1, -1));
    traced ? void(trace(invert)()) : invert();
    traced ? void(trace(cap)()) : cap();
    expect_equal(w, expected);
  }
}

TEST_CASE("a failure leaves a Variable untouched, also after it was written in a graph", "[cpu]") {
  const Variable w(arange(100.0));
  expect_error([&] { at(w, tensor({0, 100})).assign(-1); }, {"scatter", "100 is out of range"});
  const auto step = trace([&](const Tensor& written, const Tensor& read) {
    at(w, tensor({0, 0, 5})).assign_add(1);
    at(w, written).assign(-1);
    return take(w, read, 0);
  });
  expect_error([&] { step(tensor({5, 100}), tensor({0})); }, {"scatter", "100 is out of range"});
  expect_error([&] { step(tensor({5, 6}), tensor({100})); }, {"gather", "100 is out of range"});
  expect_equal(w, arange(100.0));
  expect_equal(step(tensor({5, 6}), tensor({0})), tensor({2.0}));
}

TEST_CASE("threads that write parts of one Variable lose nothing", "[cpu]") {
  const Variable counts(zeros({100}, DType::i64));
  const auto count = [&] {
    for (int i = 0; i < 500; ++i) at(counts, i % 2).assign_add(1);
  };
  std::thread other(count);
  count();
  other.join();
  expect_equal(counts.value()[Slice(0, 3)], tensor({500, 500, 0}));
}

TEST_CASE("an index may be a Variable, and the list may be built at run time") {
  STATIC_CHECK(!std::is_constructible_v<Index, bool>);
  const Tensor x = reshape(arange(6), {2, 3});
  const Variable position(tensor(1)), cache(x);
  const std::vector<Index> indices{Slice(), position};
  expect_equal(x[position], tensor({3, 4, 5}));
  expect_equal(x[indices], tensor({1, 4}));
  at(cache, indices).assign(9);
  expect_equal(cache, tensor({{0, 9, 2}, {3, 9, 5}}));
  expect_equal(at(x, indices).set(9), cache);
}

TEST_CASE("a long segment is summed without drift") {
  const Tensor x = full({100000}, 0.1), ids = zeros({100000}, DType::i64);
  expect_equal(segment_mean(x, ids, 1), full({1}, 0.1));
  expect_equal(segment_sum(x, ids, 1), full({1}, 10000.0));
}

TEST_CASE("segments are summed without a wide copy of their rows", "[cpu]") {
  const Tensor ids = arange(100000) % 2;
  const auto expect_no_copy = [&](const Tensor& x, const auto& reduce, const Tensor& expected) {
    for (const bool traced : {false, true}) {
      const size_t held = memory::stats().bytes_in_use;
      const debug::Profiler profiler;
      expect_equal(traced ? trace(reduce)(x, ids) : reduce(x, ids), expected);
      CHECK(profiler.peak_bytes() < held + 10000);
    }
  };
  const auto total = [](const Tensor& x, const Tensor& by) { return segment_sum(x, by, 2); };
  const auto average = [](const Tensor& x, const Tensor& by) { return segment_mean(x, by, 2); };
  expect_no_copy(full({100000, 2}, 0.1), total, full({2, 2}, 5000.0));
  expect_no_copy(full({100000}, 0.1), average, full({2}, 0.1));
  expect_no_copy(full({100000}, -128, DType::i8), total, full({2}, -6400000));
  expect_no_copy(ids == 1, total, tensor({0, 50000}));
}

}  // namespace
}  // namespace reel::testing
