// Values and gradients where a probability, a weight or a density is 0 or infinite. The expected ones are by hand.
#include <catch2/catch_test_macros.hpp>
#include <cfloat>
#include <cmath>
#include <functional>
#include <source_location>

#include "reel/autograd/gradients.h"
#include "reel/autograd/jacobian.h"
#include "reel/autograd/jvp.h"
#include "reel/autograd/vmap.h"
#include "reel/graph/trace.h"
#include "reel/ops/activation.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/random.h"
#include "reel/ops/slicing.h"
#include "reel/ops/softmax.h"
#include "reel/ops/view.h"
#include "reel/prob/composite.h"
#include "reel/prob/continuous.h"
#include "tests/support/expect.h"
#include "tests/support/values.h"

using namespace reel;
using namespace reel::prob;
using namespace reel::testing;
using In = const Tensor&;

namespace {

constexpr double inf = INFINITY;
const double log_2 = std::log(2);

// In f32 and f64: eagerly, traced, under vmap, and in forward mode.
void expect_edge(const std::function<Tensor(In)>& function, const Literal& point, double value, const Literal& gradient,
                 std::source_location caller = std::source_location::current()) {
  const auto eager = [&](In x) { return value_and_grad(function)(x); };
  for (const DType dtype : {DType::f32, DType::f64}) {
    CAPTURE(dtype);
    const Tensor x = tensor(point, DType::f64).astype(dtype), slopes = tensor(gradient, dtype);
    const auto [values, gradients] = vmap(eager)(stack({x, x}));
    for (const auto& [found, slope] : {eager(x), trace(eager)(x), std::pair{values[1], gradients[1]}}) {
      expect_close(found, tensor(value, dtype), {}, caller);
      expect_close(slope, slopes, {}, caller);
    }
    expect_close(jvp(function, x, ones_like(x)).second, sum(slopes), {}, caller);
  }
}

Tensor constant(const Literal& values, In like) { return tensor(values, DType::f64).astype(like.dtype()); }

MixtureSameFamily evenly(AnyDistribution components, In like) {
  return {Categorical({.logits = constant({0, 0}, like)}), std::move(components)};
}

}  // namespace

TEST_CASE("a mixture has a gradient for a weight of 0") {
  const auto poissons = [](In w) {
    return MixtureSameFamily(Categorical({.probs = stack({w, 1 - w})}), Poisson(constant({0, 2}, w))).log_prob(0);
  };
  expect_edge(poissons, 0, -2, std::exp(2) - 1);
  expect_edge(poissons, 1, 0, 1 - std::exp(-2));
  expect_close(grad(grad(poissons))(f64(0)), f64(-std::pow(std::exp(2) - 1, 2)));

  // The component without weight is the likelier by far more than the dtype holds.
  const auto far = [](In loc) {
    return MixtureSameFamily(Categorical({.probs = constant({0, 1}, loc)}), Normal(loc, 1)).log_prob(0);
  };
  expect_edge(far, {0, 100}, -5000 - std::log(2 * M_PI) / 2, {0, -100});
}

TEST_CASE("a mixture has a gradient for a component that gives the value no mass") {
  expect_edge([](In p) { return evenly(Bernoulli({.probs = p}), p).log_prob(1); }, {0.0, 0.4}, std::log(0.2),
              {2.5, 2.5});
  expect_edge([](In p) { return evenly(Bernoulli({.probs = p}), p).log_prob(0); }, {1.0, 0.5}, -2 * log_2, {-2, -2});
  expect_edge([](In z) { return evenly(Bernoulli({.logits = z}), z).log_prob(1); }, {-inf, 0.0}, -2 * log_2,
              {0.0, 0.5});
  expect_edge([](In rate) { return evenly(Poisson(rate), rate).log_prob(1); }, {0, 1}, -1 - log_2, {M_E, 0.0});
  expect_edge([](In p) { return evenly(Categorical({.probs = p}), p).log_prob(0); }, {{0, 2}, {1, 1}}, -2 * log_2,
              {{1.0, 0.0}, {0.5, -0.5}});

  // At p = 1/2 the mass is 1/4 for 1 and for 3 of 4, and 3/8 for 2. At p = 0 it is 4 p for 1, and 6 p^2 for 2.
  const auto binomials = [](int k) { return [k](In p) { return evenly(Binomial(4, {.probs = p}), p).log_prob(k); }; };
  expect_edge(binomials(1), {0.0, 0.5}, -3 * log_2, {16, -4});
  expect_edge(binomials(3), {1.0, 0.5}, -3 * log_2, {-16, 4});
  expect_edge(binomials(2), {0.0, 0.5}, std::log(3.0 / 16), {0, 0});
  expect_edge(binomials(5), {0.0, 0.5}, -inf, {0, 0});
  expect_close(hessian(binomials(2))(f64({0.0, 0.5}))[{0, 0}], f64(32));
  expect_edge([](In p) { return evenly(Binomial(constant({5000, 1}, p), {.probs = p}), p).log_prob(1); }, {0.0, 0.5},
              -2 * log_2, {10000, 2});
  expect_edge([](In p) { return evenly(Bernoulli({.probs = p}), p).log_prob(1); }, {0, 0}, -inf, {0, 0});
}

TEST_CASE("a mixture has a gradient for the value, at an end of a component's support") {
  // The densities are 9 x exp(-3 x) and 3 exp(-3 x); 6 x (1 - x) and 1; and 6 x and 2.
  expect_edge([](In x) { return evenly(Gamma(constant({2, 1}, x), 3), x).log_prob(x); }, 0, std::log(1.5), 0);
  const auto betas = [](In x) { return evenly(Beta(constant({2, 1}, x), constant({2, 1}, x)), x).log_prob(x); };
  expect_edge(betas, 0, -log_2, 6);
  expect_edge(betas, 1, -log_2, -6);
  expect_edge([](In x) { return evenly(Dirichlet(constant({{2, 1, 1}, {1, 1, 1}}, x)), x).log_prob(x); },
              {0.0, 0.5, 0.5}, 0, {3, 0, 0});
  expect_edge([](In x) { return evenly(Beta(constant({2, 1}, x), constant({2000, 1}, x)), x).log_prob(x); }, 0, -log_2,
              2000 * 2001);
  const auto stretched = [](In y) {
    const Tensor sizes = constant({2, 1}, y);
    return evenly(TransformedDistribution(Beta(sizes, sizes), Bijector::affine(1, 2)), y).log_prob(y);
  };
  expect_edge(stretched, 1, -2 * log_2, 3);
}

TEST_CASE("the slope of a mass of 0 passes through Independent, and through an inner mixture") {
  const auto pairs = [](In p) { return evenly(Independent(Bernoulli({.probs = p}), 1), p).log_prob(ones({2})); };
  expect_edge(pairs, {{0.0, 0.25}, {0.5, 0.5}}, -3 * log_2, {{1, 0}, {2, 2}});
  expect_edge(pairs, {{0.0, 0.0}, {0.5, 0.5}}, -3 * log_2, {{0, 0}, {2, 2}});
  expect_close(hessian(pairs)(f64({{0.0, 0.0}, {0.5, 0.5}}))[{0, Slice(), 0}], f64({{0, 4}, {4, 0}}));
  expect_edge([](In p) { return evenly(evenly(Bernoulli({.probs = p}), p), p).log_prob(1); }, {{0.0, 0.0}, {0.5, 0.5}},
              -2 * log_2, {{1, 1}, {1, 1}});
}

TEST_CASE("a weight of 0 hides an infinite density") {
  const auto gammas = [](const Chances& weights, In rate) {
    return MixtureSameFamily(Categorical(weights), Gamma(constant({0.5, 1.0}, rate), rate)).log_prob(0);
  };
  expect_edge([&](In rate) { return gammas({.probs = constant({0, 1}, rate)}, rate); }, {2, 2}, log_2, {0.0, 0.5});
  expect_edge([&](In z) { return gammas({.logits = z}, constant(2, z)); }, {-inf, 0.0}, log_2, {0, 0});
  expect_edge([&](In z) { return gammas({.probs = softmax(z)}, constant(2, z)); }, {-inf, 0.0}, log_2, {0, 0});
  expect_edge([&](In w) { return gammas({.probs = w}, constant(2, w)); }, {1, 1}, inf, {0, 0});
  expect_edge([](In a) { return Dirichlet(a).log_prob(constant({0, 0, 1}, a)); }, {0.5, 2.0, 1.0}, -inf, {0, 0, 0});
}

TEST_CASE("a category that is masked out adds nothing to an entropy or a divergence, or to their gradients") {
  const double p = 1 / (1 + M_E), entropy = std::log1p(M_E) - (1 - p), slope = p * (1 - p);
  for (const double mask : {-1e9, -double{FLT_MAX}, -DBL_MAX, -inf}) {
    CAPTURE(mask);
    for (const bool by_probs : {false, true}) {
      const auto from = [&](In z) {
        return Categorical(by_probs ? Chances{.probs = softmax(z)} : Chances{.logits = z});
      };
      expect_edge([&](In z) { return 2 * from(z).entropy(); }, {0.0, 1.0, mask}, 2 * entropy,
                  {2 * slope, -2 * slope, 0.0});
      for (const double other : {0.0, mask}) {
        const auto kl = [&](In z) { return 2 * kl_divergence(from(z), from(constant({0.0, 0.0, other}, z))); };
        expect_edge(kl, {0.0, 1.0, mask}, 2 * (std::log(other == 0 ? 3 : 2) - entropy), {-2 * slope, 2 * slope, 0.0});
      }
    }
    for (const double logit : {mask, -mask}) {
      expect_edge([](In z) { return 2 * Bernoulli({.logits = z}).entropy(); }, logit, 0, 0);
      expect_edge([](In z) { return 2 * Bernoulli({.probs = sigmoid(z)}).entropy(); }, logit, 0, 0);
      expect_edge([](In z) { return kl_divergence(Binomial(3, {.logits = z}), Binomial(3, {.probs = 0.5})); }, logit,
                  3 * log_2, 0);
    }
  }
}

TEST_CASE("an infinite slope at a chance of 0 is that at the smallest normal number") {
  const auto expect_slope = [](const std::function<Tensor(In)>& function) {
    expect_close(grad(function)(f64(0)), grad(function)(f64(DBL_MIN)), Tolerance{.absolute = 1.001});
  };
  expect_slope([](In p) { return Bernoulli({.probs = p}).entropy(); });
  expect_slope([](In p) { return Categorical({.probs = stack({p, 1 - p})}).entropy(); });
  expect_slope([](In p) { return kl_divergence(Bernoulli({.probs = p}), Bernoulli({.probs = 0.5})); });
  expect_slope([](In rate) { return kl_divergence(Poisson(rate), Poisson(2)); });
}

TEST_CASE("an infinite mean makes a divergence infinite, and leaves its gradient finite") {
  expect_edge([](In rate) { return kl_divergence(InverseGamma(0.5, 1), Gamma(2, rate)); }, 1, inf, 0);
  expect_edge([](In rate) { return kl_divergence(InverseGamma(0.5, 1), Exponential(rate)); }, 1, inf, 0);
}

TEST_CASE("values and parameters may be unsigned integers") {
  for (const DType dtype : {DType::u16, DType::u32, DType::u64}) {
    CAPTURE(dtype);
    const Tensor two = tensor(2, dtype);
    expect_close(Poisson(f64(1)).log_prob(two), f64(-1 - log_2));
    expect_close(Binomial(tensor(4, dtype), {.probs = f64(0.5)}).log_prob(two), f64(std::log(0.375)));
    expect_close(Categorical({.probs = f64({2, 1, 1})}).log_prob(tensor({2, 3}, dtype)), f64({-2 * log_2, -inf}));
    expect_close(Uniform(two, f64(6)).log_prob(tensor({1, 3}, dtype)), f64({-inf, -2 * log_2}));
  }
  // As an i64, this value would be negative, and so outside the support.
  const Tensor huge = from_vector(std::vector{uint64_t{1} << 63}, {1});
  expect_close(Exponential(f64(0x1p-63)).log_prob(huge), f64({-63 * log_2 - 1}));
}

TEST_CASE("a mixture draws from a user's distribution over u64") {
  struct TwoConstants final : Distribution {
    std::string_view name() const override { return "TwoConstants"; }
    Shape batch_shape() const override { return {2}; }
    Shape event_shape() const override { return {}; }
    Tensor log_prob(const Operand& value) const override { return where(value.tensor() == draw({2}), 0.0, -inf); }
    Tensor draw(const Shape& shape) const override {
      return broadcast_to(from_vector(std::vector<uint64_t>{1, UINT64_MAX - 1}), shape);
    }
  };
  const MixtureSameFamily second(Categorical({.probs = f64({0, 1})}), TwoConstants());
  CHECK(second.sample({3}).to_vector<uint64_t>() == std::vector<uint64_t>(3, UINT64_MAX - 1));
}

TEST_CASE("an f32 exponential draw has the tails of an f64 one") {
  random::seed(1);
  const Tensor wide = Exponential(f64(2)).sample({100});
  random::seed(1);
  expect_equal(Exponential(2).sample({100}), wide.astype(DType::f32));
}
