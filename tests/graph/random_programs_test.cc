// Seeded random programs, traced against eager. REEL_TEST_PROGRAMS sets how many there are.
#include <fmt/format.h>
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <random>
#include <string>

#include "tests/api/files.h"
#include "tests/graph/side_by_side.h"

namespace reel::testing {
namespace {

// Runs the program that a seed stands for. Its choices depend on the seed and on shapes alone, so every run, eager or
// traced, makes the same ones. The values stay near 1, and no comparison is with a number that they are likely to be.
class Block {
 public:
  Block(uint32_t seed, List values, State state, std::string* listing, size_t depth = 0)
      : choices_(seed), values_(std::move(values)), state_(std::move(state)), listing_(listing), depth_(depth) {}

  List run(size_t statements, size_t result_count) {
    for (size_t i = 0; i < statements; ++i) statement();
    List results{values_.back()};
    while (results.size() < result_count) results.push_back(pick());
    note("return");
    return results;
  }

 private:
  size_t choose(size_t count) { return choices_() % count; }
  int64_t axis_of(const Tensor& x) { return static_cast<int64_t>(choose(x.ndim())); }

  // Recent values are likelier, which makes chains.
  Tensor pick() {
    const size_t i = values_.size() - 1 - choose(choose(2) ? 3 : values_.size());
    operands_ += fmt::format(" v{}", i);
    return values_[i];
  }

  const Variable& pick_variable() {
    const size_t i = choose(state_.size());
    operands_ += fmt::format(" state{}", i);
    return state_[i];
  }

  void note(std::string_view text) {
    const std::string operands = std::exchange(operands_, {});
    if (listing_) *listing_ += fmt::format("{:{}}{}{}\n", "", 2 * depth_, text, operands);
  }

  void define(std::string_view how, const Tensor& value) {
    note(fmt::format("v{}: {} = {}", values_.size(), value.spec(), how));
    values_.push_back(value);
  }

  static bool broadcasts_to(const Shape& from, const Shape& to) {
    if (from.size() > to.size()) return false;
    for (int64_t axis = -1; axis >= -std::ssize(from); --axis) {
      if (from[axis] != 1 && from[axis] != to[axis]) return false;
    }
    return true;
  }

  // Something made of `x` that broadcasts to the shape of `like`.
  static Tensor partner(const Tensor& x, const Tensor& like) {
    if (broadcasts_to(x.shape(), like.shape())) return x;
    return x.size() == like.size() ? reshape(x, like.shape()) : partner(mean(x, 0), like);
  }
  static Tensor fitted(const Tensor& x, const Tensor& like) { return broadcast_to(partner(x, like), like.shape()); }

  void statement() {
    const size_t kind = choose(depth_ < 3 ? 20 : 16);
    if (kind < 3) return unary(pick());
    if (kind < 7) return binary(pick());
    if (kind < 10) return view(pick());
    if (kind < 12) return reduction(pick());
    if (kind < 13) return product(pick());
    if (kind < 15) return update(pick_variable());
    if (kind < 16) return draw(pick());
    if (kind < 17) return gradient(pick());
    if (kind < 18) return branch(pick());
    return kind < 19 ? scan_over(pick()) : repeat(pick());
  }

  void unary(const Tensor& x) {
    switch (choose(7)) {
      case 0: return define("tanh", tanh(x));
      case 1: return define("sin", sin(x));
      case 2: return define("relu", relu(x - 0.137));
      case 3: return define("negative", -x);
      case 4: return define("times one", x * 1);
      case 5: return define("stop_gradient", stop_gradient(x));
      default: return define("step", (x > 0.137).astype(DType::f64) * x);
    }
  }

  void binary(const Tensor& a) {
    const Tensor other = pick();
    const Tensor b = broadcasts_to(a.shape(), other.shape()) ? other : partner(other, a);
    switch (choose(5)) {
      case 0: return define("add", a + b);
      case 1: return define("subtract", b - a);
      case 2: return define("multiply", a * tanh(b));
      case 3: return define("divide", a / (1 + b * b));
      default: return define("where", where(b > 0.137, a, b));
    }
  }

  void view(const Tensor& x) {
    if (x.ndim() == 0) return define("broadcast", broadcast_to(x, {2, 3}));
    const int64_t axis = axis_of(x);
    switch (choose(x.size() < 200 && x.ndim() < 4 ? 8 : 6)) {
      case 0: return define("transpose", transpose(x));
      case 1: return define("swapaxes", swapaxes(x, axis, -1));
      case 2: return define("reshape", reshape(x, {x.shape()[axis], -1}));
      case 3: return define("reverse", slice(x, axis, Slice({}, {}, -1)));
      case 4: return define("every other", slice(x, axis, Slice(x.shape()[axis] / 3, {}, 2)));
      case 5: return define("last row", x[-1]);
      case 6: return define("concat", concat({x, fitted(pick(), x)}, axis));
      default: {
        Shape shape = x.shape();
        shape.insert(shape.begin() + axis, 2);
        return define("broadcast", broadcast_to(expand_dims(x, axis), shape));
      }
    }
  }

  void reduction(const Tensor& x) {
    if (x.ndim() == 0) return define("sum", sum(x));
    const int64_t axis = axis_of(x);
    switch (choose(5)) {
      case 0: return define("mean", mean(x));
      case 1: return define("mean along an axis", mean(x, axis));
      case 2: return define("centre", x - mean(x, axis, true));
      case 3: return define("softmax", softmax(x, axis));
      default: return define("take", take(x, tensor({-1, 0}), axis));
    }
  }

  void product(const Tensor& x) {
    if (x.ndim() < 2 || x.shape()[-2] > 30) {
      return define("dot", tanh(matmul(reshape(x, {-1}), reshape(x, {-1})) / x.size()));
    }
    define("matmul", tanh(matmul(x, matrix_transpose(fitted(pick(), x))) / x.shape()[-1]));
  }

  void update(const Variable& variable) {
    const Tensor old = variable;
    switch (choose(6)) {
      case 0: variable.assign(fitted(pick(), old)); return note("assign");
      case 1: variable.assign_add(partner(pick(), old) * 0.25); return note("assign_add");
      case 2: variable.assign(fitted(transpose(old), old)); return define("read, then transpose", old);
      case 3: variable.assign(0.5 * (old + partner(transpose(old), old))); return note("symmetrise");
      case 4: {
        const Variable& other = pick_variable();
        const Tensor others = other;
        variable.assign(fitted(others, old));
        other.assign(fitted(old, others));
        return note("swap");
      }
      default: return define("read", old);
    }
  }

  void draw(const Tensor& x) {
    if (choose(2)) return define("dropout", dropout(x, 0.25));
    define("noise", x + noise(x.shape()));
  }

  // A nested block, which sees this one's values and its own arguments, and gives two results.
  Program body(const std::string& heading) {
    return [this, heading, seed = static_cast<uint32_t>(choices_())](const List& arguments) {
      note(heading);
      List visible = values_;
      visible.insert(visible.end(), arguments.begin(), arguments.end());
      return Block(seed, visible, state_, listing_, depth_ + 1).run(1 + seed % 4, 2);
    };
  }

  void gradient(const Tensor& x) {
    const Variable& variable = pick_variable();
    const List gradients = gradient_of(body("gradient"), {variable})({sin(x)});
    define("for the state", tanh(gradients[1]));
    define("for the value", tanh(gradients[0]));
  }

  void branch(const Tensor& x) {
    const Tensor predicate = mean(pick()) > 0.137;
    const Program if_true = body("if"), if_false = body("else");
    define("cond",
           cond(predicate, [&] { return fitted(if_true({x})[0], x); }, [&] { return fitted(if_false({})[0], x); }));
  }

  void scan_over(const Tensor& initial) {
    const Tensor source = pick();
    const Tensor xs = (source.ndim() > 0 ? source : broadcast_to(source, {3}))[Slice(0, 3)];
    const ScanOptions options{.reverse = choose(2) == 0, .checkpoint_every = choose(3) == 0 ? 2 : 0};
    const Program step = body(fmt::format("scan {} {}", options.reverse, options.checkpoint_every));
    const auto advance = [&](const Tensor& carry, const Tensor& x) {
      const List results = step({x, carry});
      return std::pair{fitted(results[0], initial), results[1].size() < 200 ? results[1] : mean(results[1])};
    };
    const auto [last, ys] = scan(advance, initial, xs, options);
    define("ys", ys);
    define("carry", last);
  }

  void repeat(const Tensor& initial) {
    const Tensor count = where(mean(pick()) > 0.137, 2, static_cast<int64_t>(choose(2)));
    const Program step = body("while");
    const auto advance = [&](const List& carry) { return List{carry[0] + 1, fitted(step({carry[1]})[0], initial)}; };
    define("while_loop",
           while_loop([&](const List& carry) { return carry[0] < count; }, advance, List{tensor(0), initial})[1]);
  }

  std::mt19937 choices_;
  List values_;
  State state_;
  std::string* listing_;
  size_t depth_;
  std::string operands_;
};

void check_program(uint32_t seed) {
  // Every eighth program is large enough for several tiles of a fused loop.
  const int64_t n = seed % 8 == 7 ? 23 : 2 + seed % 3, m = seed % 8 == 7 ? 67 : 1 + seed % 5;
  random::seed(seed);
  const List arguments{noise({}), noise({n, 1}), noise({m}), noise({2, n, m}), transpose(noise({m, n}))};
  const State state{Variable(noise({n, n})), Variable(noise({n, n})), Variable(noise({n, m})), Variable(noise({}))};
  const auto program = [&](std::string* listing) -> Program {
    return [&, listing](const List& given) { return Block(seed, given, state, listing).run(4 + seed % 13, 4); };
  };

  // A trace runs each body exactly once, so it lists the whole program.
  std::string listing;
  CHECK_NOTHROW(trace(program(&listing)).graph(arguments));
  INFO("seed " << seed << ":\n" << listing);
  const Program eager = program(nullptr), compiled = traced(eager);
  CHECK_NOTHROW(expect_alike(compiled, eager, arguments, state));
  if (seed % 3 == 1) {
    const TemporaryFolder folder;
    const auto path = folder.path() / "random_program.reel";
    trace(eager).graph(arguments).save(path);
    const List loaded = GraphFunction::load(path)(arguments);
    expect_all_close(loaded, eager(arguments));
  }
  if (seed % 3 != 0) return;
  const Program expected = gradient_of(eager, state), under_tape = gradient_of(compiled, state);
  CHECK_NOTHROW(expect_alike(seed % 2 ? under_tape : traced(under_tape), expected, arguments, state));
}

TEST_CASE("random programs give the same traced as eagerly") {
  const char* count = std::getenv("REEL_TEST_PROGRAMS");
  for (uint32_t seed = 0; seed < (count ? std::stoul(count) : 300); ++seed) check_program(seed);
}

}  // namespace
}  // namespace reel::testing
