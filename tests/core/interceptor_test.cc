#include "reel/core/interceptor.h"

#include <catch2/catch_test_macros.hpp>
#include <optional>
#include <string>
#include <thread>

#include "reel/reel.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

// Writes what it sees into a log that several can share.
class Witness : public Interceptor {
 public:
  Witness(const char* name, std::string& log) : name_(name), log_(log) { attach(); }

  Tensors intercept(const Call& call) override {
    note(call.op.name);
    return Interceptor::intercept(call);
  }
  Tensor read(const Variable& variable) override {
    note("read");
    return Interceptor::read(variable);
  }
  void write(const Variable& variable, const Tensor& value) override {
    note("write");
    Interceptor::write(variable, value);
  }

 private:
  void note(std::string_view event) { log_.append(name_).append(":").append(event).append(" "); }

  const char* name_;
  std::string& log_;
};

// Doubles the result of each op, and refuses `log`.
struct Meddler : Interceptor {
  Meddler() { attach(); }
  Tensors intercept(const Call& call) override {
    if (call.op.name == "log") throw Error("refused");
    const Tensor result = Interceptor::intercept(call)[0];
    return {result + result};
  }
};

// Marks each result with the number of ops before it.
struct Numberer : Interceptor {
  Tensors intercept(const Call& call) override {
    Tensors results = Interceptor::intercept(call);
    set_mark(results[0], count++);
    return results;
  }
  using Interceptor::find_mark;
  int64_t count = 0;
};

}  // namespace

TEST_CASE("interceptors see an op from the innermost to the outermost, while they live") {
  const Tensor x = tensor(0.0);
  std::string log;
  {
    Witness outer("outer", log);
    Witness inner("inner", log);
    CHECK(exp(x).item<float>() == 1);
  }
  exp(x);
  CHECK(log == "inner:exp outer:exp ");
  CHECK_FALSE(Interceptor::any_active());
}

TEST_CASE("an interceptor's own ops reach only the ones outside it") {
  const Tensor x = tensor(0.0);
  std::string log;
  Witness outer("outer", log);
  Meddler meddler;
  Witness inner("inner", log);
  CHECK(exp(x).item<float>() == 2);
  CHECK(log == "inner:exp outer:exp outer:add ");
}

TEST_CASE("interceptors leave in any order, and come back as the innermost") {
  const Tensor x = tensor(0.0);
  std::string log;
  const auto seen_by = [&] {
    exp(x);
    return std::exchange(log, {});
  };
  std::optional<Witness> a(std::in_place, "a", log);
  Witness b("b", log);
  Witness c("c", log);
  b.detach();
  b.detach();
  CHECK(seen_by() == "c:exp a:exp ");
  b.attach();
  c.attach();
  CHECK(seen_by() == "b:exp c:exp a:exp ");
  a.reset();
  CHECK(seen_by() == "b:exp c:exp ");
}

TEST_CASE("an exception from an interceptor or an op leaves the chain as it was") {
  const Tensor x = zeros({2});
  const Tensor other = zeros({3});
  std::string events;
  Witness outer("outer", events);
  Meddler meddler;
  Witness inner("inner", events);
  expect_error([&] { log(x); }, {"refused"});
  expect_error([&] { x + other; }, {"add"});
  events.clear();
  exp(x);
  CHECK(events == "inner:exp outer:exp outer:add ");
}

TEST_CASE("interceptors see the reads and writes of Variables") {
  const Tensor one = tensor(1.0);
  const Variable v(one);
  std::string log;
  Witness witness("w", log);
  v.assign(v);
  CHECK(std::exchange(log, {}) == "w:read w:write ");
  v.assign_add(one);
  CHECK(log == "w:read w:add w:write ");
  CHECK(v.value().item<float>() == 2);
}

TEST_CASE("an interceptor sees nothing of other threads") {
  std::string log;
  Witness witness("w", log);
  std::thread([] { exp(Variable(tensor(0.0))); }).join();
  CHECK(log.empty());
}

TEST_CASE("a mode's scope may end on another thread") {
  const Mode mode("gain", 1);
  const Mode::Scope outer(mode, 2);
  auto inner = std::make_unique<Mode::Scope>(mode, 3);
  const int open = Mode::Scope::open_count();
  CHECK(mode.get() == 3);
  std::thread([&] { inner.reset(); }).join();
  CHECK(mode.get() == 2);
  CHECK(Mode::Scope::open_count() == open - 1);
}

TEST_CASE("a mark belongs to one tensor and one interceptor") {
  const Tensor x = zeros({2});
  Numberer numberer;
  numberer.attach();
  const Tensor first = exp(x);
  const Tensor view = stop_gradient(first);
  CHECK(numberer.find_mark(first).value_or(-1) == 0);
  CHECK(numberer.find_mark(view).value_or(-1) == 1);
  CHECK_FALSE(numberer.find_mark(x).has_value());
  CHECK_FALSE(Numberer().find_mark(first).has_value());
}
