// What Reel asks of the driver, which only the emulator can count.
#include <dlfcn.h>

#include <catch2/catch_test_macros.hpp>

#include "reel/reel.h"
#include "tests/gpu/emulator/emulator.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

emulator::Counts traffic_of(const std::function<void()>& action) {
  const auto counts = reinterpret_cast<decltype(&reel_emulator_counts)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "reel_emulator_counts"));
  REQUIRE(counts);
  emulator::Counts before, after;
  counts(&before);
  action();
  counts(&after);
  using emulator::Counts;
  for (const auto count : {&Counts::launches, &Counts::graph_launches, &Counts::graph_nodes, &Counts::graph_depth,
                           &Counts::captures, &Counts::waits}) {
    after.*count -= before.*count;
  }
  return after;
}

// The traffic of one call, after the form of its CUDA graph has been chosen.
emulator::Counts settled_traffic_of(const std::function<void()>& call) {
  for (int i = 0; i < 12; ++i) call();
  synchronize();
  return traffic_of(call);
}

struct Training {
  Tensor loss(const Tensor& x) const { return nn::cross_entropy(model(x), labels); }

  nn::Sequential model{nn::Conv2d(1, 4, 3), nn::BatchNorm2d(4), relu, nn::MaxPool2d(2), nn::Flatten(),
                       nn::Dropout(),       nn::Linear(16, 3)};
  optim::AdamW optimizer{model.parameters()};
  Tensor images = random::normal({8, 1, 6, 6}), labels = random::integers({8}, 0, 3);
};

TEST_CASE_METHOD(Training, "an eager step never waits for the GPU") {
  const auto step = [&] { optimizer.minimize([&] { return loss(images); }); };
  step();
  const emulator::Counts traffic = traffic_of(step);
  CHECK(traffic.launches > 10);
  CHECK(traffic.waits == 0);
}

TEST_CASE_METHOD(Training, "a traced step with loss scaling is one CUDA graph, and the copies of what moves") {
  const optim::LossScaler scaler;
  const auto step = trace([&](const Tensor& x) {
    const Autocast autocast(DType::f16);
    return scaler.minimize(optimizer, [&] { return loss(x); });
  });
  std::vector<Tensor> batches(20), losses;
  for (Tensor& batch : batches) batch = random::normal(images.shape());
  const auto run = [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      optimizer.set_learning_rate(1e-3 / static_cast<double>(i + 1));
      losses.push_back(step(batches[i]));
    }
  };
  run(0, 10);
  const emulator::Counts traffic = traffic_of([&] { run(10, 20); });
  CHECK(traffic.graph_launches == 10);
  CHECK(traffic.launches == 4L * 10);  // The rate's upload and assignment; the batch and the loss.
  CHECK(traffic.captures == 0);
  CHECK(traffic.waits == 0);
}

TEST_CASE("an optimizer updates many parameters in one launch, also when a user wrote it") {
  const auto nodes_for = [](size_t count, bool in_plain_ops) {
    std::vector<Variable> parameters;
    std::vector<Tensor> gradients;
    while (parameters.size() < count)
      parameters.emplace_back(gradients.emplace_back(ones({300 * std::ssize(gradients) + 4})) * 2);
    optim::AdamW optimizer(parameters);
    const auto step = trace([&](const std::vector<Tensor>& given) {
      if (!in_plain_ops) return optimizer.apply_gradients(given);
      for (size_t i = 0; i < count; ++i) parameters[i].assign(parameters[i] * 0.99 - 0.1 * sign(given[i]));
    });
    return settled_traffic_of([&] { step(gradients); }).graph_nodes;
  };
  CHECK(nodes_for(16, false) == nodes_for(1, false));
  CHECK(nodes_for(16, true) == 1);
}

TEST_CASE("a CUDA graph's branches run side by side if that is faster") {
  const auto traffic_with = [](int links) {
    const auto step = trace([&](Tensor x, Tensor y) {
      for (int i = 0; i < links; ++i) x = softmax(x, 0), y = log_softmax(y, 0);
      return std::pair{x, y};
    });
    return settled_traffic_of([&, x = ones({5})] { step(x, x); });
  };
  const emulator::Counts longer = traffic_with(6), shorter = traffic_with(1);
  CHECK(longer.graph_nodes == 12);
  CHECK(longer.graph_depth == 6);
  CHECK(shorter.graph_depth == 2);  // The emulator takes longer to start a graph that has branches.
}

// The emulator's first proposal takes two launches, and its second one.
TEST_CASE("a traced product takes the fastest algorithm, unless results must be deterministic") {
  const Tensor x = ones({8, 8});
  const auto product = [](const Tensor& a) { return matmul(a, a); };
  const auto nodes = [&] { return settled_traffic_of([&, step = trace(product)] { step(x); }).graph_nodes; };
  CHECK(nodes() == 1);
  CHECK(traffic_of([&] { product(x); }).waits == 0);
  CHECK(traffic_of([&] { trace(product)(x); }).waits == 0);  // The choice is remembered.
  set_deterministic(true);
  CHECK(nodes() == 2);
  set_deterministic(false);
}

// The emulator has no algorithm for f16 at an odd element.
TEST_CASE("a product runs where its operands lie, unless cuBLASLt has no algorithm for their alignment") {
  const Tensor row = (arange(70) % 3).astype(DType::f16), identity = eye(8, DType::f16);
  const auto launches_at = [&](int64_t start) {
    const Tensor x = reshape(row[Slice(start, start + 64)], {8, 8});
    expect_equal(matmul(x, identity), x);
    return traffic_of([&] { matmul(x, identity); }).launches;
  };
  CHECK(launches_at(2) == launches_at(0));
  CHECK(launches_at(4) == launches_at(0));
  CHECK(launches_at(1) == launches_at(0) + 1);
}

TEST_CASE("linear systems and determinants never wait for the GPU, and only cuBLAS's routines join a CUDA graph") {
  const Tensor a = tensor({{2.0, 1.0}, {1.0, 3.0}});
  const auto slope = grad([](const Tensor& x) { return sum(linalg::solve(linalg::cholesky(x), x)) + linalg::det(x); });
  slope(a);
  CHECK(traffic_of([&] { slope(a); }).waits == 0);
  const emulator::Counts on_cusolver = settled_traffic_of([&, step = trace(slope)] { step(a); });
  CHECK(on_cusolver.graph_launches == 0);
  CHECK(on_cusolver.waits == 0);
  const auto solve = trace([](const Tensor& x) { return linalg::solve(x, x); });
  CHECK(settled_traffic_of([&, batch = stack({a, a})] { solve(batch); }).graph_launches == 1);
}

}  // namespace
}  // namespace reel::testing
