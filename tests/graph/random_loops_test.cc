// Seeded random nests of loops and branches that read and update parts of large carries. Their traced values and
// derivatives must be those of eager code, which has no graph to rewrite.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <random>

#include "tests/graph/side_by_side.h"

namespace reel::testing {
namespace {

// The state is two matrices that change, a matrix that does not, and a number.
constexpr size_t fixed = 2, scalar = 3;
constexpr int64_t rows = 40;

using Body = std::function<List(List state, const Tensor& i)>;

List run_scan(const Body& body, const List& state, const Tensor& steps, int64_t every = 0) {
  const auto step = [&](const List& now, const Tensor& i) { return std::pair{body(now, i), List{}}; };
  return scan(step, state, steps, {.checkpoint_every = every}).first;
}

List run_while(const Body& body, const List& state, const Tensor& first, const Tensor& end) {
  using Counted = std::pair<Tensor, List>;
  const auto step = [&](const Counted& now) { return Counted{now.first + 1, body(now.second, now.first)}; };
  return while_loop([&](const Counted& now) { return now.first < end; }, step, Counted{first, state}).second;
}

class Generator {
 public:
  explicit Generator(unsigned seed) : engine_(seed) {}

  int below(unsigned end) { return static_cast<int>(engine_() % end); }

  Body nest(int depth) {
    if (depth == 0 || below(2) == 0) return statement();
    const Body first = nest(depth - 1), second = nest(depth - 1);
    const int kind = below(5), count = below(3);
    return [=](const List& s, const Tensor& i) {
      switch (kind) {
        case 0: return cond(i % 3 > 0, [&] { return first(s, i); }, [&] { return count == 0 ? s : second(s, i); });
        case 1: return run_scan(first, s, i + arange(count));
        case 2: return run_while(first, s, i, i + count);
        default: return second(first(s, i), i);
      }
    };
  }

 private:
  Body statement() {
    const int kind = below(11), to = below(2), from = below(3), k = below(5);
    return [=](List s, const Tensor& i) {
      const Tensor old = s[to], source = s[from], h = s[scalar];
      switch (kind) {
        case 0: s[scalar] = sin(h + mean(source[i - k])); break;
        case 1: s[scalar] = h * cos(mean(source * old)); break;
        case 2: s[scalar] = h / 2 + mean(exp(s[fixed] / 4)[i]) + transpose(source)[1][i]; break;
        case 3: s[to] = at(old, i).set(sin(source[i - k] * h)); break;
        case 4: s[to] = at(old, {i - k, 1}).add(sin(source[{k, 2}] * h)); break;
        case 5: s[to] = at(old, i).max(source[k] * h); break;
        case 6: s[to] = old + at(zeros_like(old), i).add(h); break;
        case 7: s[to] = at(zeros_like(old), i).set(h) + pad(source[Slice(0, 3)], {{k, rows - 3 - k}, {0, 0}}); break;
        case 8: s[to] = s[fixed]; break;
        case 9: std::swap(s[0], s[1]); break;
        default: s[to] = at(old, stack({i, i - k})).set(source[Slice(k, k + 2)] * h); s[scalar] = h + mean(old[i]) / 4;
      }
      return s;
    };
  }

  std::mt19937 engine_;
};

TEST_CASE("random loops over parts of their carries have the same derivatives when they are traced") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Generator generator(seed);
    const Body first = generator.nest(3), second = generator.nest(2);
    const int64_t checkpoints = generator.below(4) == 0 ? 2 : 0;
    const int result = generator.below(4);
    const auto program = [&](int64_t every) -> Program {
      return [&, every](const List& x) {
        const Body body = [&](const List& s, const Tensor& i) { return second(first(s, i), i); };
        return List{run_scan(body, {cos(x[0]), x[0], x[0], number(0.5)}, arange(1, 6), every)[result]};
      };
    };
    Program eager = program(0), actual = program(checkpoints);
    const List x{noise({rows, 3})};
    for (int order = 0; order <= 2; ++order) {
      CAPTURE(seed, order);
      expect_all_close(traced(actual)(x), eager(x));
      eager = gradient_of(eager), actual = gradient_of(actual);
    }
  }
}

}  // namespace
}  // namespace reel::testing
