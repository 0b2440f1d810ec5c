// What a replay does with Variables, memory, errors, threads and tapes.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <thread>

#include "reel/core/tensor_memory.h"
#include "reel/graph/replay.h"
#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

const void* address_of(const Tensor& x) { return x.node().data; }

TEST_CASE("each call draws anew, from the stream of eager code") {
  const Program draw = [](const List& x) {
    random::uniform({7});  // Unused, but it moves the stream on.
    return List{random::uniform({50}), random::uniform({50}), dropout(x[0], 0.5), random::integers({9}, 0, 99)};
  };
  const List x{ones({50})};
  expect_traced_as_eager(draw, x);

  const Program replay = traced(draw);
  random::seed(3);
  const List first = replay(x), second = replay(x);
  CHECK(all(first[0] != second[0]).item<bool>());
  random::seed(3);
  expect_equal(replay(x)[0], first[0]);
}

TEST_CASE("a counter rises by 1 in each call, and a call sees what was assigned before it") {
  const Variable counter(tensor(0));
  const auto count = trace([&] {
    counter.assign_add(1);
    return counter;
  });
  for (const int expected : {1, 2, 3}) expect_equal(count(), tensor(expected));
  counter.assign(tensor(40));
  expect_equal(count(), tensor(41));
  expect_equal(counter, tensor(41));
  CHECK(count.trace_count() == 1);
}

TEST_CASE("reads and writes keep their order") {
  const Variable a(noise({40, 40})), b(noise({40, 40})), c(noise({40, 40}));
  const auto check = [&](const std::function<Tensor(const Tensor&)>& body) {
    expect_traced_as_eager([&](const List& x) { return List{body(x[0])}; }, {noise({40, 40})}, {a, b, c});
  };
  SECTION("a rotation") {
    check([&](const Tensor&) {
      Tensor first = a;
      a.assign(b), b.assign(c), c.assign(first);
      return first;
    });
  }
  SECTION("a view of itself") {
    check([&](const Tensor& x) {
      a.assign(a + transpose(a)), b.assign(transpose(b)), c.assign(tanh(c - c.value()[0]));
      return x;
    });
  }
  SECTION("two updates in one loop, each from the other's old value") {
    check([&](const Tensor& x) {
      const Tensor shared = tanh(x), next_a = b + shared, next_b = a * shared;
      a.assign(next_a), b.assign(next_b);
      return sum(next_a);
    });
  }
  SECTION("an old value that is read after the write") {
    check([&](const Tensor& x) {
      const Tensor old = a;
      a.assign_add(x);
      return matmul(old, a);
    });
  }
  SECTION("one value for two Variables and a result, and a constant for a third") {
    check([&](const Tensor& x) {
      Tensor value = a + b * x + c;
      a.assign(value), b.assign(value), c.assign(ones_like(x));
      return value;
    });
  }
}

TEST_CASE("an output that is kept or fed back, an argument, and an earlier read are never overwritten") {
  const Variable v(zeros({100}));
  const Program step = traced([&](const List& x) {
    v.assign_add(1);
    return List{x[0] + 1, x[0], v};
  });
  std::vector<List> kept{{zeros({100})}};
  List reads;
  for (int call = 0; call < 4; ++call) {
    reads.push_back(v);
    kept.push_back(step({kept.back()[0]}));
  }
  for (int call = 0; call < 4; ++call) {
    expect_equal(reads[call], full({100}, call, DType::f32));
    expect_all_close(kept[call + 1], {reads[call] + 1, reads[call], reads[call] + 1});
  }
  expect_all_close(step({v}), {full({100}, 5.0), full({100}, 4.0), full({100}, 5.0)});
}

TEST_CASE("a local Variable starts afresh in each call") {
  const auto f = trace(Program([](const List& x) {
    const Variable from_literal(number(1)), from_zeros(zeros({3}, DType::f64)), from_argument(x[0]);
    from_literal.assign_add(sum(x[0]));
    from_zeros.assign_add(from_literal);
    GradientTape tape;
    return List{from_zeros, tape.gradient(square(from_argument), from_argument)};
  }));
  for (const double k : {1, 2, 3}) {
    expect_all_close(f(List{numbers({k, k, k})}), {full({3}, 1 + 3 * k, DType::f64), full({3}, 2 * k, DType::f64)});
  }
  CHECK(f.trace_count() == 1);
}

TEST_CASE("a Variable that the first call makes is made once") {
  const int kind = GENERATE(0, 1, 2, 3);
  CAPTURE(kind);
  const auto lazy = [kind]() -> Program {
    return [kind, slot = std::make_shared<std::optional<Variable>>()](const List& x) {
      if (!*slot) {
        slot->emplace(kind == 0 ? zeros({40}, DType::f64) : kind == 1 ? noise({40}) : numbers(std::vector(40, 2.0)));
        if (kind == 3) slot->value().assign(x[0]);
      }
      slot->value().assign_add(x[0]);
      return List{slot->value() * x[0]};
    };
  };
  const List x{noise({40})};
  const auto replay = trace(lazy());
  expect_alike(replay, lazy(), x);
  CHECK(replay.trace_count() <= 2);
  expect_alike(gradient_of(traced(lazy())), gradient_of(lazy()), x);
  expect_alike(traced(traced(lazy())), lazy(), x);
  expect_alike(trace(lazy(), {.verify = true}), lazy(), x);
}

TEST_CASE("a Variable whose first call failed is an error to use, and not zeros", "[cpu]") {
  std::optional<Variable> slot;
  const Program f = traced([&](const List& x) {
    if (!slot) slot.emplace(noise({3}));
    return List{take(*slot, x[0], 0)};
  });
  expect_error([&] { f({tensor(3)}); }, {"out of range"});
  expect_error([&] { f({tensor(0)}); }, {"Variable", "no values"});
}

TEST_CASE("a Variable whose first call had no memory for the next one is an error to use", "[cpu]") {
  std::optional<Variable> small, huge;
  const auto f = trace([&](const Tensor& x) {
    small.emplace(x);
    huge.emplace(broadcast_to(x, {int64_t{1} << 50}));
  });
  CHECK_THROWS_AS(f(tensor(1.0)), OutOfMemory);
  expect_error([&] { small->value().item<float>(); }, {"no values"});
}

TEST_CASE("a replay allocates only its results, and updates Variables in place") {
  const nn::Sequential model(nn::Conv2d(1, 4, 3), nn::BatchNorm2d(4), relu, nn::MaxPool2d(2), nn::Flatten(),
                             nn::Dropout(), nn::Linear(36, 10));
  optim::AdamW optimizer(model.parameters());
  const Program step = traced([&](const List& x) {
    Tensor logits;
    const Tensor loss = optimizer.minimize([&] { return nn::cross_entropy(logits = model(x[0]), x[1]); });
    return List{loss, logits};
  });
  const List batch{random::normal({32, 1, 8, 8}), random::integers({32}, 0, 10)};
  for (int call = 0; call < 4; ++call) step(batch);  // A GPU's graph settles on its addresses.

  const Variable weight = model.parameters()[4];
  const std::vector<float> before = weight.value().to_vector<float>();
  const void* address = address_of(weight);
  const memory::Stats start = memory::stats();
  for (int call = 0; call < 5; ++call) step(batch);
  const memory::Stats end = memory::stats();
  CHECK(end.allocations - start.allocations ==
        (default_device() == Device::cpu() ? 5 : 10));  // On the CPU, the loss is too small to count.
  CHECK(end.bytes_in_use == start.bytes_in_use);
  CHECK(address_of(weight) == address);
  CHECK(weight.value().to_vector<float>() != before);
}

TEST_CASE("a graph owns what it captured, and gives it back when it is destroyed") {
  const auto use_and_destroy = [] {
    Tensor table = full({500}, 3.0);
    std::optional<Variable> total(zeros({500}));
    const Program f = [&](const List& x) {
      total->assign_add(table * x[0]);
      return List{*total};
    };
    Program first = traced(f);
    const Program second = trace(f, {.recheck = false});
    first({tensor(1.0)}), second({tensor(1.0)});
    first = nullptr, table = Tensor(), total.reset();
    const List dirt{full({500}, NAN), full({500}, NAN), full({500}, NAN)};
    expect_equal(second({tensor(2.0)})[0], full({500}, 12.0));
  };
  use_and_destroy();  // A GPU keeps the numbers that were sent to it.
  const size_t in_use = memory::stats().bytes_in_use;
  use_and_destroy();
  CHECK(memory::stats().bytes_in_use == in_use);
}

TEST_CASE("an exception in a trace leaves the Variables as they were, and the next call works") {
  const Variable v(tensor(1.0));
  bool fails = true;
  const Program f = traced([&](const List& x) {
    const GradientTape tape;
    v.assign_add(x[0]);
    const auto branch = [&] { return fails ? matmul(ones({2, 3}), ones({2, 3})) : v * 2; };
    return List{cond(x[0], branch, branch)};
  });
  expect_error([&] { f({tensor(2.0)}); }, {"matmul"});
  expect_equal(v + 1, tensor(2.0));
  fails = false;
  expect_equal(f({tensor(2.0)})[0], tensor(6.0));
}

TEST_CASE("a bad label in a replay leaves the Variables as they were, and the next call works") {
  const nn::Linear model(8, 5);
  optim::SGD optimizer(model.parameters(), {.learning_rate = 0.1, .momentum = 0.9});
  const Variable calls(tensor(0));
  const Program eager = [&](const List& x) {
    calls.assign_add(1);
    return List{optimizer.minimize([&] { return nn::cross_entropy(model(dropout(x[0], 0.5)), x[1]); })};
  };
  const Program step = traced(eager);
  const Tensor x = random::normal({2, 8});
  step({x, tensor({0, 4})});
  const auto snapshot = [&] { return List{model.weight * 1, *model.bias * 1, calls * 1, random::state() * 1}; };
  const List before = snapshot();
  expect_error([&] { step({x, tensor({0, 5})}); }, {"label 5"});
  expect_all_close(snapshot(), before);
  CHECK(optimizer.step_count() == 1);

  const Tensor expected = nn::cross_entropy(model(dropout(x, 0.5)), tensor({0, 4}));
  random::state().assign(before[3]);
  expect_close(step({x, tensor({0, 4})})[0], expected);
  CHECK(optimizer.step_count() == 2);
}

TEST_CASE("8 threads share one graph function, with and without tapes of their own") {
  const Tensor w = noise({20, 20});
  const Variable calls(tensor(0));
  const Program eager = [&](const List& x) { return List{softmax(tanh(matmul(x[0], w)) * 2, -1)}; };
  const auto shared = trace(eager);
  const auto count = trace([&] { calls.assign_add(1); });
  List inputs;
  for (int64_t i = 0; i < 8; ++i) inputs.push_back(noise({10 + i % 2, 20}));
  std::vector<List> results(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (size_t i = 0; i < 8; ++i) {
      threads.emplace_back([&, i] {
        for (int call = 0; call < 25; ++call) {
          results[i].push_back(shared(List{inputs[i]})[0]);
          results[i].push_back(gradient_of(shared)({inputs[i]})[0]);
          count();
        }
      });
    }
  }
  for (size_t i = 0; i < 8; ++i) {
    const List serial{eager({inputs[i]})[0], gradient_of(eager)({inputs[i]})[0]};
    for (size_t j = 0; j < results[i].size(); ++j) expect_close(results[i][j], serial[j % 2]);
  }
  CHECK(shared.trace_count() == 2);
  expect_equal(calls, tensor(200));
}

TEST_CASE("the thread count may change between calls") {
  const Program eager = [](const List& x) { return List{sum(tanh(matmul(x[0], x[1])) * x[0], 0)}; };
  const auto replay = trace(eager);
  const List x{random::normal({2000, 64}), random::normal({64, 64}) / 8};
  const int original = thread_count();
  for (const int threads : {1, 3, 2, 1}) {
    set_thread_count(threads);
    expect_all_close(replay(x), eager(x));
  }
  set_thread_count(original);
  CHECK(replay.trace_count() == 1);
}

TEST_CASE("a tape differentiates a graph function twice, for arguments and for what it captured") {
  const Variable w(number(3));
  const Tensor c = number(5);
  const Program f = traced([&](const List& x) { return List{c * c * w * w * pow(x[0], 3)}; });
  f({number(1)});
  for (const double x_value : {2.0, -1.0}) {
    const Tensor x = number(x_value);
    GradientTape outer, inner;
    outer.watch(List{x, c});
    inner.watch(List{x, c});
    const auto [dx, dw, dc] = inner.gradient(f({x})[0], std::tuple{x, w, c});
    const auto [dxx, dxw, dxc] = outer.gradient(dx, std::tuple{x, w, c});
    expect_all_close({dx, dw, dc}, {675 * x * x, 150 * x * x * x, 90 * x * x * x});
    expect_all_close({dxx, dxw, dxc}, {1350 * x, 450 * x * x, 270 * x * x});
  }
}

TEST_CASE("under a tape, no gradient flows through a write") {
  const Variable w(noise({3}));
  const Program f = [&](const List& x) {
    const Tensor before = w * x[0];
    w.assign(sin(before));
    return List{before + w * w * x[0]};
  };
  expect_alike(gradient_of(traced(f), {w}), gradient_of(f, {w}), {noise({3})}, {w});
}

TEST_CASE("a graph function is called inside another trace") {
  const Variable w(noise({3}));
  Tensor enclosing;
  const Program inner = [&](const List& x) {
    w.assign(tanh(w + x[0]));
    return List{w * x[0]};
  };
  const Program capturing = [&](const List& x) { return List{x[0] * enclosing}; };
  const auto outer = [&](const Program& first, const Program& second) -> Program {
    return [&, first, second](const List& x) {
      enclosing = sin(x[0]);
      const List once = second(first(x));
      enclosing = cos(x[0]);
      return second(first(once));
    };
  };
  const auto replay = trace(inner);
  const Program eager = outer(inner, capturing), nested = outer(replay, traced(capturing));
  expect_alike(traced(nested), eager, {noise({3})}, {w});
  expect_alike(traced(gradient_of(nested, {w})), gradient_of(eager, {w}), {noise({3})}, {w});
  CHECK(replay.trace_count() == 1);
}

TEST_CASE("a Replay accepts only the calls that it was traced for") {
  const Mode mode("scale", 2);
  const Variable calls(number(0));
  const auto f = [&](const List& x) {
    calls.assign_add(1);
    return List{sum(broadcast_to(x[0], {5, 2}) * mode.get())};
  };
  const graph::Replay replay(f, List{numbers({0, 0})});
  CHECK(replay.writes_variables());
  CHECK(replay.largest_tensor() == 10);
  CHECK_FALSE(replay.in_place(0));
  expect_equal(replay({numbers({1, 2})})[0], number(30));
  expect_equal(calls, number(1));

  CHECK(replay.accepts(List{numbers({1, 2, 3, 4})[Slice(0, 4, 2)]}));
  CHECK_FALSE(replay.accepts(List{numbers({1, 2, 3})}));
  CHECK_FALSE(replay.accepts(List{ones({2}, DType::f32)}));
  CHECK_FALSE(replay.accepts(List{}));
  mode.set(3);
  CHECK_FALSE(replay.accepts(List{numbers({1, 2})}));
}

TEST_CASE("a Replay runs in place on the caller's memory, and a failed run changes no argument", "[cpu]") {
  const auto f = [](const List& x) { return List{x[0] * 2, take(x[0], x[1], 0)}; };
  const auto run = graph::Replay(f, List{numbers({0, 0}), tensor(0)}).in_place(1);
  REQUIRE(run);
  std::array state{1.0, 3.0};
  int64_t index = 1;
  double taken = 0;
  const std::array<const void*, 2> arguments{state.data(), &index};
  const std::array<void*, 2> results{state.data(), &taken};
  for (int i = 0; i < 2; ++i) (*run)(arguments.data(), results.data());
  CHECK(state == std::array{4.0, 12.0});
  CHECK(taken == 6);

  index = 2;
  expect_error([&] { (*run)(arguments.data(), results.data()); }, {"index 2"});
  CHECK(state == std::array{4.0, 12.0});
}

}  // namespace
}  // namespace reel::testing
