// From a graph to its steps: their layouts, their memory, and what each has to wait for.
#include "reel/graph/schedule.h"

#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>

#include "reel/graph/passes/arena.h"
#include "tests/graph/one_graph.h"

namespace reel::graph {
namespace {

using namespace testing;

TEST_CASE("choose_layouts gives views no step, and copies only where it must") {
  const auto steps = [](const Program& f) {
    return choose_layouts(graph_after({}, f, {noise({4, 6})}), {}).steps.size();
  };
  CHECK(steps([](const List& x) { return List{sum(transpose(reshape(x[0], {3, 8}))[Slice(1, 7, 2)])}; }) == 1);
  CHECK(steps([](const List& x) { return List{transpose(sin(cos(transpose(x[0]))))}; }) == 2);
  CHECK(steps([](const List& x) { return List{sin(reshape(transpose(x[0]), {-1}))}; }) == 2);
  CHECK(steps([](const List& x) { return List{transpose(sin(x[0]))}; }) == 2);
  CHECK(steps([](const List& x) { return List(2, sin(x[0])); }) == 2);
}

TEST_CASE("choose_layouts keeps a convolution's result channels-last through the ops after it") {
  const Program f = [](const List& x) { return List{conv2d(max_pool2d(relu(conv2d(x[0], x[1])), 2), x[1])}; };
  const Graph graph = graph_after({}, f, {random::normal({2, 8, 10, 10}), random::normal({8, 8, 3, 3}) / 8});
  CHECK(choose_layouts(graph, {}).steps.size() == graph.nodes.size() + 1);  // The result is made row-major.
}

Schedule planned(const Program& program, const List& arguments, const Overlay& overlay = {}) {
  Schedule schedule = choose_layouts(graph_after({}, program, arguments), overlay);
  plan_memory(schedule, overlay);
  return schedule;
}

TEST_CASE("plan_memory runs an elementwise chain in one buffer, and a chain of products in two") {
  const Tensor x = noise({32, 32}) / 32;
  const auto arena_for = [&](const std::function<Tensor(const Tensor&, const Tensor&)>& link) {
    const Program chain = [&](const List& given) {
      Tensor y = given[0];
      for (int i = 0; i < 20; ++i) y = link(y, given[0]);
      return List{y};
    };
    const Schedule schedule = planned(chain, {x});
    return (schedule.arena_bytes - schedule.steps[1].kernel.scratch_bytes) / x.spec().bytes();
  };
  CHECK(arena_for([](const Tensor& y, const Tensor& first) { return y + first; }) == 1);
  CHECK(arena_for(matmul) == 2);
}

TEST_CASE("plan_memory writes over an input in place, unless it is still needed or a later step can fail") {
  const List x{noise({8, 8}), tensor({1})};
  const auto copies = [&](const Program& f) {
    const Overlay first{.count = 1};
    return planned(f, x, first).steps.size() - choose_layouts(graph_after({}, f, x), first).steps.size();
  };
  CHECK(copies([](const List& y) { return List{y[0] + 1}; }) == 0);
  CHECK(copies([](const List& y) { return List{y[0] + transpose(y[0])}; }) == 1);
  CHECK(copies([](const List& y) { return List{matmul(y[0], y[0])}; }) == 1);
  CHECK(copies([](const List& y) { return List{y[0] + 1, sum(y[0])}; }) == 1);
  CHECK(copies([](const List& y) { return List{y[0] + 1, take(numbers({1, 2}), y[1], 0)}; }) == 1);
}

// A schedule with no kernels, of buffers that are 100 bytes long.
struct Sketch {
  size_t buffer(Buffer::Kind kind, size_t position) {
    schedule.buffers.push_back({kind, position, 100});
    return schedule.buffers.size() - 1;
  }
  size_t at(size_t offset) { return buffer(Buffer::Kind::temporary, offset); }
  Step& step(size_t input, size_t output) { return schedule.steps.emplace_back(Step{{}, {{input}}, {{output}}}); }

  Schedule schedule{.arena_bytes = 1000};
};

TEST_CASE_METHOD(Sketch, "a step waits for the writer of what it reads, and for the users of what it overwrites") {
  const size_t x = buffer(Buffer::Kind::input, 0), first = at(0), second = at(100);
  step(x, first);
  step(x, second);
  step(first, at(200));
  step(first, at(300));
  step(x, at(50));  // Over a half of each.
  step(x, at(400)).kernel.scratch_bytes = 1;
  step(x, at(500)).kernel.scratch_bytes = 1;
  CHECK(find_prerequisites(schedule, {}) == Prerequisites{{}, {}, {0}, {0}, {1, 2, 3}, {2, 3}, {5}});
}

TEST_CASE_METHOD(Sketch, "a step that updates an input waits for its readers, and all wait for one that runs alone") {
  const size_t x = buffer(Buffer::Kind::input, 0), y = buffer(Buffer::Kind::input, 1);
  step(x, at(0));
  step(y, buffer(Buffer::Kind::output, 0));
  step(y, at(100)).kernel.runs_alone = true;
  step(y, at(200));
  CHECK(find_prerequisites(schedule, {}) == Prerequisites{{}, {}, {0, 1}, {2}});
  CHECK(find_prerequisites(schedule, {.count = 1}) == Prerequisites{{}, {0}, {0, 1}, {2}});
}

TEST_CASE_METHOD(Sketch, "the readers of a buffer are awaited once, however many steps take its place") {
  const size_t x = buffer(Buffer::Kind::input, 0), large = at(0);
  schedule.arena_bytes = 200'000;
  schedule.buffers[large].bytes = 100'000;
  for (size_t i = 0; i < 1000; ++i) step(large, at(100'000 + 100 * i));
  for (size_t i = 0; i < 1000; ++i) step(x, at(100 * i));
  const Prerequisites found = find_prerequisites(schedule, {});
  CHECK(found[1000].size() == 1000);
  CHECK(std::count(found.begin() + 1001, found.end(), std::vector<size_t>{1000}) == 999);
}

TEST_CASE("ranges that rest for steps side by side add at most 16 MiB to the arena") {
  for (const size_t bytes : {1 << 10, 4 << 20, 5 << 20}) {
    Arena plain(0), resting(16 << 20);
    for (int i = 0; i < 100; ++i) {
      for (Arena* arena : {&plain, &resting}) arena->give_back(arena->take(bytes), bytes);
    }
    CHECK(plain.size() == bytes);
    CHECK(resting.size() <= bytes + (16 << 20));
    CHECK((resting.size() > bytes) == (bytes <= 4 << 20));
  }
}

TEST_CASE_METHOD(Sketch, "steps side by side add a quarter to the arena, but at least 1 MiB and at most 16") {
  constexpr size_t piece = 256 << 10;
  // A thousand pieces come and go, beside a buffer that stays.
  const auto added_pieces = [&](size_t needed) {
    schedule = {};
    const size_t x = buffer(Buffer::Kind::input, 0), held = at(0);
    schedule.buffers[held].bytes = (needed - 1) * piece;
    step(x, held);
    for (int i = 0; i < 1000; ++i) schedule.buffers[step(held, at(0)).outputs[0].buffer].bytes = piece;
    plan_memory(schedule, {});
    CHECK(schedule.arena_bytes == needed * piece);
    schedule.side_by_side = true;
    plan_memory(schedule, {});
    return schedule.arena_bytes / piece - needed;
  };
  CHECK(added_pieces(2) == 4);
  CHECK(added_pieces(40) == 10);
  CHECK(added_pieces(1000) == 64);
}

TEST_CASE("joined steps of many sizes each update their own Variable") {
  State state;
  for (int64_t i = 0; i < 100; ++i) state.emplace_back(noise({1 + i * i}));
  const Program update = [&](const List& x) {
    for (const Variable& variable : state) variable.assign(variable * x[0] + 1);
    state[7].assign(state[7] * state[0] + 1);
    return List{sum(state[99])};
  };
  expect_traced_as_eager(update, {number(0.5)}, state);
}

}  // namespace
}  // namespace reel::graph
