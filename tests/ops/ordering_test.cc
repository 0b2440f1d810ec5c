// Sorting, sets and cumulative ops: long axes, special values and errors.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numeric>

#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

TEST_CASE("a long sort and its first elements are std::stable_sort's") {
  random::seed(1);
  for (const int64_t size : {49, 1025, 70001}) {
    const Tensor x = random::integers({size}, -500, 500).astype(DType::f32) / 7;
    const std::vector<float> values = x.to_vector<float>();
    std::vector<int64_t> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return values[i]; });
    expect_equal(argsort(x, 0, {.descending = true}), from_vector(order));
    for (const int64_t k : {size / 40, size / 2}) expect_equal(top_k(x, k).indices, from_vector(order)[Slice(0, k)]);
  }
  expect_equal(top_k(arange(3000.0), 2).indices, tensor({2999, 2998}));
}

TEST_CASE("any NaN sorts last, zeros are equal, and integers keep every bit") {
  const Tensor x = tensor({-NAN, 0.0, INFINITY, -0.0, NAN, -INFINITY});
  expect_equal(argsort(x), tensor({5, 1, 3, 2, 0, 4}));
  expect_equal(top_k(x, 2, 0, {.largest = false}).indices, tensor({5, 1}));
  expect_equal(searchsorted(sort(x), tensor({NAN, 0.0}), {.right = true}), tensor({6, 3}));
  expect_equal(unique_counts(x).counts, tensor({1, 2, 1, 1, 1}));
  expect_equal(argsort(tensor({INT64_MAX, INT64_MIN, INT64_MAX - 1})), tensor({1, 2, 0}));
}

TEST_CASE("sets of nothing, of one, and of a captured tensor") {
  expect_equal(unique_all(zeros({0, 2})).inverse_indices, zeros({0, 2}, DType::i64));
  expect_equal(unique_inverse(tensor(3.0)).values, tensor({3.0}));
  expect_equal(isin(tensor({1, 2}), zeros({0})), tensor({false, false}));
  expect_equal(isin(tensor({1, 2}), tensor(2.0)), tensor({false, true}));
  expect_equal(nonzero(zeros({0, 0}))[1], zeros({0}, DType::i64));
  const Tensor x = tensor({2.0, 1.0, 2.0});
  expect_equal(trace([&] { return unique_values(x); })(), tensor({1.0, 2.0}));
  expect_equal(grad([](const Tensor& t) { return sum(unique_values(t)); })(x), tensor({1.0, 1.0, 0.0}));
}

TEST_CASE("products have derivatives at zeros") {
  const Tensor x = tensor({3.0, 0.0, 5.0});
  const auto product = [](const Tensor& t) { return prod(t); };
  expect_equal(grad(product)(x), tensor({0.0, 15.0, 0.0}));
  expect_equal(hessian(product)(x), tensor({{0, 5, 0}, {5, 0, 3}, {0, 3, 0}}, DType::f32));
  const auto running = grad([](const Tensor& t) { return sum(cumprod(t, 0)); });
  expect_equal(running(x), tensor({1.0, 18.0, 0.0}));
  expect_equal(running(tensor({INFINITY, 2.0})), tensor({3.0, INFINITY}));
}

TEST_CASE("long scans keep their accuracy, their zeros and their infinities") {
  expect_equal(cumsum(concat({tensor({0x1p24}), ones({5000})}))[-1], tensor(0x1p24 + 5000));
  const Tensor huge = full({2000}, 1e30);
  expect_equal(cumprod(concat({zeros({1}), huge})), zeros({2001}));
  expect_equal(cumprod(concat({ones({40}), tensor({INFINITY}), 1 / huge}))[-1], tensor(INFINITY));
  expect_equal(cumsum(ones({2, 1 << 16}), 0)[-1], full({1 << 16}, 2.0));
}

TEST_CASE("the gradient of a running extreme goes to the last tie and the last NaN, as in PyTorch") {
  const Tensor line = tensor({1.0, 1.0, 3.0, 0.0, 3.0, 0.0, NAN, 5.0, NAN, -INFINITY});
  const auto expect = [&](decltype(cummax) scan, const Tensor& values, const Tensor& gradient) {
    const auto total = [&](const Tensor& x) { return sum(scan(x, 0)); };
    expect_equal(scan(line, 0), values);
    expect_equal(grad(total)(line), gradient);
    expect_equal(grad(total)(stack({line, line}, 1)), stack({gradient, gradient}, 1));
  };
  expect(cummax, tensor({1.0, 1.0, 3.0, 3.0, 3.0, 3.0, NAN, NAN, NAN, NAN}),
         tensor({1, 1, 2, 0, 2, 0, 2, 0, 2, 0}, DType::f32));
  expect(cummin, tensor({1.0, 1.0, 1.0, 0.0, 0.0, 0.0, NAN, NAN, NAN, NAN}),
         tensor({1, 2, 0, 2, 0, 1, 2, 0, 2, 0}, DType::f32));
}

TEST_CASE("long running extremes carry ties, NaN and every bit of an integer") {
  // The ones tie every 100 places, which is further than a GPU's thread scans. So each wins 100 results.
  const Tensor places = arange(5000), peaks = (remainder(places, 100) == 0).astype(DType::f32);
  expect_equal(grad([](const Tensor& x) { return sum(cummax(x)); })(peaks), 100 * peaks);
  expect_equal(isnan(cummin(where(places == 1234, NAN, peaks))), places >= 1234);
  expect_equal(cummax(tensor({INT64_MAX - 1, INT64_MAX, INT64_MAX - 1})),
               tensor({INT64_MAX - 1, INT64_MAX, INT64_MAX}));
}

TEST_CASE("no rounds of diff give the input alone, as in NumPy") {
  expect_equal(diff(tensor({1, 4, 9}), {.n = 0, .prepend = tensor(7), .append = tensor({8})}), tensor({1, 4, 9}));
}

TEST_CASE("sorting and cumulative ops say what is wrong") {
  const Tensor x = ones({2, 3});
  expect_error([&] { sort(x, 2); }, {"sort", "axis 2", "f32[2, 3]"});
  expect_error([&] { top_k(x, 4); }, {"top_k", "k is 4", "f32[2, 3]"});
  expect_error([&] { searchsorted(x, ones({3, 1})); }, {"searchsorted", "f32[3, 1]"});
  expect_error([&] { nonzero(tensor(1)); }, {"nonzero", "no axes"});
  expect_error([&] { cummin(x, 2); }, {"cummin", "axis 2", "f32[2, 3]"});
  expect_error([&] { cumulative_sum(x); }, {"cumulative_sum", "more than one axis"});
  expect_error([&] { diff(x, {.n = -1}); }, {"diff", "-1"});
}

}  // namespace
}  // namespace reel::testing
