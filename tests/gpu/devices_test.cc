// Moving between devices. The default device is a GPU.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <thread>

#include "reel/reel.h"
#include "tests/api/files.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

constexpr Device cpu = Device::cpu(), gpu = Device::cuda();

Tensor counting(const Shape& shape, Device device) {
  return reshape(arange(TensorSpec{shape}.size(), DType::i32, device), shape);
}

TEST_CASE("a tensor of any layout goes to the GPU and back") {
  const auto views = [](const Tensor& x) {
    return std::vector{x,         transpose(x),  x[{Slice({}, {}, -1), Slice(1, {}, 2)}], broadcast_to(x[1], {3, 5}),
                       x[{1, 2}], x[Slice(0, 0)]};
  };
  const std::vector<Tensor> here = views(counting({4, 5}, cpu)), there = views(counting({4, 5}, gpu));
  for (size_t i = 0; i < here.size(); ++i) {
    CHECK(here[i].to(gpu).device() == gpu);
    expect_equal(here[i].to(gpu), here[i]);
    CHECK(there[i].to(cpu).device() == cpu);
    expect_equal(there[i].to(cpu), here[i]);
    CHECK(format_as(there[i]) == format_as(here[i]));
  }
}

TEST_CASE("an upload has read its source when it returns, however many are under way") {
  std::vector<int32_t> values(3'000'001);
  std::vector<Tensor> sent;
  for (int round = 0; round < 8; ++round) {
    for (size_t i = 0; i < values.size(); i += 1000) values[i] = static_cast<int32_t>(i) + round;
    sent.push_back(from_vector(values));
  }
  for (int round = 0; round < 8; ++round) {
    for (size_t i = 0; i < values.size(); i += 1000) values[i] = static_cast<int32_t>(i) + round;
    CHECK((sent[round].to_vector<int32_t>() == values));
  }
}

TEST_CASE("ops run where their inputs are, whatever the default, and never move one by themselves") {
  const Device device = GENERATE(cpu, gpu);
  const DeviceScope elsewhere(device == cpu ? gpu : cpu);
  const Variable w(ones({1, 1, 2, 2}, DType::f64, device)), unused(ones({}, DType::f32, device));
  GradientTape tape;
  const Tensor y = dropout(avg_pool2d(conv2d(w, w, {.padding = 1}), 2, {.count_include_pad = false}), 1e-12);
  const Tensor z = clip(take(layer_norm(y, {1}), zeros_like(y[0][0][0], DType::i64), 0), -1, NAN);
  const auto [dw, none] = tape.gradient(2 * y + where(y > 0, 0, 1), std::pair{w, unused});
  w.assign_add(1);
  for (const Tensor& result : {y, z, dw, none, scaled_dot_product_attention(w, w, w, {.causal = true})}) {
    CHECK(result.device() == device);
  }
  expect_close(y, full({1, 1, 1, 1}, 2.25 / (1 - 1e-12), DType::f64));
  expect_error([&] { y + ones({}, DType::f64); }, {"add", "cpu", "cuda:0", ".to()"});
  expect_error([&] { trace([&](const Tensor& x) { return x + w; })(ones({}, DType::f64)); }, {"add", ".to()"});
  expect_error([&] { w.assign(ones(w.shape(), DType::f64)); }, {"assign", "device"});
}

TEST_CASE("a gradient flows back across a move, eagerly and in a trace") {
  const auto slope = [](const Tensor& x) {
    GradientTape tape;
    tape.watch(x);
    return tape.gradient(square(x.to(gpu)) * tensor(3.0, {}, cpu).to(gpu), x);
  };
  const Tensor x = tensor({1.0, 2.0}, {}, cpu);
  for (const Tensor& result : {slope(x), trace(slope)(x)}) {
    CHECK(result.device() == cpu);
    expect_equal(result, tensor({6.0, 12.0}));
  }
}

TEST_CASE("traced control flow may span devices, as eager code may") {
  const DeviceScope scope(cpu);
  using Pair = std::pair<Tensor, Tensor>;
  const Tensor factor = tensor(2.0);
  const auto slope = [&](const Tensor& x) {
    GradientTape tape;
    tape.watch(x);
    const auto next = [&](const Pair& at) {
      return Pair{at.first + 1,
                  cond(at.first > 0, [&] { return at.second * factor.to(gpu); }, [&] { return -at.second; })};
    };
    return tape.gradient(while_loop([](const Pair& at) { return at.first < 3; }, next, Pair{tensor(0), x}).second, x);
  };
  const Tensor x = ones({2}, DType::f32, gpu);
  for (const Tensor& result : {slope(x), trace(slope)(x)}) expect_equal(result, full({2}, -4.0));
  expect_error([&] { trace([&] { return cond(factor, [&] { return -x; }, [] { return ones({2}); }); })(); },
               {"cuda:0", "cpu"});
}

TEST_CASE("a seed inside a trace reaches a GPU that has not drawn yet") {
  const Tensor x = ones({2}, DType::f32, Device::cuda(gpu_count() - 1));
  const auto draw = [](const Tensor& like) {
    random::seed(7);
    return random::uniform({2}, DType::f32, like.device());
  };
  const auto traced = trace(draw);
  for (int call = 0; call < 3; ++call) {
    const Tensor drawn = traced(x);
    expect_equal(drawn, draw(x.to(cpu)));
  }
}

TEST_CASE("every device draws the same bits from a seed, from a stream of its own") {
  const auto draws = [](Device device) {
    return std::vector{random::uniform({1001}, DType::f32, device), random::uniform({7}, -1, 2, DType::f64, device),
                       random::integers({9}, 0, 1000, DType::i64, device), random::permutation(11, device),
                       random::state(device).value()};
  };
  random::seed(0xfedcba9876543210);
  const std::vector<Tensor> here = draws(cpu), there = draws(gpu);
  for (size_t i = 0; i < here.size(); ++i) expect_equal(there[i], here[i]);
}

struct Training {
  Training() : optimizer(model.parameters(), {.learning_rate = 0.01}) {}

  double step(Device device) { return traced(x.to(device), labels.to(device)).item<double>(); }

  nn::Sequential model{nn::Conv2d(1, 4, 3), nn::BatchNorm2d(4), relu,
                       nn::MaxPool2d(2),    nn::Flatten(),      nn::Linear(16, 3)};
  optim::AdamW optimizer;
  Tensor x = random::normal({8, 1, 6, 6}), labels = random::integers({8}, 0, 3);
  std::function<Tensor(const Tensor&, const Tensor&)> traced =
      trace([this](const Tensor& images, const Tensor& classes) {
        return optimizer.minimize([&] { return nn::cross_entropy(model(images), classes); });
      });
};

TEST_CASE("training goes on as on the CPU when the model moves, with its optimizer's state") {
  const DeviceScope scope(cpu);
  random::seed(2);
  Training staying;
  random::seed(2);
  Training moving;
  for (const Device device : {cpu, gpu, gpu, gpu, gpu, cpu, gpu}) {
    moving.model.to(device);
    for (Training* training : {&staying, &moving})
      training->optimizer.set_learning_rate(training->optimizer.learning_rate() * 0.9);
    expect_close(tensor(moving.step(device)), tensor(staying.step(cpu)), Tolerance{1e-4});
  }
  CHECK(moving.model.named_buffers()[0].second.device() == gpu);
  CHECK(moving.optimizer.step_count() == 7);
}

TEST_CASE("a graph says that its Variable has moved, and a file opens on the default device") {
  const Variable v(ones({2}));
  const auto f = trace([&] { return v * tensor({2.0, 3.0}, {}, v.device()); });
  const GraphFunction graph = f.graph();
  const TemporaryFolder folder;
  graph.save(folder.path() / "graph.reel");
  v.move_to(cpu);
  expect_error([&] { graph({}); }, {"moved or converted to f32[2] on cpu"});
  CHECK(f().device() == cpu);
  CHECK(f.retrace_reason() == "a Variable was moved or converted to f32[2] on cpu");
  for (const Device device : {cpu, gpu}) {
    const DeviceScope scope(device);
    const Tensor loaded = GraphFunction::load(folder.path() / "graph.reel")({})[0];
    CHECK(loaded.device() == device);
    expect_equal(loaded, tensor({2.0, 3.0}));
  }
  const GradientTape tape;
  expect_error([&] { v.move_to(gpu); }, {"move_to", "tape"});
}

TEST_CASE("a trace that makes tensors follows the default device") {
  const auto f = trace([] { return ones({2}) + random::uniform({2}); });
  CHECK(f().device() == gpu);
  const DeviceScope scope(cpu);
  CHECK(f().device() == cpu);
}

TEST_CASE("threads share a GPU") {
  const Variable total(zeros({1000}));
  const auto add = trace([&](const Tensor& x) { total.assign_add(x * 2); });
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 50; ++i) add(full({1000}, i) + 1);
    });
  }
  threads.clear();
  expect_equal(total, full({1000}, 4.0 * 50 * 51));
}

TEST_CASE("a second GPU has tensors of its own") {
  expect_error([] { set_default_device(Device::cuda(gpu_count())); }, {"cannot use cuda:", "this machine has"});
  expect_error([] { ones({}, DType::f32, Device::cuda(-1)); }, {"cannot use cuda:-1"});
  CHECK(default_device() == gpu);
  if (gpu_count() < 2) SKIP("there is one GPU");
  const Tensor x = counting({3, 2}, gpu), other = transpose(x).to(Device::cuda(1)) * 2;
  CHECK(other.device() == Device::cuda(1));
  expect_equal(other.to(gpu) - transpose(x), transpose(x));
  expect_error([&] { other + transpose(x); }, {"cuda:1 and cuda:0"});
}

}  // namespace
}  // namespace reel::testing
