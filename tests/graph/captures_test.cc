// What happens when something that a traced function captures is replaced, or changes.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <memory>
#include <utility>

#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

double first_result(const Program& f) { return f({number(1)})[0].item<double>(); }

// After these calls, the timetable would not look at the next one.
void warm_up(const Program& f) {
  for (int call = 0; call < 10; ++call) first_result(f);
}

// Calls `f` until it throws, which the timetable makes it do before the calls so far have doubled.
void expect_caught(const Program& f, int calls_so_far, std::initializer_list<std::string_view> parts) {
  expect_error(
      [&] {
        for (int call = 0; call < calls_so_far; ++call) first_result(f);
      },
      parts);
}

TEST_CASE("the very next call follows a captured tensor that was replaced") {
  const List kept{numbers({1, 2}), numbers({10, 20})};
  auto batch = std::make_unique<Tensor>(kept[0]);
  const auto f = trace(Program([&](const List& x) { return List{x[0] * sum(*batch)}; }));
  warm_up(f);
  List history;
  Tensor other = kept[1];

  SECTION("by assignment, while the old one lives on") { *batch = kept[1]; }
  SECTION("after a copy") {
    history.push_back(*batch);
    *batch = kept[1];
  }
  SECTION("after a move") {
    history.push_back(std::move(*batch));
    *batch = kept[1];
  }
  SECTION("by a swap") { std::swap(*batch, other); }
  SECTION("with what holds it") { batch = std::make_unique<Tensor>(kept[1]); }
  SECTION("by one of another shape") { *batch = numbers({5, 10, 15}); }
  CHECK(first_result(f) == 30);
  CHECK(f.retrace_reason() == "a captured f64[2] was replaced");
  CHECK(f.trace_count() == 2);
  CHECK(f.graph_count() == 1);
}

TEST_CASE("a tensor that is replaced before every call is followed, also inside a loop and another function") {
  Tensor addend;
  const Program inner = traced([&](const List& x) {
    return List{while_loop([](const Tensor& total) { return total < 100; },
                           [&](const Tensor& total) { return total + addend; }, x[0])};
  });
  const Program outer = traced([&](const List& x) { return inner(x); });
  for (const double step : {100.0, 200.0, 300.0, 400.0, 500.0, 600.0}) {
    addend = number(step);
    CHECK(first_result(outer) == 1 + step);
  }
}

TEST_CASE("the very next call follows a captured Variable that was replaced") {
  const auto make_layer = [](double weight) {
    auto layer = std::make_unique<nn::Linear>(1, 1, nn::LinearOptions{.bias = false, .dtype = DType::f64});
    layer->weight.assign(full({1, 1}, weight, DType::f64));
    return layer;
  };
  std::unique_ptr<nn::Linear> layer = make_layer(2);
  const optim::SGD keeps_the_old_weight(layer->parameters(), {.learning_rate = 0.1});
  const auto f = trace(Program([&](const List& x) { return List{(*layer)(reshape(x[0], {1, 1}))}; }));
  warm_up(f);

  SECTION("by assignment") { layer->weight = Variable(full({1, 1}, 7, DType::f64)); }
  SECTION("with its layer") { *layer = *make_layer(7); }
  SECTION("with what holds its layer") { layer = make_layer(7); }
  CHECK(first_result(f) == 7);
  CHECK(f.retrace_reason() == "a captured Variable of f64[1, 1] was replaced");
}

TEST_CASE("the very next call follows a module or an optimizer that holds its Variables by pointer") {
  const auto net_of = [](double weight) {
    const nn::Linear layer(1, 1, {.bias = false, .dtype = DType::f64});
    layer.weight.assign(full({1, 1}, weight, DType::f64));
    return nn::Sequential(layer);
  };
  const nn::Sequential first = net_of(2), second = net_of(7);
  nn::Sequential net = first;
  const Program f = traced([&](const List& x) { return List{net(reshape(x[0], {1, 1}))}; });
  warm_up(f);
  net = second;
  CHECK(first_result(f) == 7);

  const Variable w(number(0));
  const optim::SGD slow({w}, {.learning_rate = 1}), fast({w}, {.learning_rate = 100});
  optim::SGD optimizer = slow;
  const Program step = traced([&](const List&) { return List{optimizer.minimize([&] { return w.value(); })}; });
  warm_up(step);
  optimizer = fast;
  first_result(step);
  expect_equal(w, number(-110));
}

TEST_CASE("a replacement does not hide a number that changed before it") {
  double rate = 1;
  Tensor batch = number(1);
  const Program f = traced([&](const List& x) { return List{x[0] * batch * rate}; });
  warm_up(f);
  rate = 0.5;
  batch = number(2);
  expect_error([&] { first_result(f); }, {"now takes 0.5, where it took 1.0"});
  CHECK(first_result(f) == 1);
}

TEST_CASE("handles that come and go cause no new graph") {
  Tensor scale = number(3), table;
  const Variable w(number(2));
  const auto f = trace(Program([&, own = scale](const List& x) {
    table = numbers({1, 1});
    return List{x[0] * own * w * sum(table)};
  }));
  for (int call = 0; call < 20; ++call) {
    CHECK(first_result(f) == 12);
    Variable copy = w;
    copy = Variable(number(0));
    scale = number(call);
  }
  CHECK(f.trace_count() == 1);
}

TEST_CASE("a captured C++ value that changes is an error that says what changed") {
  double rate = 0.1;
  int64_t position = 0;
  bool negates = false;
  std::vector<double> weights{1, 2};
  const std::vector<Variable> offsets{Variable(number(0)), Variable(number(5))};
  size_t offset = 0;
  const Variable calls(tensor(0));
  const Program f = traced([&](const List& x) {
    calls.assign_add(1);
    const Tensor y = x[0] * rate * numbers(weights)[position] + offsets[offset];
    return List{negates ? -y : y};
  });
  const int calls_so_far = GENERATE(1, 5, 300);
  for (int call = 0; call < calls_so_far; ++call) f({number(1)});
  double expected = 0;

  SECTION("a number") {
    expected = rate = 0.01;
    expect_caught(f, calls_so_far, {"captures has changed", "multiply now takes 0.01, where it took 0.1", "argument"});
  }
  SECTION("an index") {
    position = 1, expected = 0.2;
    expect_caught(f, calls_so_far, {"slice now has another"});
  }
  SECTION("a branch") {
    negates = true, expected = -0.1;
    expect_caught(f, calls_so_far, {"it now runs"});
  }
  SECTION("an element of a vector") {
    weights[0] = 3, expected = 0.1 * 3;
    expect_caught(f, calls_so_far, {"a constant f64[2] with other values"});
  }
  SECTION("the choice of a Variable") {
    offset = 1, expected = 5.1;
    expect_caught(f, calls_so_far, {"another Variable of f64[]"});
  }
  // The call that threw wrote nothing, and the next has the new value.
  CHECK(calls.value().item<int>() < 2 * calls_so_far);
  CHECK(first_result(f) == expected);
}

TEST_CASE("a change is found in the body of a loop, and in a traced function that another calls") {
  double limit = 10;
  const Program inner = traced([&](const List& x) {
    return List{while_loop([&](const Tensor& y) { return y < limit; }, [](const Tensor& y) { return 2 * y; }, x[0])};
  });
  const Program outer = traced([&](const List& x) { return inner(x); });
  warm_up(outer);
  limit = 20;
  expect_caught(outer, 10, {"less now takes 20.0, where it took 10.0"});
}

TEST_CASE("a graph is checked before it is handed out") {
  double rate = 1;
  const auto f = trace(Program([&](const List& x) { return List{x[0] * rate}; }));
  warm_up(f);
  rate = 2;
  expect_error([&] { f.graph(List{number(1)}); }, {"now takes 2.0"});
}

TEST_CASE("without recheck the function runs once, and what it captures is frozen") {
  int runs = 0;
  Tensor offset = number(5);
  const Program f = trace(Program([&](const List& x) { return List{x[0] * ++runs + offset}; }), {.recheck = false});
  for (int call = 0; call < 20; ++call) {
    CHECK(first_result(f) == 6);
    offset = number(call);
  }
  CHECK(runs == 1);
}

TEST_CASE("among many arguments, those that are the same tensor are told from those that are not") {
  List arguments;
  for (int i = 0; i < 40; ++i) arguments.push_back(number(i));
  const auto f = trace(Program([](const List& x) { return List{sum(stack(x))}; }));
  CHECK(f(arguments)[0].item<double>() == 780);
  arguments[39] = arguments[20] = arguments[7];
  CHECK(f(arguments)[0].item<double>() == 780 - 39 - 20 + 2 * 7);
  CHECK(f.retrace_reason() == "argument 0 changed from f64[] to the same tensor as tensor 7 of the call");
}

}  // namespace
}  // namespace reel::testing
