// Every transform and every kind of control flow, inside every other. Each is made into a map from functions to
// functions, and has a twin that uses none of them: finite differences, or a C++ loop or branch.
#include <catch2/catch_test_macros.hpp>
#include <functional>
#include <string>
#include <vector>

#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

// From f64[3] to f64[3].
using F = std::function<Tensor(const Tensor&)>;

Tensor weights() { return tensor({0.6, -0.3, 0.45}, DType::f64); }
Tensor rows() { return tensor({{0.1, 0.0, -0.1}, {0.0, 0.2, 0.1}, {-0.1, 0.1, 0.0}}, DType::f64); }
Tensor factors() { return tensor({{1.0}, {-0.8}}, DType::f64); }  // So the examples take different branches.

F weighted(const F& f) {
  return [=](const Tensor& x) { return sum(f(x) * weights()); };
}

// Central differences of the sixth order.
Tensor slope(const F& f, const Tensor& x, const Tensor& direction) {
  constexpr double h = 0.02;
  const auto across = [&](int steps) { return f(x + steps * h * direction) - f(x - steps * h * direction); };
  return (45 * across(1) - 9 * across(2) + across(3)) / (60 * h);
}

F along_weights(const F& f) {
  return [=](const Tensor& x) { return slope(f, x, weights()); };
}

F gradient_by_differences(const F& f) {
  return [scalar = weighted(f)](const Tensor& x) {
    const auto along = [&](int64_t axis) { return slope(scalar, x, (arange(3) == axis).astype(DType::f64)); };
    return stack({along(0), along(1), along(2)});
  };
}

F unchanged(const F& f) { return f; }
F second_derivative(const F& f) { return along_weights(gradient_by_differences(f)); }

F scanned(const F& f, const ScanOptions& options) {
  return [=](const Tensor& x) {
    const auto body = [&](const Tensor& carry, const Tensor& row) {
      const Tensor next = carry * 0.9 + 0.1 * f(carry + row);
      return std::pair{next, next * x};
    };
    const auto [last, ys] = scan(body, x, rows(), options);
    return last + ys[0] * 0.5;
  };
}

F unrolled(const F& f) {
  return [=](const Tensor& x) {
    Tensor carry = x, first;
    for (int64_t step = 0; step < 3; ++step) {
      carry = carry * 0.9 + 0.1 * f(carry + rows()[step]);
      if (step == 0) first = carry * x;
    }
    return carry + first * 0.5;
  };
}

auto vjp_rule(const F& f) {
  return [=](const Tensor& x, const Tensor&, const Tensor& gradient) { return vjp(f, x).second(gradient); };
}

struct Transform {
  std::string name;
  std::function<F(const F&)> apply, twin;
};

const std::vector<Transform>& basic_transforms() {
  static const std::vector<Transform> all{
      {"grad", [](const F& f) -> F { return grad(weighted(f)); }, gradient_by_differences},
      {"jvp", [](const F& f) -> F { return [=](const Tensor& x) { return jvp(f, x, weights()).second; }; },
       along_weights},
      {"vmap",
       [](const F& f) -> F { return [=](const Tensor& x) { return sum(vmap(f)(x * factors()) * factors(), 0); }; },
       [](const F& f) -> F { return [=](const Tensor& x) { return f(x) - 0.8 * f(-0.8 * x); }; }},
      {"trace", [](const F& f) -> F { return trace(f); }, unchanged},
      {"checkpoint", [](const F& f) -> F { return checkpoint(f); }, unchanged},
      {"cond",
       [](const F& f) -> F {
         return [=](const Tensor& x) { return cond(x[0] > 0, [&] { return f(x); }, [&] { return f(x * 0.9) * x; }); };
       },
       [](const F& f) -> F { return [=](const Tensor& x) { return x[0] > 0 ? f(x) : f(x * 0.9) * x; }; }},
      {"while_loop",
       [](const F& f) -> F {
         return [=](const Tensor& x) {
           using Carry = std::pair<Tensor, Tensor>;
           const auto body = [&](const Carry& c) { return Carry{c.first + 1, c.second + 0.1 * f(c.second) * x}; };
           return while_loop([&](const Carry& c) { return c.first < where(x[0] > 0, 2, 1); }, body, Carry{tensor(0), x})
               .second;
         };
       },
       [](const F& f) -> F {
         return [=](const Tensor& x) {
           const Tensor once = x + 0.1 * f(x) * x;
           return x[0] > 0 ? once + 0.1 * f(once) * x : once;
         };
       }},
      {"scan", [](const F& f) { return scanned(f, {}); }, unrolled},
  };
  return all;
}

std::vector<Transform> all_transforms() {
  const auto by_jacobian = [](DerivativeMode mode) {
    return [=](const F& f) -> F {
      return [=](const Tensor& x) { return matmul(jacobian(f, {.mode = mode})(x), weights()); };
    };
  };
  std::vector<Transform> all{
      {"tape",
       [](const F& f) -> F {
         return [=](const Tensor& x) {
           const Tensor own = x * 1;
           GradientTape tape;
           tape.watch(own);
           return tape.gradient(weighted(f)(own), own);
         };
       },
       gradient_by_differences},
      {"value_and_grad",
       [](const F& f) -> F {
         return [=](const Tensor& x) {
           const auto [value, gradient] = value_and_grad(weighted(f))(x);
           return gradient * value;
         };
       },
       [](const F& f) -> F { return [=](const Tensor& x) { return gradient_by_differences(f)(x) * weighted(f)(x); }; }},
      {"vjp", [](const F& f) -> F { return [=](const Tensor& x) { return vjp(f, x).second(weights()); }; },
       gradient_by_differences},
      {"reverse jacobian", by_jacobian(DerivativeMode::reverse), along_weights},
      {"forward jacobian", by_jacobian(DerivativeMode::forward), along_weights},
      {"hessian",
       [](const F& f) -> F { return [=](const Tensor& x) { return matmul(hessian(weighted(f))(x), weights()); }; },
       second_derivative},
      {"hvp", [](const F& f) -> F { return [=](const Tensor& x) { return hvp(weighted(f), x, weights()); }; },
       second_derivative},
      {"custom vjp", [](const F& f) -> F { return custom_gradient(f, vjp_rule(f)); }, unchanged},
      {"custom jvp",
       [](const F& f) -> F {
         return custom_gradient(f, vjp_rule(f),
                                [=](const Tensor& x, const Tensor&, const Tensor& t) { return jvp(f, x, t).second; });
       },
       unchanged},
      {"checkpointed scan", [](const F& f) { return scanned(f, {.checkpoint_every = 2}); }, unrolled},
  };
  all.insert(all.end(), basic_transforms().begin(), basic_transforms().end());
  return all;
}

// The outermost transform comes first.
void check_nest(const std::vector<const Transform*>& nest) {
  F actual = [](const Tensor& x) { return sin(x * x[Slice({}, {}, -1)] * 0.5 + 0.3) + 0.1 * sum(x); };
  F expected = actual;
  std::string name = "f";
  for (size_t i = nest.size(); i-- > 0;) {
    actual = nest[i]->apply(actual);
    expected = nest[i]->twin(expected);
    name = nest[i]->name + "(" + name + ")";
  }
  INFO(name);
  const Tensor x = tensor({0.9, -0.4, 0.7}, DType::f64);
  CHECK_NOTHROW(expect_close(actual(x), expected(x), Tolerance{1e-6, 1e-7}));
}

TEST_CASE("every pair of transforms nests") {
  const std::vector<Transform> all = all_transforms();
  for (const Transform& outer : all) {
    for (const Transform& inner : all) check_nest({&outer, &inner});
  }
}

// Two transforms meet as graphs, or on examples that disagree, only when a third transform encloses them.
TEST_CASE("every triple of the basic transforms nests") {
  for (const Transform& outer : basic_transforms()) {
    for (const Transform& middle : basic_transforms()) {
      for (const Transform& inner : basic_transforms()) check_nest({&outer, &middle, &inner});
    }
  }
}

TEST_CASE("two derivatives of control flow that is traced, and mapped") {
  const std::vector<Transform>& basic = basic_transforms();
  const Transform *reverse = &basic[0], *forward = &basic[1], *mapped = &basic[2], *traced = &basic[3];
  for (const Transform& inner : std::span(basic).subspan(4)) {
    for (const Transform* first : {reverse, forward}) {
      for (const Transform* second : {reverse, forward}) {
        check_nest({second, traced, first, &inner});
        check_nest({traced, second, mapped, first, &inner});
      }
    }
  }
}

}  // namespace
}  // namespace reel::testing
