// What holds for every distribution: shapes, dtypes, transforms and invalid parameters. And the composite ones.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/autograd/check_gradients.h"
#include "reel/autograd/gradient_tape.h"
#include "reel/autograd/gradients.h"
#include "reel/autograd/jacobian.h"
#include "reel/autograd/jvp.h"
#include "reel/autograd/vmap.h"
#include "reel/graph/graph_function.h"
#include "reel/graph/trace.h"
#include "reel/ops/grids.h"
#include "reel/ops/linalg.h"
#include "reel/ops/slicing.h"
#include "reel/prob/composite.h"
#include "reel/prob/continuous.h"
#include "reel/prob/terms.h"
#include "tests/api/prob/cases.h"
#include "tests/support/expect.h"
#include "tests/support/values.h"

using namespace reel;
using namespace reel::prob;
using namespace reel::testing;
using prob::detail::joined;
using List = std::vector<Tensor>;

namespace {

constexpr double inf = INFINITY;
constexpr Tolerance tight{1e-11, 1e-11};

constexpr std::array continuous{"Normal 1 2",
                                "LogNormal 0 0.5",
                                "HalfNormal 2",
                                "Cauchy 1 2",
                                "HalfCauchy 5",
                                "StudentT 4 1 2",
                                "Uniform -1 3",
                                "Exponential 2",
                                "Gamma 2.5 2",
                                "InverseGamma 4 3",
                                "Beta 1.5 2",
                                "Dirichlet 1.5,2,3",
                                "MultivariateNormal 1,-1 2,0.5,0.5,3",
                                "MultivariateNormal/precision 1,-1 2,0.5,0.5,3",
                                "MultivariateNormal/tril 1,-1 2,0,-1,3"};
constexpr std::array discrete{"Bernoulli 0.3",     "Bernoulli/logits 1",       "Binomial 50 0.3", "Binomial/logits 5 1",
                              "Categorical 1,2,3", "Categorical/logits 1,2,3", "Poisson 3",       "Poisson 30"};

void for_each_family(const std::function<void(const Case&)>& test) {
  std::vector<std::string> all(continuous.begin(), continuous.end());
  all.insert(all.end(), discrete.begin(), discrete.end());
  for (const std::string& text : all) {
    INFO(text);
    random::seed(1);
    test(text);
  }
}

List repeated(List tensors, const Shape& batch) {
  for (Tensor& x : tensors) x = broadcast_to(x, joined(batch, x.shape()));
  return tensors;
}

}  // namespace

TEST_CASE("results have the axes of the sample, the batch and the event") {
  for_each_family([](const Case& subject) {
    for (const Shape& batch : {Shape{}, Shape{2, 3}, Shape{0}}) {
      const AnyDistribution d = subject.with(repeated(subject.tensors(DType::f32), batch));
      CHECK(d->batch_shape() == batch);
      for (const Shape& count : {Shape{}, Shape{4, 1}, Shape{0}}) {
        const Tensor x = d->sample(count);
        CHECK(x.shape() == joined(joined(count, batch), d->event_shape()));
        CHECK(x.dtype() == (d->name() == "Categorical" ? DType::i64 : DType::f32));
        CHECK(d->log_prob(x).shape() == joined(count, batch));
        expect_close(d->log_prob(x), subject.make(DType::f32)->log_prob(x));
      }
      if (d->name() != "Cauchy") CHECK(d->variance().shape() == joined(batch, d->event_shape()));
    }
  });
}

TEST_CASE("a graph draws what eager code draws, and vmap gives each example its own") {
  for_each_family([](const Case& subject) {
    const auto draw = [&](const List& all) { return subject.with(all)->sample({20}); };
    const auto traced = trace(draw);
    const List first{draw(subject.tensors()), draw(subject.tensors())};
    random::seed(1);
    for (const Tensor& expected : first) expect_close(traced(subject.tensors()), expected, tight);

    const List two = repeated(subject.tensors(), {2});
    const Tensor x = vmap(draw)(two);
    CHECK(any(x[0] != x[1]).item<bool>());
    const auto log_prob = [&](const List& all, const Tensor& value) { return subject.with(all)->log_prob(value); };
    expect_close(vmap(log_prob)(two, x), subject.make()->log_prob(x), tight);
  });
}

TEST_CASE("the derivatives of log_prob, entropy and KL agree with finite differences") {
  for_each_family([](const Case& subject) {
    const AnyDistribution fixed = subject.make();
    const Tensor x = fixed->sample({3});
    const bool counts = fixed->name() == "Binomial" || fixed->name() == "Poisson";
    const auto moved = [&](List all) {
      if (fixed->name() == "Binomial") all[0] = subject.tensors()[0];
      if (fixed->name() == "Uniform") all[0] = all[0] * 0.9;  // So that the divergence is finite.
      if (all.back().ndim() == 2) all[1] = subject.name.ends_with("tril") ? tril(all[1]) : all[1] + transpose(all[1]);
      all.back() = all.back() * 0.9;
      return subject.with(all);
    };
    check_gradients(
        [&](const List& all) {
          const AnyDistribution d = moved(all);
          Tensor total = sum(d->log_prob(fixed->name() == "Uniform" ? x / 2 : x));
          if (!counts) total += 2 * d->entropy();
          return d->name() == "StudentT" ? total : total + 3 * kl_divergence(*d, *fixed);
        },
        subject.tensors());
  });
  for (const char* text : continuous) {
    INFO(text);
    const AnyDistribution d = Case(text).make();
    const Bijector onto = d->bijector();
    check_gradients([&](const Tensor& free) { return d->log_prob(onto.forward(free)); }, onto.inverse(d->sample({3})));
  }
}

TEST_CASE("a gamma draw has derivatives in both modes, of the second order, in a graph and under vmap") {
  const Tensor sizes = f64({0.3, 2.0, 30.0});
  const auto draw = [](const Tensor& a) { return Gamma(a, 2).sample(); };
  const auto slope = grad([&](const Tensor& a) { return sum(draw(a)); });
  const auto seeded = [&](const auto& f) { return random::seed(7), f(sizes); };
  const Tensor expected = seeded(slope);
  expect_close(seeded(trace(slope)), expected, tight);
  expect_close(seeded([&](const Tensor& a) { return jvp(draw, a, ones_like(a)).second; }), expected, tight);

  // The mean of x is a / 2, so its second derivative is 0.
  const Tensor many = full({4000}, 3.0, DType::f64);
  const Tensor curvatures = vmap(grad(grad(draw)))(many);
  CHECK((abs(mean(curvatures)) < 4 * sqrt(var(curvatures) / 4000)).item<bool>());
  CHECK(var(curvatures).item<double>() > 1e-5);
}

TEST_CASE("an infinite value gets -inf and no gradient, and NaN stays NaN") {
  for_each_family([](const Case& subject) {
    const Shape event = subject.make()->event_shape();
    for (const double value : {inf, -inf}) {
      List all = subject.tensors();
      all.push_back(full(event, value, DType::f64));
      const auto log_prob = [&](const List& x) { return subject.with({x.begin(), x.end() - 1})->log_prob(x.back()); };
      const auto [result, gradients] = value_and_grad(log_prob)(all);
      expect_equal(result, f64(-inf));
      for (const Tensor& gradient : gradients) expect_equal(gradient, zeros_like(gradient));
    }
    const Tensor good = subject.make()->sample().astype(DType::f64);
    const Tensor both = subject.make()->log_prob(stack({good, full(event, NAN, DType::f64)}));
    expect_close(both, stack({subject.make()->log_prob(good), f64(NAN)}), tight);
  });
  expect_equal(Dirichlet(f64({1, 2})).log_prob(f64({{0.5, 0.6}, {-0.5, 1.5}, {0, 0}})), f64({-inf, -inf, -inf}));
}

TEST_CASE("gradients are right at the ends of a parameter's range") {
  expect_close(grad([](const Tensor& p) { return Bernoulli({.probs = p}).log_prob(1); })(f64(1)), f64(1));
  expect_close(grad([](const Tensor& p) { return Binomial(5, {.probs = p}).log_prob(0); })(f64(0)), f64(-5));
  expect_close(grad([](const Tensor& rate) { return Poisson(rate).log_prob(0); })(f64(0)), f64(-1));
  expect_close(grad([](const Tensor& x) { return Gamma(1, 3).log_prob(x); })(f64(0)), f64(-3));
  const auto entropy = [](const Tensor& logits) { return Categorical({.logits = logits}).entropy(); };
  expect_close(grad(entropy)(f64({1, -inf, 1})), f64({0, 0, 0}), tight);
  expect_close(Bernoulli({.logits = 200}).log_prob(0), tensor(-200.0));
}

TEST_CASE("numbers adapt to tensors, and never widen them") {
  CHECK(Normal(0, 5).log_prob(zeros({2})).dtype() == DType::f32);
  CHECK(Gamma(2, 5).log_prob(ones({2})).dtype() == DType::f32);
  CHECK(Normal(f64(0), 5).log_prob(zeros({2})).dtype() == DType::f32);
  CHECK(Normal(f64(0), 5).sample().dtype() == DType::f64);
  CHECK(Normal(zeros({2}, DType::bf16), 5).sample().dtype() == DType::f32);
  expect_close(Exponential(0.1).log_prob(f64(0)), f64(std::log(0.1)), Tolerance{1e-15});
  expect_close(Poisson(2).log_prob(tensor({0, 1})), tensor({-2.0, std::log(2.0) - 2}));
  expect_close(Bernoulli({.probs = 0.25}).log_prob(tensor({true, false})), log(tensor({0.25, 0.75})));
  expect_close(Binomial(3, {.probs = 0.2}).logits(), tensor(std::log(0.25)));
  expect_close(Categorical({.probs = tensor({1.0, 3.0})}).probs(), tensor({0.25, 0.75}));
  const Tensor matrix = f64({{2, 1}, {1, 3}});
  expect_close(MultivariateNormal(f64({0, 0}), {.precision_matrix = matrix}).precision_matrix(), matrix, tight);
  expect_close(MultivariateNormal(f64({0, 0}), {.covariance_matrix = matrix}).covariance_matrix(), matrix, tight);
}

TEST_CASE("what depends only on numbers is folded out of a graph") {
  const auto log_prob = trace([](const Tensor& x) { return StudentT(4, 0, 5).log_prob(x) + Gamma(2, 3).log_prob(x); });
  const GraphFunction graph = log_prob.graph(ones({3}));
  CHECK(graph.listing(GraphStage::traced).find("lgamma") != std::string::npos);
  CHECK(graph.listing().find("lgamma") == std::string::npos);
}

TEST_CASE("a Variable is read at each use") {
  const Variable rate(tensor(2.0));
  const Exponential d(rate);
  const auto traced = trace([&] { return d.mean(); });
  expect_close(traced(), tensor(0.5));
  rate.assign(tensor(4.0));
  expect_close(traced(), tensor(0.25));
  GradientTape tape;
  expect_close(tape.gradient(d.log_prob(1), rate), tensor(-0.75));
  rate.assign(tensor(-1.0));
  CHECK(all_nan(traced()));
}

TEST_CASE("invalid parameters are errors eagerly, and NaN in a graph", "[cpu]") {
  for (const auto& [text, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"Normal 0 0", "Normal: scale is 0, but must be positive"},
           {"Normal 0 inf", "scale is inf"},
           {"Normal nan 1", "loc is nan"},
           {"HalfCauchy -1", "scale is -1"},
           {"StudentT 0 0 1", "df is 0"},
           {"Uniform 1 1", "low must be less than high"},
           {"Gamma -5 1", "concentration is -5"},
           {"Gamma inf 1", "concentration is inf"},
           {"Beta 1 nan", "concentration0 is nan"},
           {"Dirichlet 1,0", "concentration holds 0"},
           {"Bernoulli 1.5", "from 0 to 1"},
           {"Binomial 2.5 0.5", "a whole number"},
           {"Poisson inf", "rate is inf"},
           {"Categorical 0,0", "must not all be 0"},
           {"Categorical/logits -inf,-inf", "must not all be -inf"},
           {"MultivariateNormal 0,0 1,2,2,1", "positive definite"},
           {"MultivariateNormal 0,0 1,0.5,0,1", "symmetric"},
           {"MultivariateNormal 0,0 inf,0,0,1", "holds inf"},
           {"MultivariateNormal/precision 0,0 1,1,1,1", "positive definite"},
           {"MultivariateNormal/tril 0,0 1,0,1,0", "positive diagonal"},
           {"MultivariateNormal/tril 0,0 1,1,0,1", "lower triangular"}}) {
    INFO(text);
    const Case subject(text);
    expect_error([&] { subject.make(); }, {complaint});
    const auto results = [&](const List& all) {
      const AnyDistribution d = subject.with(all);
      const Tensor x = d->sample({3});
      return List{d->log_prob(zeros(d->event_shape())), d->log_prob(-ones(d->event_shape())), d->mean(),
                  is_floating(x.dtype()) ? x : where(x == 2, NAN, 0.0)};
    };
    for (const Tensor& result : trace(results)(subject.tensors())) CHECK(all_nan(result));
    const NanForInvalid lenient;
    for (const Tensor& result : results(subject.tensors())) CHECK(all_nan(result));
  }
  const auto log_prob = trace([](const Tensor& scale) { return Normal(0, scale).log_prob(1); });
  expect_equal(isnan(log_prob(tensor({1.0, -1.0}))), tensor({false, true}));
  const Variable scale(tensor(1.0));
  const HalfNormal d(scale);
  scale.assign(tensor(-2.0));
  expect_error([] { kl_divergence(Binomial(2, {.logits = 0}), Binomial(3, {.logits = 0})); }, {"total counts differ"});
  expect_error([&] { d.sample(); }, {"HalfNormal: scale is -2"});
}

TEST_CASE("misuse gets an error that says what is wrong") {
  expect_error([] { Normal(0, -1); }, {"scale is -1"});
  expect_error([] { Normal(zeros({2}), ones({3})); }, {"cannot broadcast scale"});
  expect_error([] { Normal(zeros({2}), 1).log_prob(zeros({3})); }, {"[3]", "batch shape [2]"});
  expect_error([] { Normal(0, 1).sample({-1}); }, {"negative"});
  expect_error([] { Dirichlet(2); }, {"a number", "vector"});
  expect_error([] { Dirichlet(ones({3})).log_prob(ones({1})); }, {"event shape [3]"});
  expect_error([] { Bernoulli({.probs = 0.5, .logits = 0}); }, {"exactly one"});
  expect_error([] { MultivariateNormal(zeros({2}), {}); }, {"exactly one"});
  expect_error([] { MultivariateNormal(zeros({2}), {.scale_tril = eye(3)}); }, {"length 2"});
  expect_error([] { Cauchy(0, 1).mean(); }, {"Cauchy", "does not exist"});
  expect_error([] { Poisson(1).entropy(); }, {"no closed form"});
  expect_error([] { Poisson(1).bijector(); }, {"no bijector"});
  expect_error([] { kl_divergence(Normal(0, 1), Cauchy(0, 1)); }, {"from Normal to Cauchy"});
  expect_error([] { kl_divergence(Categorical({.probs = ones({1})}), Categorical({.probs = ones({3})})); }, {"length"});
  expect_error([] { Independent(Normal(0, 1), 1); }, {"cannot take 1 axes"});
  expect_error([] { MixtureSameFamily(Categorical({.probs = ones({2})}), Normal(zeros({3}), 1)); }, {"2 weights"});
  expect_error([] { Bijector::interval(1, 0); }, {"low must be less"});
  expect_error([] { Bijector::simplex().forward(1); }, {"maps vectors"});
}

TEST_CASE("Independent Normals are a MultivariateNormal with a diagonal factor") {
  const Tensor loc = f64({{1, 2}, {0, -1}, {3, 3}}), scale = f64({0.5, 2}), x = f64({0.25, 1});
  const Independent joint(Normal(loc, scale), 1), other(Normal(x, 1), 1);
  const MultivariateNormal full(loc, {.scale_tril = eye(2, DType::f64) * scale});
  expect_close(joint.log_prob(x), full.log_prob(x), tight);
  expect_close(joint.entropy(), full.entropy(), tight);
  expect_close(joint.variance(), full.variance(), tight);
  expect_close(kl_divergence(joint, other), kl_divergence(full, MultivariateNormal(x, {.scale_tril = eye(2)})), tight);
  CHECK(joint.sample({5}).shape() == Shape{5, 3, 2});
}

TEST_CASE("a mixture weighs its components") {
  const MixtureSameFamily mixture(Categorical({.probs = f64({{1, 3, 0}, {1, 1, 0}})}), Normal(f64({-4, 4, 9}), 1));
  const auto density = [](double z) { return std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi); };
  expect_close(exp(mixture.log_prob(1)), f64({density(5) / 4 + density(3) * 3 / 4, density(5) / 2 + density(3) / 2}),
               tight);
  expect_close(mixture.mixture_distribution().probs(), f64({{0.25, 0.75, 0}, {0.5, 0.5, 0}}), tight);
  expect_equal(mixture.component_distribution().mean(), f64({-4, 4, 9}));
  expect_close(mixture.mean(), f64({2, 0}), tight);
  expect_close(mixture.variance(), f64({13, 17}), tight);
  expect_equal(mixture.log_prob(inf), f64({-inf, -inf}));
  random::seed(1);
  const Tensor x = mixture.sample({20'000});
  expect_close(mean(x, 0), mixture.mean(), Tolerance{0, 0.12});
  expect_close(mean(x[{ellipsis, 0}] * x[{ellipsis, 1}]), f64(0), Tolerance{0, 0.5});

  const auto in_plane = [](const List& all) {
    return MixtureSameFamily(Categorical({.logits = all[0]}), Independent(Normal(all[1], 1), 1));
  };
  const List all{f64({0, 0, 0}), f64({{1, 2}, {-1, 0}, {3, 1}})};
  expect_close(mean(in_plane(all).sample({20'000}), 0), f64({1, 1}), Tolerance{0, 0.06});
  check_gradients([&](const List& moved) { return in_plane(moved).log_prob(f64({{0, 1}, {2, 2}})); }, all);
  CHECK(all_nan(trace([&](const List& bad) { return in_plane(bad).sample(); })(List{f64({NAN, 0, 0}), all[1]})));
}

TEST_CASE("a bijector's inverse undoes it, and its log-determinant is that of its Jacobian") {
  const Tensor x = f64({-2, 0, 0.5, 3});
  for (const Bijector& bijector : {Bijector::identity(), Bijector::affine(1, 3), Bijector::positive(),
                                   Bijector::interval(-1, f64({1, 2, 3, 4})), Bijector::simplex()}) {
    INFO(bijector.name());
    expect_close(bijector.inverse(bijector.forward(x)), x, tight);
    const Tensor slopes = jacobian([&](const Tensor& free) { return bijector.forward(free)[Slice(0, 4)]; })(x);
    expect_close(sum(bijector.log_det_jacobian(x)), linalg::slogdet(slopes).logabsdet, tight);
    const auto forward = [&](const Tensor& free) { return bijector.forward(free); };
    expect_close(trace(vmap(forward))(stack({x, -x})), forward(stack({x, -x})), tight);
  }
  expect_close(Bijector::simplex().forward(zeros({3})), full({4}, 0.25));
  expect_close(Bijector::simplex().forward(zeros({2, 0})), ones({2, 1}));
  expect_close(Uniform(2, 4).bijector().forward(0), tensor(3.0));
}

TEST_CASE("bijectors stay inside their supports, and keep their digits, at extremes") {
  const Bijector unit = Bijector::interval(0, 1), simplex = Bijector::simplex();
  const Tensor far = tensor({-500.0, 500.0}), y = unit.forward(far);
  CHECK(all(logical_and(y > 0, y < 1)).item<bool>());
  expect_close(unit.log_det_jacobian(far), tensor({-500.0, -500.0}));
  expect_close(Bijector::interval(-1, 0).forward(40), tensor(-std::exp(-40.0)), Tolerance{1e-6});
  expect_close(simplex.inverse(simplex.forward(tensor({40.0, -30.0}))), tensor({40.0, -30.0}));
  const auto density = [&](const Tensor& x) {
    return Dirichlet(full({3}, 0.5)).log_prob(simplex.forward(x)) + simplex.log_det_jacobian(x);
  };
  const auto [value, gradient] = value_and_grad(density)(far);
  CHECK(all(isfinite(value + gradient)).item<bool>());
}

TEST_CASE("a transformed distribution changes variables") {
  const Tensor y = f64({-1, 0, 0.5, 3, inf, NAN});
  const TransformedDistribution grown(Normal(0.5, 2), Bijector::positive());
  expect_close(grown.log_prob(y), LogNormal(0.5, 2).log_prob(y), tight);
  const TransformedDistribution shifted(Exponential(1), Bijector::affine(f64({0, 0}), 4));
  expect_close(shifted.log_prob(expand_dims(y, 1))[{ellipsis, 1}], Exponential(0.25).log_prob(y), tight);
  const Tensor draws = shifted.sample();
  CHECK((draws[0] != draws[1]).item<bool>());

  // With two pieces, the first is the sigmoid of a Normal.
  const TransformedDistribution pieces(Independent(Normal(f64({0}), 1), 1), Bijector::simplex());
  CHECK(pieces.sample({3}).shape() == Shape{3, 2});
  expect_close(pieces.log_prob(f64({{0.5, 0.5}, {0.5, 0.7}})),
               f64({std::log(4 / std::sqrt(2 * std::numbers::pi)), -inf}), tight);
}

TEST_CASE("an event with an element outside the support is impossible, also beside a pole") {
  using namespace reel;
  const prob::Independent pair(prob::Gamma(full({2}, 0.5), 1), 1);
  testing::expect_equal(pair.log_prob(tensor({0.0, -1.0})), tensor(-INFINITY));
}

TEST_CASE("a transformed distribution takes a number in its base's dtype") {
  using namespace reel;
  const prob::TransformedDistribution log_normal(prob::Normal(tensor(0, DType::f64), 1), prob::Bijector::positive());
  const double y = std::log(1e-50);
  testing::expect_close(log_normal.log_prob(1e-50), tensor(-y * y / 2 - y - std::log(2 * M_PI) / 2, DType::f64));
}
