// A traced function under a tape, forward mode or vmap runs compiled, with the results of eager code.
#include <reel/reel.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <random>
#include <string>

#include "reel/autograd/reach.h"
#include "reel/core/dispatch.h"
#include "reel/core/interceptor.h"
#include "tests/api/files.h"
#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using Transform = std::function<Program(const Program&)>;

Program forward(const Program& f) {
  return [=](const List& x) {
    auto [values, tangents] = jvp(f, x, tree::map([](const Tensor& leaf) { return cos(leaf); }, x));
    values.insert(values.end(), tangents.begin(), tangents.end());
    return values;
  };
}

// Only the first argument differs between the examples.
Program mapped(const Program& f) {
  return [=](const List& x) {
    const auto of_first = [&](const Tensor& first) {
      List arguments = x;
      arguments[0] = first;
      return f(arguments);
    };
    return vmap(of_first, {.randomness = Randomness::different})(stack({x[0], x[0] * -0.5, sin(x[0])}));
  };
}

Program reverse(const Program& f) { return gradient_of(f); }

// A persistent tape that differentiates its own backward pass.
Program twice_on_one_tape(const Program& f) {
  return [=](const List& x) {
    GradientTape tape({.persistent = true});
    tape.watch(x);
    const auto total = [](const List& terms) {
      Tensor sum_of_sines = number(0);
      for (const Tensor& term : terms) sum_of_sines += sum(sin(term));
      return sum_of_sines;
    };
    return tape.gradient(total(tape.gradient(total(f(x)), x)), x);
  };
}

const std::vector<Transform> transforms{reverse, forward, mapped, twice_on_one_tape};

void expect_alike_under_transforms(const Program& f, const List& arguments, const State& state = {}) {
  const Program replay = traced(f);
  expect_alike(gradient_of(replay, state), gradient_of(f, state), arguments, state);
  for (size_t i = 0; i < transforms.size(); ++i) {
    CAPTURE(i);
    expect_alike(transforms[i](replay), transforms[i](f), arguments, state);
  }
}

Program chain(int links) {
  return [=](const List& x) {
    Tensor y = x[0];
    for (int link = 0; link < links; ++link) y = tanh(y * x[1] + 0.5);
    return List{y};
  };
}

// The number of kernels that a call runs once everything is compiled.
int64_t kernels_of(const Program& f, const List& arguments) {
  debug::Profiler profiler;
  f(arguments);
  profiler.reset();
  f(arguments);
  int64_t kernels = 0;
  for (const debug::ProfileRow& row : profiler.rows()) kernels += row.calls;
  return kernels;
}

TEST_CASE("under each transform and each pair of them, a graph runs far fewer kernels than eager code") {
  const List x{noise({5}), noise({5})};
  const Program eager = chain(24), replay = traced(eager);
  std::vector<Transform> outers{[](const Program& f) { return f; }, reverse, forward, mapped};
  for (size_t outer = 0; outer < outers.size(); ++outer) {
    for (size_t inner = 0; inner < 3; ++inner) {
      CAPTURE(outer, inner);
      const auto both = [&](const Program& f) { return outers[outer](transforms[inner](f)); };
      expect_all_close(both(replay)(x), both(eager)(x));
      CHECK(kernels_of(both(replay), x) < kernels_of(both(eager), x) / 2);
    }
  }
}

TEST_CASE("a loaded graph runs compiled under a tape") {
  const List x{noise({5}), noise({5})};
  const TemporaryFolder folder;
  trace(chain(24)).graph(x).save(folder.path() / "chain.reel");
  const Program loaded = GraphFunction::load(folder.path() / "chain.reel");
  expect_alike(gradient_of(loaded), gradient_of(chain(24)), x);
  CHECK(kernels_of(gradient_of(loaded), x) < kernels_of(gradient_of(chain(24)), x) / 2);
}

TEST_CASE("a loop's gradient under a tape dispatches as many ops for 10 times the steps") {
  struct Counter final : Interceptor {
    Tensors intercept(const Call& call) override { return ++ops, dispatch(call); }
    int ops = 0;
  };
  const auto ops_for = [](int64_t length) {
    const Program f = gradient_of(traced([](const List& x) {
      return List{
          scan([](const Tensor& h, const Tensor& row) { return std::pair{sin(h + row), h}; }, x[0], x[1]).second};
    }));
    const List x{noise({2}), noise({length, 2})};
    Counter counter;
    counter.attach();
    f(x);
    return counter.ops;
  };
  CHECK(ops_for(200) == ops_for(20));
}

TEST_CASE("a tape sees the reads of a few rows of a large tensor, and no call takes that tensor") {
  struct Witness final : Interceptor {
    Tensors intercept(const Call& call) override {
      if (call.op.name != "call") return dispatch(call);
      for (const Tensor* input : call.inputs) largest = std::max(largest, input->size());
      return dispatch(call);
    }
    int64_t largest = 0;
  };
  const Variable table(noise({2000, 4}));
  const Program f = [&](const List& x) {
    const Tensor rows = take(table, argmax(x[0], 1) * 600, 0);
    return List{tanh(rows * x[0] + transpose(x[1])[7]) * table.value()[-1]};
  };
  const List x{noise({3, 4}), noise({4, 1500})};
  expect_alike_under_transforms(f, x, {table});
  Witness witness;
  witness.attach();
  gradient_of(traced(f), {table})(x);
  CHECK(witness.largest == 12);
}

TEST_CASE("random programs under transforms agree with eager code") {
  const int seed = GENERATE(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11);
  CAPTURE(seed);
  const Variable w(noise({3, 3}));
  const Program f = [&](const List& x) {
    std::mt19937 choices(seed);
    List values{x[0], x[1], w};
    const auto pick = [&] { return values[choices() % values.size()]; };
    for (int i = 0; i < 9; ++i) {
      const Tensor a = pick(), b = pick();
      switch (choices() % 10) {
        case 0: values.push_back(tanh(a) * b); break;
        case 1: values.push_back(matmul(a, b) / 3); break;
        case 2: values.push_back(transpose(a)); break;
        case 3: values.push_back(softmax(a, 0) + b[1]); break;
        case 4: values.push_back(stop_gradient(a) * sin(b)); break;
        case 5: values.push_back(layer_norm(a + 2 * eye(3, DType::f64), {3})); break;
        case 6: values.push_back(where(a > 0, b, 0.5) + dropout(a, 0.3)); break;
        case 7: values.push_back(take(a, argmax(b, 1), 0)); break;
        case 8: values.push_back(checkpoint([](const Tensor& t) { return cos(t) * t; })(a)); break;
        default: values.push_back(cond(sum(a) > 0, [&] { return sin(b); }, [&] { return a * 0.5; }));
      }
    }
    return List{values.back(), pick(), pick()};
  };
  expect_alike_under_transforms(f, {noise({3, 3}), noise({3, 3})}, {w});
}

TEST_CASE("loops under transforms agree with eager code") {
  const Program f = [](const List& x) {
    const auto step = [&](const Tensor& h, const Tensor& row) { return std::pair{tanh(h * row + x[0]), h * h}; };
    const auto [last, squares] = scan(step, x[0], x[1]);
    const auto is_large = [](const Tensor& y) { return sum(abs(y)) > 0.3; };
    return List{squares, while_loop(is_large, [](const Tensor& y) { return sin(y) * 0.5; }, last)};
  };
  expect_alike_under_transforms(f, {noise({2}), noise({4, 2})});
}

TEST_CASE("a network under a tape trains as in eager code, with its statistics, its draws and autocast") {
  const bool narrow = GENERATE(false, true);
  // The gradient of a bias before a batch norm would be nothing but rounding error.
  const nn::Sequential model(nn::Conv2d(2, 4, 3, {.bias = false}), nn::BatchNorm2d(4), relu, nn::MaxPool2d(2),
                             nn::Conv2d(4, 3, 2), nn::Flatten(), nn::Dropout(), nn::Linear(12, 5));
  const Program f = [&](const List& x) { return List{model(x[0])}; };
  const State parameters = model.parameters();
  State state = parameters;
  for (const auto& [name, buffer] : model.named_buffers()) state.push_back(buffer);
  const auto step = [&](const Program& forward_pass) -> Program {
    return [&, forward_pass](const List& x) {
      const Autocast autocast(narrow ? std::optional(DType::bf16) : std::nullopt);
      List gradients = gradient_of(forward_pass, parameters)(x);
      for (Tensor& gradient : gradients) gradient = gradient.astype(narrow ? DType::bf16 : DType::f32);
      return gradients;
    };
  };
  expect_alike(step(traced(f)), step(f), {random::normal({3, 2, 8, 8})}, state);
}

TEST_CASE("a tape copies no channels-last value that it saves", "[cpu]") {
  const nn::Sequential model(nn::Conv2d(4, 8, 3), relu, nn::Conv2d(8, 8, 3), relu, nn::Conv2d(8, 8, 3));
  const Program f = gradient_of(traced([&](const List& x) { return List{sum(model(x[0]))}; }), model.parameters());
  const debug::Profiler profiler({.by_shape = true});
  f({random::normal({2, 4, 12, 12})});
  for (const debug::ProfileRow& row : profiler.rows()) {
    CAPTURE(row.name);
    CHECK_FALSE((row.name.starts_with("contiguous") && row.name.find("10, 10") != std::string::npos));
  }
}

TEST_CASE("a result can be the source for another result") {
  const Program f = [](const List& x) {
    const Tensor features = sin(x[0]), hidden = features * features;
    return List{features, sum(exp(hidden) + features), hidden, x[0], features};
  };
  const auto between_results = [](const Program& program) -> Program {
    return [=](const List& x) {
      GradientTape tape({.persistent = true});
      tape.watch(x);
      const List y = program(x);
      const Tensor loss = y[1] + sum(y[0] * y[2]);
      List gradients = tape.gradient(loss, List{y[0], y[2], y[3], y[4]});
      gradients.push_back(tape.gradient(y[1], y[2]));
      gradients.push_back(tape.gradient(sum(square(gradients[0])), y[0]));
      return gradients;
    };
  };
  expect_alike(between_results(traced(f)), between_results(f), {noise({3})});
}

TEST_CASE("a tape knows which results depend on what") {
  const Variable used(number(2)), unused(number(3)), in_branch(number(5));
  const Program f = traced([&](const List& x) {
    const Tensor branch = cond(x[0] > 0, [&] { return in_branch * x[0]; }, [&] { return x[0]; });
    return List{used * x[0] + branch, unused * x[0], exp(x[0])};
  });
  for (const double x : {1, -1}) {
    GradientTape tape;
    const List y = f({number(x)});
    CHECK(tape.tracks(y[1]));
    CHECK_FALSE(tape.tracks(y[2]));
    const List gradients = tape.gradient(y[0], State{used, unused, in_branch});
    expect_all_close(gradients, {number(x), number(0), number(x > 0 ? x : 0)});
    CHECK(Reach::of(gradients[0]).is_certain());
    CHECK_FALSE(Reach::of(gradients[1]).is_possible());
    CHECK(Reach::of(gradients[2]).settled().is_possible() == (x > 0));
  }
}

TEST_CASE("a custom rule runs in each backward pass, on values, between compiled parts") {
  const auto runs = std::make_shared<int>(0);
  const Variable scale(number(2));
  const Program f = [&](const List& x) {
    const Tensor captured = scale * 3;
    const auto rule = [runs](const Tensor&, const Tensor&, const Tensor& gradient) {
      return ++*runs, gradient / max(abs(gradient)).item<double>();
    };
    const Tensor y = custom_gradient([&](const Tensor& t) { return t * captured; }, rule)(chain(24)(x)[0]);
    return chain(24)({y, x[1]});
  };
  const List x{noise({5}), noise({5})};
  const Program replay = traced(f);
  expect_alike(gradient_of(replay), gradient_of(f), x);
  CHECK(*runs == 8);
  CHECK(kernels_of(gradient_of(replay), x) < kernels_of(gradient_of(f), x) / 2);
  expect_error([&] { gradient_of(replay, {scale})(x); }, {"custom_gradient", "not among its arguments"});
}

TEST_CASE("a rule that throws does so only in a backward pass that reaches it", "[cpu]") {
  const auto like_input = [](std::span<const TensorSpec> inputs, std::span<const int64_t>) {
    return std::vector{OutputSpec{inputs[0].shape, inputs[0].dtype}};
  };
  const auto copy = [](const KernelArguments& k) { std::ranges::copy(k.input<double>(0), k.output<double>().begin()); };
  const CustomOp ruleless({.name = "ruleless", .shape_rule = like_input, .cpu = copy});
  const Program f = [&](const List& x) { return List{sin(x[0]) * x[0], exp(ruleless({cos(x[0])})[0])}; };
  const Program replay = traced(f);
  const auto first_of = [](const Program& program) -> Program {
    return [=](const List& x) { return List{program(x)[0]}; };
  };
  const List x{noise({3, 2})};
  expect_alike(gradient_of(first_of(replay)), gradient_of(first_of(f)), x);
  expect_error([&] { gradient_of(replay)(x); }, {"ruleless", "no vjp rule"});
}

TEST_CASE("a call that throws under a tape changes no Variable, and the tape goes on", "[cpu]") {
  const Variable w(numbers({1, 2, 3})), calls(tensor(0));
  const Program f = traced([&](const List& x) {
    calls.assign_add(1);
    return List{square(take(w, x[0], 0))};
  });
  GradientTape tape;
  expect_error([&] { f({tensor(3)}); }, {"index 3"});
  expect_equal(calls, tensor(0));
  expect_equal(tape.gradient(f({tensor(2)})[0], w), numbers({0, 0, 6}));
  expect_equal(calls, tensor(1));
}

TEST_CASE("a backward pass uses the values of its own call, and outlives the function") {
  const Variable w(number(2));
  GradientTape tape;
  Tensor total = number(0);
  {
    const Program f = traced([&](const List& x) { return List{exp(w * x[0])}; });
    total += f({number(1)})[0];
    w.assign(number(3));
    total += f({number(-1)})[0];
    const GradientTape::Pause pause(tape);
    CHECK_FALSE(tape.tracks(f({number(1)})[0]));
  }
  memory::release_cache();
  expect_close(tape.gradient(total, w), number(std::exp(2.0) - std::exp(-3.0)));
}

TEST_CASE("the backward pass of an eager call can be traced, and saved") {
  const List x{noise({5}), noise({5})};
  const auto [y, pull_back] = vjp(traced(chain(3)), x);
  const TemporaryFolder folder;
  trace(pull_back).graph(y).save(folder.path() / "backward.reel");
  expect_all_close(GraphFunction::load(folder.path() / "backward.reel")(y), vjp(chain(3), x).second(y));
}

}  // namespace
}  // namespace reel::testing
