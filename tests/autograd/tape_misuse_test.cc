// Tapes that begin too late, or end in the wrong place.
#include <catch2/catch_test_macros.hpp>
#include <memory>
#include <optional>
#include <thread>

#include "reel/core/interceptor.h"
#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

TEST_CASE("a target from before the tape began, or from another thread, is an error") {
  const Variable w(tensor(3.0));
  const auto refuse = [&](GradientTape& tape, const Tensor& loss) {
    expect_error([&] { tape.gradient(loss, w); }, {"gradient", "before the tape began", "another thread"});
  };
  const Tensor early = w * w, replayed = trace([&] { return w * w; })();
  const Tensor of_earlier_tape = [&] {
    const GradientTape earlier;
    return w * w;
  }();
  GradientTape tape;
  const Tensor in_time = w * w;
  Tensor elsewhere;
  std::thread([&] { elsewhere = w * w; }).join();
  for (const Tensor& loss : {early, replayed, of_earlier_tape, elsewhere}) refuse(tape, loss);
  expect_equal(tape.gradient(in_time, w), tensor(6.0));

  trace([&] {
    const Tensor loss = w * w;
    GradientTape late;
    refuse(late, loss);
  })();
}

TEST_CASE("a forward pass from before the tape is an error, unless the tape has seen a part of the loss") {
  const nn::Linear model(2, 1), teacher(2, 1);
  const Tensor x = ones({3, 2});
  const auto check = [&] {
    const Tensor early = tanh(model(x)), taught = teacher(x);
    GradientTape tape({.persistent = true});
    expect_error([&] { tape.gradient(nn::mse_loss(early, zeros({3, 1})), model.parameters()); }, {"before the tape"});
    return std::vector{tape.gradient(sum(taught), model.weight), tape.gradient(sum(stop_gradient(early)), model.weight),
                       tape.gradient(sum(model(x) - early), model.weight) - 3};
  };
  for (const auto& gradients : {check(), trace(check)()}) {
    for (const Tensor& gradient : gradients) expect_equal(gradient, zeros({1, 2}));
  }
}

TEST_CASE("a constant that is made or chosen while the tape records has the gradient zero") {
  const Variable w(tensor(3.0)), buffer(tensor(1.0), {.trainable = false});
  const Tensor zero = tensor(0.0);
  Tensor x = exp(tensor(1.0));
  const auto constant_function = trace([&] { return x; });
  constant_function();
  const std::function<Tensor()> targets[] = {
      [] { return tensor(5.0); },
      [] { return from_vector(std::vector{5.0F}); },
      [] { return zeros({}); },
      [&] { return x * 2; },
      [&] { return buffer.value(); },
      [&] { return stop_gradient(w * w); },
      [&] { return cond(x < 0, [&] { return w * x; }, [&] { return x; }); },
      [&] { return while_loop([](const Tensor& y) { return y < 0; }, [&](const Tensor& y) { return y + w; }, x); },
      [&] { return constant_function(); },
      [&] { return grad([](const Variable& v) { return 2 * v; })(w); },
  };
  for (const auto& target : targets) {
    CAPTURE(&target - targets);
    GradientTape tape;
    expect_equal(tape.gradient(target(), w), zero);
  }
  expect_equal(grad([&](const Tensor&) { return x; })(x), zero);
}

TEST_CASE("a tape may be destroyed on another thread") {
  const Variable w(tensor(3.0));
  const auto slope = [&] {
    GradientTape tape;
    return tape.gradient(w * w, w);
  };
  SECTION("between two others") {
    GradientTape outer;
    auto tape = std::make_unique<GradientTape>();
    GradientTape inner;
    const Tensor y = w * w;
    std::thread([&] { tape.reset(); }).join();
    expect_equal(outer.gradient(inner.gradient(y * w, w), w), tensor(18.0));
  }
  SECTION("while its own thread computes") {
    for (int round = 0; round < 20; ++round) {
      const std::jthread other([tape = std::make_unique<GradientTape>()]() mutable { tape.reset(); });
      for (int i = 0; i < 20; ++i) CHECK((w * w).item<float>() == 9);
    }
  }
  SECTION("after its own thread has ended") {
    std::unique_ptr<GradientTape> tape;
    std::thread([&] {
      tape = std::make_unique<GradientTape>();
      exp(w);
    }).join();
  }
  CHECK_FALSE(Interceptor::any_active());
  CHECK(w.is_last_handle());
  expect_equal(slope(), tensor(6.0));
}

TEST_CASE("a pause may outlive its tape, and end on another thread") {
  const Variable w(tensor(3.0));
  auto tape = std::make_unique<GradientTape>();
  auto pause = std::make_unique<GradientTape::Pause>(*tape);
  const Tensor constant = w * w;
  std::thread([&] { pause.reset(); }).join();
  expect_equal(tape->gradient(constant * w, w), tensor(9.0));
  const auto last = tape->pause();
  tape.reset();
}

TEST_CASE("a Variable cannot escape vmap, whatever encloses it") {
  using Body = std::function<Tensor(const Tensor&)>;
  const std::function<Tensor(const Body&)> enclosures[] = {
      [](const Body& f) {
        const GradientTape tape;
        return f(ones({3}));
      },
      [](const Body& f) { return grad([&](const Tensor& x) { return sum(f(x) * x); })(ones({3})); },
      [](const Body& f) { return jvp(f, ones({3}), ones({3})).first; },
      [](const Body& f) { return vmap(f)(ones({2, 3}))[0]; },
      [](const Body& f) { return trace(f)(ones({3})); },
      [](const Body& f) {
        const GradientTape tape;
        return checkpoint(f)(ones({3}));
      },
  };
  for (const auto& enclose : enclosures) {
    CAPTURE(&enclose - enclosures);
    std::optional<Variable> escaped;
    const auto accumulate = [&](bool escapes) {
      return vmap([&, escapes](const Tensor& x) {
        const Variable total(tensor(10.0));
        total.assign_add(x);
        if (escapes) escaped = total;
        return total.value();
      });
    };
    expect_equal(enclose(accumulate(false)), full({3}, 11.0));
    expect_error([&] { enclose(accumulate(true)); }, {"vmap", "outlive"});
    expect_error([&] { enclose(vmap([&](const Tensor& x) { return escaped.emplace(x).value(); })); },
                 {"vmap", "outlive"});
  }
}

}  // namespace
}  // namespace reel::testing
