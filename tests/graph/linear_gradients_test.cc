// The gradients of loops that read and update small parts of large tensors: their values against finite differences,
// and the growth of their work and memory.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <random>

#include "tests/graph/kernel_meter.h"
#include "tests/graph/side_by_side.h"
#include "tests/ops/instruction_sets.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

// A scalar function of a matrix with n rows, whose loops have about n steps.
using Loss = std::function<Tensor(const Tensor& x)>;
using Cases = std::vector<std::pair<const char*, Loss>>;

Tensor matrix(int64_t rows) { return noise({rows, 3}) / 2; }

Loss derivative(const Loss& f) {
  return [f](const Tensor& x) {
    GradientTape tape;
    tape.watch(x);
    return tape.gradient(f(x), x);
  };
}

// A scalar again, whose gradient has second derivatives of `f`.
Loss slope(const Loss& f) {
  return [g = derivative(f)](const Tensor& x) { return sum(sin(g(x))); };
}

Loss compiled(const Loss& f) {
  return [program = traced([f](const List& x) { return List{f(x[0])}; })](const Tensor& x) { return program({x})[0]; };
}

void expect_gradient(const Loss& f, const Loss& gradient, const Tensor& x) {
  const Tensor direction = noise(x.shape());
  const double h = 1e-6;
  expect_close(sum(gradient(x) * direction), (f(x + h * direction) - f(x - h * direction)) / (2 * h),
               Tolerance{1e-6, 1e-6});
}

// Ten times the rows may cost a little more than ten times as much, but nowhere near a hundred times.
void expect_linear(const std::function<size_t(const Tensor&)>& cost) {
  const size_t small = cost(matrix(120)), large = cost(matrix(1200));
  CAPTURE(small, large);
  CHECK(small > 0);
  CHECK(large <= 12 * small);
}

// A meter sees only kernels. tests/regions/growth_test.cc counts the work of generated code.
void expect_linear_graph(const Loss& gradient) {
  without_machine_code([&] {
    expect_linear([&](const Tensor& x) {
      KernelMeter meter;
      const Loss graph = compiled(gradient);
      return meter.of([&] { graph(x); }).written_bytes;
    });
    expect_linear([&](const Tensor& x) {
      const size_t before = memory::stats().bytes_in_use;
      memory::reset_peak();
      compiled(gradient)(x);
      return memory::stats().peak_bytes_in_use - before;
    });
  });
}

void expect_right_and_linear_when_traced(const Cases& cases) {
  for (const auto& [name, loss] : cases) {
    INFO(name);
    const Tensor x = matrix(40);
    for (const Loss& f : {loss, slope(loss)}) {
      expect_gradient(f, compiled(derivative(f)), x);
      expect_all_close({compiled(derivative(f))(x)}, {derivative(f)(x)});
      expect_linear_graph(derivative(f));
    }
  }
}

// Plain C++ loops.

Loss over_rows(const std::function<Tensor(const Tensor& x, int64_t t)>& read) {
  return [read](const Tensor& x) {
    Tensor h = number(0);
    for (int64_t t = 0; t + 2 < x.shape()[0]; ++t) h = sin(h / 2 + sum(read(x, t)));
    return h + sum(x * x) / x.size();
  };
}

Loss updating(const std::function<Tensor(const Tensor& u, int64_t t)>& update) {
  return [update](const Tensor& x) {
    Tensor u = x;
    for (int64_t t = 1; t + 12 < x.shape()[0]; ++t) u = update(u, t);
    return mean(sin(u));
  };
}

Tensor over_parts(const List& parts) {
  Tensor h = number(0);
  for (const Tensor& part : parts) h = sin(h / 2 + sum(part));
  return h;
}

Cases plain_loops() {
  return {
      {"rows", over_rows([](const Tensor& x, int64_t t) { return x[t]; })},
      {"windows", over_rows([](const Tensor& x, int64_t t) { return x[Slice(t, t + 3)] * x[t]; })},
      {"a column", over_rows([](const Tensor& x, int64_t t) { return x[{Slice(), 1}][t]; })},
      {"a tail", over_rows([](const Tensor& x, int64_t t) { return x[Slice(t, {})][1]; })},
      {"flipped", over_rows([](const Tensor& x, int64_t t) { return flip(transpose(x))[{Slice(), t}]; })},
      {"reshaped", over_rows([](const Tensor& x, int64_t t) { return reshape(x, {3, -1})[{2, t}]; })},
      {"gathered", over_rows([](const Tensor& x, int64_t t) { return x[tensor(-t)] * x[{tensor(t), tensor(1)}]; })},
      {"taken", over_rows([](const Tensor& x, int64_t t) { return take(x[Slice(1, {})], tensor({t, t, -1}), 0); })},
      {"unstacked", [](const Tensor& x) { return over_parts(unstack(x)); }},
      {"split", [](const Tensor& x) { return over_parts(split(x, x.shape()[0] / 2)); }},
      {"set", updating([](const Tensor& u, int64_t t) { return at(u, t).set(sin(u[t - 1]) + u[t] / 2); })},
      {"add", updating([](const Tensor& u, int64_t t) { return at(u, {t, 1}).add(sin(u[{t - 1, 1}])); })},
      {"set twice",
       updating([](const Tensor& u, int64_t t) { return at(u, tensor({t, t})).set(sin(u[Slice(t - 1, t + 1)])); })},
  };
}

TEST_CASE("the backward pass of a plain loop over the parts of a tensor is linear") {
  Cases cases = plain_loops();
  cases.emplace_back("a cast", over_rows([](const Tensor& x, int64_t t) { return x.astype(DType::f32)[t]; }));
  cases.emplace_back("a scan", [](const Tensor& x) {
    const auto step = [](const Tensor& h, const Tensor& row) { return std::pair{sin(h + row), h}; };
    return sum(scan(step, x[0], x).second);
  });
  for (const auto& [name, loss] : cases) {
    INFO(name);
    for (const Loss& f : {loss, slope(loss)}) {
      expect_linear([&](const Tensor& x) {
        KernelMeter meter;
        GradientTape tape;
        tape.watch(x);
        const Tensor y = f(x);
        return meter.of_first_run([&] { tape.gradient(y, x); }).written_bytes;
      });
    }
  }
}

TEST_CASE("the backward pass of a plain loop is right under every transform") {
  for (const auto& [name, loss] : plain_loops()) {
    INFO(name);
    const Tensor x = matrix(40), other = matrix(40);
    const Loss gradient = derivative(loss);
    expect_gradient(loss, gradient, x);
    expect_gradient(slope(loss), derivative(slope(loss)), x);
    expect_all_close({compiled(gradient)(x), vmap(gradient)(stack({other, x}))[1]}, {gradient(x), gradient(x)});
    const Loss along = [&](const Tensor& y) { return sum(gradient(y) * other); };
    expect_all_close({jvp(gradient, x, other).second}, {derivative(along)(x)});
  }
}

TEST_CASE("the gradient of a plain loop is linear when it is traced") {
  for (const auto& [name, loss] : plain_loops()) {
    INFO(name);
    expect_linear_graph(derivative(loss));
  }
}

// Scans, whose carry is a large tensor `u` and a number `h`.

using Body = std::function<List(const Tensor& x, const Tensor& u, const Tensor& h, const Tensor& i)>;

List run_scan(const Body& body, const Tensor& x, const List& carry, const Tensor& steps) {
  const auto step = [&](const List& now, const Tensor& i) { return std::pair{body(x, now[0], now[1], i), List{}}; };
  return scan(step, carry, steps).first;
}

Loss scanning(const Body& body) {
  return [body](const Tensor& x) {
    const List last = run_scan(body, x, {cos(x), number(0.5)}, arange(1, x.shape()[0] - 12));
    return mean(sin(last[0])) + last[1];
  };
}

Body in_branch(const Body& if_true, const Body& if_false) {
  return [=](const Tensor& x, const Tensor& u, const Tensor& h, const Tensor& i) {
    return cond(i % 3 > 0, [&] { return if_true(x, u, h, i); }, [&] { return if_false(x, u, h, i); });
  };
}

Body in_scan(const Body& body) {
  return [=](const Tensor& x, const Tensor& u, const Tensor& h, const Tensor& i) {
    return run_scan(body, x, {u, h}, i + arange(3));
  };
}

Body in_while(const Body& body) {
  return [=](const Tensor& x, const Tensor& u, const Tensor& h, const Tensor& i) {
    const auto step = [&](const List& now) { return List{now[0] + 1, body(x, u, now[1], now[0])[1]}; };
    return List{u, while_loop([&](const List& now) { return now[0] < i + 2; }, step, List{i, h})[1]};
  };
}

Body in_turn(const Body& first, const Body& second) {
  return [=](const Tensor& x, const Tensor& u, const Tensor& h, const Tensor& i) {
    const List between = first(x, u, h, i);
    return second(x, between[0], between[1], i);
  };
}

Body reading(const std::function<Tensor(const Tensor& x, const Tensor& u, const Tensor& i)>& read) {
  return [read](const Tensor& x, const Tensor& u, const Tensor& h, const Tensor& i) {
    return List{u, sin(h / 2 + mean(read(x, u, i)) / 4)};
  };
}

Body writing(const std::function<Tensor(const Tensor& u, const Tensor& h, const Tensor& i)>& write) {
  return [write](const Tensor&, const Tensor& u, const Tensor& h, const Tensor& i) { return List{write(u, h, i), h}; };
}

using In = const Tensor&;
List idle(In, In u, In h, In) { return {u, h / 2}; }
Body reads_x() {
  return reading([](In x, In, In i) { return x[i]; });
}
Body reads_u() {
  return reading([](In, In u, In i) { return u[i] * u[i - 1]; });
}
Body sets_u() {
  return writing([](In u, In h, In i) { return at(u, i).set(sin(u[i - 1] * h) + u[i] / 2); });
}

TEST_CASE("a traced scan that reads parts of a captured tensor has linear gradients") {
  expect_right_and_linear_when_traced({
      {"a row", scanning(reads_x())},
      {"several", scanning(reading([](In x, In, In i) { return x[i] * x[i - 1] + x[{i, tensor(2)}] + x[0]; }))},
      {"views", scanning(reading([](In x, In, In i) { return transpose(x)[1][i] + flatten(x)[Slice(4, {})][i]; }))},
      {"a branch", scanning(in_branch(reads_x(), idle))},
      {"a while_loop", scanning(in_while(reads_x()))},
      {"two branches", scanning(in_turn(in_branch(reads_x(), reads_x()), in_branch(idle, reads_x())))},
      {"an inner scan", scanning(in_turn(in_scan(in_branch(reads_x(), idle)), reads_x()))},
  });
  expect_linear_graph(derivative(scanning(reading([](In x, In, In i) { return x.astype(DType::f32)[i]; }))));
}

TEST_CASE("a traced scan that updates parts of its carry has linear gradients") {
  expect_right_and_linear_when_traced({
      {"a read", scanning(reads_u())},
      {"set", scanning(sets_u())},
      {"add", scanning(writing([](In u, In h, In i) { return at(u, {i, 1}).add(sin(u[{i - 1, tensor(1)}] * h)); }))},
      {"a read after a write", scanning(in_turn(in_turn(reads_x(), sets_u()), in_turn(reads_u(), sets_u())))},
      {"a few rows", scanning(writing([](In u, In, In i) { return at(u, stack({i, i})).set(sin(u[i - 1])); }))},
      {"max", scanning(writing([](In u, In h, In i) { return at(u, i).max(sin(u[i - 1] * h)); }))},
      {"a branch", scanning(in_turn(in_branch(sets_u(), reads_u()), in_branch(reads_u(), idle)))},
      {"an inner scan", scanning(in_scan(in_turn(in_branch(sets_u(), idle), reads_u())))},
  });
}

TEST_CASE("the gradient of a traced scan is linear in bf16 too, and for the minimum at repeated indices") {
  const Body lowers =
      writing([](In u, In h, In i) { return at(u, stack({i, i - 1, i})).min(sin(u[i + arange(3)] * h)); });
  expect_gradient(scanning(lowers), compiled(derivative(scanning(lowers))), matrix(120));
  expect_linear_graph(derivative(scanning(lowers)));

  const auto in_dtype = [](DType dtype) {
    return derivative([=](const Tensor& wide) {
      const Tensor x = wide.astype(dtype);
      const List start{cos(x), full({}, 0.5, dtype)};
      return sum(run_scan(in_turn(reads_x(), sets_u()), x, start, arange(1, x.shape()[0]))[0].astype(DType::f64));
    });
  };
  const Tensor x = matrix(120);
  expect_close(compiled(in_dtype(DType::bf16))(x), in_dtype(DType::f64)(x), Tolerance{0.03, 0.03});
  expect_linear_graph(in_dtype(DType::bf16));
}

TEST_CASE("forward mode updates a carry in place, in inner loops and in branches") {
  const Body in_inner_while = [](In x, In u, In h, In i) {
    const auto step = [&](const List& now) { return List{now[0] + 1, sets_u()(x, now[1], h, now[0])[0]}; };
    return List{while_loop([&](const List& now) { return now[0] < i + 2; }, step, List{i, u})[1], h};
  };
  for (const Body& body : {in_scan(sets_u()), in_branch(sets_u(), idle), in_inner_while}) {
    const Loss loss = scanning(in_turn(body, reads_u()));
    const Loss pushed = [&](const Tensor& x) {
      const auto [value, tangent] = jvp(loss, x, cos(x));
      return value + tangent;
    };
    const Tensor x = matrix(40);
    expect_all_close({compiled(pushed)(x)}, {loss(x) + sum(derivative(loss)(x) * cos(x))});
    expect_linear_graph(pushed);
  }
}

TEST_CASE("a traced scan that needs its whole carry still has the right gradients") {
  const Loss loss = scanning(in_turn(sets_u(), reading([](In, In u, In) { return mean(u * u); })));
  for (const Loss& f : {loss, slope(loss)}) expect_gradient(f, compiled(derivative(f)), matrix(40));
}

TEST_CASE("the gradient of a traced scan that saves its reads is right under every transform") {
  const Loss loss = scanning(in_turn(in_branch(in_scan(sets_u()), reads_x()), reads_u())), gradient = derivative(loss);
  const Tensor x = matrix(40), other = matrix(40);
  const Loss batched = [&](const Tensor& y) { return vmap(gradient)(stack({other, y}))[1]; };
  const Loss of_batch = derivative([&](const Tensor& y) { return sum(vmap(loss)(stack({other, y}))); });
  for (const Loss& f : {compiled(batched), compiled(of_batch), derivative(compiled(loss))}) {
    expect_all_close({f(x)}, {gradient(x)});
  }
  const Loss pushed = [&](const Tensor& y) { return jvp(gradient, y, other).second; };
  expect_all_close({compiled(pushed)(x)}, {pushed(x)});
}

// Single reads and writes.

TEST_CASE("random reads through random views add their gradients at the positions that they read") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937 engine(seed);
    const auto below = [&](int64_t end) { return static_cast<int64_t>(engine() % end); };
    const Tensor x = noise({6, 10, 12}), numbered = reshape(arange(x.size()), x.shape());
    std::vector<double> expected(x.size());
    GradientTape tape;
    tape.watch(x);
    Tensor total = number(0);
    for (int64_t reads = 1 + below(6); reads > 0; --reads) {
      List parts{x, numbered};
      for (int64_t steps = 1 + below(4); steps > 0; --steps) {
        const Shape shape = parts[0].shape();
        const int64_t kind = below(7), axis = below(shape.ndim()), other = below(shape.ndim()), size = shape[axis];
        const int64_t start = below(size), stop = start + 1 + below(size - start), step = 1 + below(3);
        Shape picked = shape;
        picked[axis] = 1 + below(2);
        const Tensor indices = random::integers(kind == 5 ? picked : Shape{picked[axis]}, -size, size);
        for (Tensor& part : parts) {
          part = kind == 0   ? swapaxes(part, axis, other)
                 : kind == 1 ? flip(part, axis)
                 : kind == 2 ? reshape(part, part.size() % 4 == 0 ? Shape{2, -1, 2} : Shape{size, -1})
                 : kind == 3 ? slice(part, axis, Slice(start, stop, step))
                 : kind == 4 ? slice(part, axis, Slice(start, start + 1))
                 : kind == 5 ? gather(part, indices, axis)
                             : take(part, indices, axis);
        }
      }
      const Tensor weights = noise(parts[0].shape());
      total += sum(parts[0] * weights);
      const std::vector<double> terms = weights.to_vector<double>();
      for (size_t i = 0; const int64_t position : parts[1].to_vector<int64_t>()) expected[position] += terms[i++];
    }
    expect_all_close({tape.gradient(total, x)}, {from_vector(expected, x.shape())});
  }
}

TEST_CASE("a view that is a source gets the gradients of its parts") {
  const Tensor x = noise({200});
  GradientTape tape;
  tape.watch(x);
  const Tensor tail = x[Slice(100, {})], cast = tail.astype(DType::f32);
  const List found = tape.gradient(tail[3] + 2 * cast[4], List{x, tail, cast});
  const auto unit = [](int64_t position, int64_t size) { return one_hot(tensor(position), size, DType::f64); };
  expect_all_close(found, {unit(103, 200) + 2 * unit(104, 200), unit(3, 100) + 2 * unit(4, 100),
                           2 * unit(4, 100).astype(DType::f32)});
}

TEST_CASE("the gradients of several reads are summed before a cast rounds them") {
  const Tensor x = zeros({100});
  GradientTape tape;
  tape.watch(x);
  const Tensor wide = x.astype(DType::f64);
  expect_equal(tape.gradient(wide[7] * (1e12 + 1) - wide[7] * 1e12, x), one_hot(tensor(7), 100));
}

TEST_CASE("a traced gradient refuses an index beyond a view, though the tensor has such a row") {
  const Program f = traced([](const List& x) {
    return List{derivative([&](const Tensor& y) { return sum(y[Slice(0, 50)][x[1]]); })(x[0])};
  });
  expect_equal(f({matrix(100), tensor(-1)})[0], at(zeros({100, 3}, DType::f64), 49).set(1));
  expect_error([&] { f({matrix(100), tensor(50)}); }, {"index 50", "out of range"});
}

TEST_CASE("of the updates at one index of a long axis, only the last has a gradient") {
  for (const int64_t count : {2, 8, 9, 50, 400}) {
    CAPTURE(count);
    const int64_t extent = 4000;
    const Tensor indices = random::integers({2, count}, 0, count) - extent * random::integers({2, count}, 0, 2);
    const Tensor weights = noise({2, extent});
    const Loss f = [&](const Tensor& updates) { return sum(scatter(weights, indices, updates, 1) * weights); };
    expect_gradient(f, derivative(f), noise({2, count}));
  }
}

TEST_CASE("small terms in bf16 are summed before they meet a large total") {
  const auto add_terms = trace([](const Tensor& total, const Tensor& i) {
    Tensor terms = zeros({5000}, DType::bf16);
    for (int k = 0; k < 40; ++k) terms = at(terms, i).add(0.5);
    return total + terms;
  });
  CHECK(add_terms(full({5000}, 256, DType::bf16), tensor(7))[7].item<double>() == 276);
}

}  // namespace
}  // namespace reel::testing
