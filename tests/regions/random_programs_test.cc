// Seeded random programs as generated code, against eager code. All values are small whole numbers, so every order of
// summing gives the same result, and the comparison is exact. REEL_TEST_PROGRAMS sets how many programs there are, and
// REEL_TEST_SEED the first seed.
#include <fmt/format.h>
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <random>
#include <string>

#include "tests/regions/guarded.h"

namespace reel::testing {
namespace {

constexpr DType dtypes[] = {DType::f32, DType::f64, DType::f64, DType::f32, DType::i32, DType::i64};

// The same number modulo 16, from -8 to 7.
Tensor wrapped(const Tensor& x) { return is_floating(x.dtype()) ? x - floor((x + 8) / 16) * 16 : ((x + 8) & 15) - 8; }

// Its choices depend on the seed and on shapes alone, so every run, eager or traced, makes the same ones.
class Writer {
 public:
  Writer(uint32_t seed, List values, int64_t largest, std::string* listing, int depth = 0)
      : choices_(seed), values_(std::move(values)), largest_(largest), listing_(listing), depth_(depth) {}

  List run(int64_t statements, size_t result_count) {
    for (int64_t i = 0; i < statements; ++i) statement(pick());
    List results{values_.back()};
    while (results.size() < result_count) results.push_back(pick());
    return results;
  }

 private:
  int64_t choose(int64_t count) { return static_cast<int64_t>(choices_() % count); }

  // Recent values are likelier, which makes chains.
  Tensor pick() { return values_[values_.size() - 1 - choose(choose(2) ? 2 : std::ssize(values_))]; }

  void define(std::string_view how, const Tensor& value) {
    if (listing_) *listing_ += fmt::format("{:{}}{} = {}\n", "", 2 * depth_, value.spec(), how);
    values_.push_back(value);
  }

  // Something made of `x`, with the dtype of `like`, that broadcasts to its shape.
  Tensor partner(Tensor x, const Tensor& like) {
    while (x.ndim() > like.ndim()) x = choose(2) ? x[choose(x.shape()[0])] : max(x, 0);
    for (int64_t axis = -x.ndim(); axis < 0; ++axis) {
      const int64_t size = x.shape()[axis], wanted = like.shape()[axis], start = choose(std::abs(size - wanted) + 1);
      if (size > wanted) {
        x = slice(x, axis, Slice(start, start + wanted));
      } else if (size < wanted && size > 1) {
        x = choose(2) ? padded(x, axis, {start, wanted - size - start}) : min(x, axis, true);
      }
    }
    return x.astype(like.dtype());
  }
  Tensor fitted(const Tensor& x, const Tensor& like) { return broadcast_to(partner(x, like), like.shape()); }
  Tensor scalar_from(const Tensor& x) { return wrapped(sum(x)).astype(DType::i64); }

  Tensor padded(const Tensor& x, int64_t axis, PadWidth width) {
    std::vector<PadWidth> widths(x.ndim(), {0, 0});
    widths[(axis + x.ndim()) % x.ndim()] = width;
    return choose(3) ? pad(x, widths, {.value = choose(2)}) : pad(x, widths, {.mode = PadMode::edge});
  }

  void statement(const Tensor& x) {
    const int64_t kind = choose(depth_ < 2 ? 24 : 20);
    if (kind < 2) return unary(x);
    if (kind < 7) return binary(x);
    if (kind >= 20) return kind < 21 ? branch(x) : kind < 22 ? repeat(x) : scan_over(x);
    if (x.ndim() == 0) return define("stack", stack({x, partner(pick(), x), -x}));
    const int64_t axis = choose(x.ndim());
    if (kind < 10) return view(x, axis);
    if (kind < 13) return join(x, axis);
    if (kind < 16) return reduce(x, axis);
    if (kind < 17) return multiply(x);
    return index(x, axis);
  }

  void unary(const Tensor& x) {
    switch (choose(7)) {
      case 0: return define("astype", x.astype(dtypes[choose(6)]));
      case 1: return define("sin", round(7 * sin(x.astype(choose(2) ? DType::f32 : DType::f64))).astype(x.dtype()));
      case 2: return define("relu", relu(x) - abs(x) + sign(x) * (x > 0));
      case 3: return define("cube", wrapped(pow(x, 3)));
      case 4: return define("remainder", remainder(x, 5));
      case 5: return define("narrow", (x.astype(DType::i8) / 1).astype(x.dtype()));
      default: return define("cumsum", wrapped(x.ndim() > 0 ? cumsum(x, -1) : x).astype(x.dtype()));
    }
  }

  void binary(const Tensor& a) {
    const Tensor b = partner(pick(), a);
    switch (choose(6)) {
      case 0: return define("add", wrapped(a + b));
      case 1: return define("multiply", wrapped(b * a - b));
      case 2: return define("maximum", maximum(a, b));
      case 3: return define("where", where(logical_xor(b > 1, a.astype(DType::f32) <= 2), a, b));
      case 4: return define("hypot", floor(hypot(a.astype(DType::f64), b) / 2).astype(a.dtype()));
      default:
        if (a.size() * b.size() > largest_ || a.ndim() != b.ndim() || a.ndim() == 0 || a.ndim() > 3) return;
        return define("pairwise", wrapped(expand_dims(a, 1) - expand_dims(b, 0)));
    }
  }

  void view(const Tensor& x, int64_t axis) {
    const int64_t size = x.shape()[axis], start = choose(size);
    switch (choose(7)) {
      case 0: return define("swapaxes", swapaxes(x, axis, -1));
      case 1: return define("reshape", reshape(x, {size, -1}));
      case 2: return define("reverse", flip(x, axis));
      case 3: return define("stride", slice(x, axis, Slice(start / 2, {}, 2 + choose(3))));
      case 4: return define("backward stride", slice(x, axis, Slice(start, {}, -2)));
      case 5: return define("row", x[choose(x.shape()[0])]);
      default: return define("slice", slice(x, axis, Slice(start / 4, size - choose(size - start / 4) / 4)));
    }
  }

  void join(const Tensor& x, int64_t axis) {
    const int64_t size = x.shape()[axis];
    switch (choose(3 * x.size() < largest_ && x.ndim() < 4 ? 7 : 3)) {
      case 0: return define("roll", roll(x, choose(2) ? choose(size) : 1, axis));
      case 1: return define("stencil", wrapped(roll(x, 1, axis) + roll(x, -2, 0) - 2 * x));
      case 2: {
        std::vector<Index> box;
        for (const int64_t extent : x.shape()) box.emplace_back(Slice(choose(extent) / 3, extent - choose(extent) / 3));
        return define("set", at(x, box).set(partner(pick(), x[box])));
      }
      case 3: return define("pad", padded(x, axis, {choose(3), choose(3)}));
      case 4: return define("concat", concat({x, fitted(pick(), x), slice(x, axis, Slice(0, 1))}, axis));
      case 5: return define("stack", stack({x, fitted(pick(), x), -x}, choose(2) ? -1 : axis));
      default: {
        if (!is_floating(x.dtype())) return;
        const Slice part(choose(size), {}, 1 + choose(2));
        const auto f = [&](const Tensor& y) { return sum(square(slice(y, axis, part))) + sum(y[0]); };
        return define("gradient", wrapped(grad(f)(x)));
      }
    }
  }

  void reduce(const Tensor& x, int64_t axis) {
    Shape axes{axis};
    if (const int64_t other = choose(x.ndim()); other != axis && choose(2)) axes.push_back(other);
    const bool keep = choose(2);
    switch (choose(7)) {
      case 0: return define("max", max(x, axes, keep));
      case 1: return define("min", min(x, axes, keep));
      case 2: return define("prod", prod(where(x < -6, -1, 1).astype(x.dtype()), axes, keep).astype(x.dtype()));
      case 3:
        return define("count", wrapped(sum(x > 0, axes, keep) + max(x > 6, axes, keep) + min(x > -8, axes, keep)));
      default: return define("sum", wrapped(sum(x, axes, keep)).astype(x.dtype()));
    }
  }

  void multiply(const Tensor& x) {
    if (!is_floating(x.dtype()) || x.shape()[-1] > 200) return;
    const Tensor like = zeros({x.shape()[-1], 1 + choose(std::min<int64_t>(x.shape()[-1] + 1, 9))}, x.dtype());
    define("matmul", wrapped(matmul(x, fitted(pick(), like))));
  }

  void index(const Tensor& x, int64_t axis) {
    const int64_t size = x.shape()[axis];
    const auto positions = [&](const Tensor& from) { return remainder(from.astype(DType::i64) * 7, 2 * size) - size; };
    std::vector<Index> one(axis, Slice());
    one.emplace_back(positions(scalar_from(pick())));
    const Tensor many = positions(fitted(pick(), x));
    switch (choose(7)) {
      case 0: return define("index", x[one]);
      case 1: return define("set one", at(x, one).set(partner(pick(), x[one])));
      case 2: return define("add one", wrapped(at(x, one).add(partner(pick(), x[one]))));
      case 3: return define("gather", gather(x, many, axis));
      case 4: return define("scatter", scatter(x, many, flip(x, axis), axis));
      case 5: return define("scatter_max", scatter_max(x, many, fitted(pick(), x), axis));
      default: return define("scatter_add", wrapped(scatter_add(x, many, fitted(pick(), x), axis)));
    }
  }

  // A body that returns tensors like its first `count` arguments, and then one more.
  Program body(size_t count) {
    return [seed = choices_(), count, outer = List{pick(), pick()}, largest = largest_, listing = listing_,
            depth = depth_](const List& given) {
      List values = outer;
      values.insert(values.end(), given.begin(), given.end());
      Writer inner(seed, values, largest, listing, depth + 1);
      List results = inner.run(1 + inner.choose(4), count + 1);
      for (size_t i = 0; i < count; ++i) results[i] = inner.fitted(results[i], given[i]);
      return results;
    };
  }

  void branch(const Tensor& x) {
    const List operands{x, pick()};
    const Program first = body(2), second = body(2);
    const auto arm = [&](const Program& f) { return [&] { return resized(f(operands), 2); }; };
    for (const Tensor& y : cond(scalar_from(pick()) >= 0, arm(first), arm(second))) define("cond", y);
  }

  void repeat(const Tensor& x) {
    using Carry = std::pair<Tensor, List>;
    const Program f = body(2);
    const Carry initial{remainder(scalar_from(pick()), 4), {x, pick()}};
    const Carry last = while_loop([](const Carry& c) { return c.first > 0; },
                                  [&](const Carry& c) { return Carry{c.first - 1, resized(f(c.second), 2)}; }, initial);
    for (const Tensor& y : last.second) define("while_loop", y);
  }

  void scan_over(const Tensor& x) {
    const Tensor rows = x.ndim() > 0 ? x[Slice(0, 5)] : stack({x, -x});
    const List initial{pick(), pick(), pick()};
    const Program f = body(3);
    const auto step = [&](List carries, const Tensor& row) {
      carries.push_back(row);
      const List results = f(carries);
      return std::pair{resized(results, 3),
                       results[3].ndim() < 3 && 5 * results[3].size() < largest_ ? results[3] : row};
    };
    const auto [last, stacked] = scan(step, initial, rows, {.reverse = choose(2) == 0});
    define("scan's ys", stacked);
    for (const Tensor& y : last) define("scan", y);
  }

  static List resized(List list, size_t size) {
    list.resize(size);
    return list;
  }

  std::mt19937 choices_;
  List values_;
  int64_t largest_;
  std::string* listing_;
  int depth_;
};

int64_t setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text ? std::stoll(text) : otherwise;
}

// Returns the share of the programs that had generated code.
double check_programs(int64_t count, int64_t largest, const std::vector<int64_t>& sizes) {
  const int64_t first = setting("REEL_TEST_SEED", 0);
  int64_t generated = 0;
  for (int64_t seed = first; seed < first + count; ++seed) {
    std::mt19937 choices(seed);
    random::seed(seed);
    List arguments;
    for (int i = 0; i < 3; ++i) {
      Shape shape;
      for (int64_t size = 1, axes = choices() % 4; axes >= 0; --axes) {
        if (const int64_t next = sizes[choices() % sizes.size()]; size * next <= largest)
          size *= shape.emplace_back(next);
      }
      arguments.push_back(random::integers(shape, -8, 8).astype(dtypes[choices() % 6]));
    }
    std::string listing;
    const auto program = [&](std::string* text) -> Program {
      return [=](const List& x) { return Writer(seed, x, 4 * largest, text).run(12, 4); };
    };
    optimized(program(&listing), arguments);
    INFO("seed " << seed << "\n" << listing);
    generated += count_regions(expect_as_eager(program(nullptr), arguments, Tolerance())) > 0 ? 1 : 0;
  }
  return static_cast<double>(generated) / static_cast<double>(count);
}

TEST_CASE("random programs on tiny tensors") {
  CHECK(check_programs(setting("REEL_TEST_PROGRAMS", 150), 60, {1, 2, 2, 3, 3, 4, 5, 7}) >= 0.9 * has_machine_code());
}

TEST_CASE("random programs on small tensors of odd sizes") {
  const int64_t count = setting("REEL_TEST_PROGRAMS", 150);
  CHECK(check_programs(count, 1000, {1, 2, 3, 4, 5, 8, 9, 10, 15, 16, 17, 31, 33, 67, 130}) >=
        0.9 * has_machine_code());
}

TEST_CASE("random programs on tensors that threads share") {
  const int original = thread_count();
  set_thread_count(3);
  const int64_t count = setting("REEL_TEST_PROGRAMS", 150) / 5;
  CHECK(check_programs(count, 60'000, {2, 3, 7, 16, 37, 129, 257, 1031, 5003}) >= 0.9 * has_machine_code());
  set_thread_count(original);
}

}  // namespace
}  // namespace reel::testing
