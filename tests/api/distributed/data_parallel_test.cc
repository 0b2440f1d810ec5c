// Each rank also trains a copy of the model by itself, on whole batches. The job has to arrive at the same place.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/core/interceptor.h"
#include "reel/distributed/distributed.h"
#include "reel/reel.h"
#include "tests/api/distributed/training.h"
#include "tests/api/files.h"
#include "tests/support/expect.h"

namespace reel::distributed {
namespace {

using namespace reel::testing;

constexpr DataParallelOptions small_buckets{.bucket_bytes = 100, .exchange_alone = true};

template <class Make>
void expect_same_as_alone(const Make& make_optimizer, bool traced, const DataParallelOptions& options) {
  const nn::Sequential reference = make_model(0), model = make_model(rank());
  auto alone = make_optimizer(reference);
  auto together = data_parallel(make_optimizer(model), options);
  expect_close(train(model, together, shard(), traced), train(reference, alone, {}, false), rounding);
  for (size_t i = 0; i < model.parameters().size(); ++i) {
    expect_close(model.parameters()[i], reference.parameters()[i], rounding);
    expect_shared(model.parameters()[i]);
  }
}

}  // namespace

TEST_CASE("ranks with a part of each batch match one with the whole", "[brief]") {
  const auto adam = [](const nn::Module& model) { return optim::AdamW(model.parameters(), {.learning_rate = 0.01}); };
  expect_same_as_alone(adam, GENERATE(false, true), GENERATE(small_buckets, DataParallelOptions{}));
}

TEST_CASE("they match with clipping, a schedule, accumulation and a frozen layer") {
  const auto make = [](const nn::Module& model) {
    model.parameters()[2].freeze();
    optim::SGD optimizer(model.parameters(), {.learning_rate = 0.5, .momentum = 0.9});
    optimizer.add_gradient_transform(optim::clip_grad_norm(0.05));
    optimizer.set_schedule(optim::cosine_decay(3));
    optimizer.set_accumulation(2);
    return optimizer;
  };
  expect_same_as_alone(make, GENERATE(false, true), small_buckets);
}

TEST_CASE("batch norm over all ranks matches one process", "[brief]") {
  const auto make = [](int seed) {
    random::seed(seed);
    return nn::Sequential(nn::Linear(4, 6), nn::BatchNorm1d(6), nn::Tanh(), nn::Linear(6, 3));
  };
  const nn::Sequential reference = make(0), model = make(rank());
  const std::vector<Variable> parameters =
      GENERATE(false, true) ? shard_parameters(model.parameters(), Sharding::parameters) : model.parameters();
  optim::SGD alone(reference.parameters(), {.learning_rate = 0.2});
  auto together =
      data_parallel(optim::SGD(parameters, {.learning_rate = 0.2}), {.exchange_alone = true, .sync_batch_norm = true});
  expect_close(train(model, together, shard(), GENERATE(false, true)), train(reference, alone, {}, false), rounding);
  expect_same_weights(model, reference);
}

TEST_CASE("batch norm weighs the ranks by their examples, keeps its digits, and leaves instance norm alone") {
  // Rank r has r + 1 images, and their mean is far larger than their spread.
  const int64_t first = rank() * (rank() + 1) / 2, count = world_size() * (world_size() + 1) / 2;
  const Slice own(first, first + rank() + 1);
  const Tensor images = 1e4 + sin(reshape(arange(count * 12.0), {count, 2, 3, 2})), slopes = cos(images * 7);
  const nn::BatchNorm2d reference(2, {.dtype = DType::f64}), norm(2);
  const nn::InstanceNorm2d instance(2);
  const Variable exact(images.astype(DType::f64)), x(images);
  GradientTape tape;
  const Tensor expected = reference(exact), gradient = tape.gradient(sum(expected * slopes), exact);

  auto optimizer = data_parallel(optim::SGD({x}), {.exchange_alone = true, .sync_batch_norm = true});
  Tensor output, by_instance;
  const auto found = optimizer.loss_and_gradients([&] {
    by_instance = instance(images[own]);
    output = norm(x.value()[own]);
    return sum(output * slopes[own]) * world_size();
  });
  expect_close(output, expected[own].astype(DType::f32), rounding);
  expect_close(found.gradients[0], gradient.astype(DType::f32), rounding);
  expect_close(*norm.running_mean, reference.running_mean->value().astype(DType::f32));
  expect_close(*norm.running_var, reference.running_var->value().astype(DType::f32));
  expect_equal(by_instance, instance(images[own]));
}

TEST_CASE("gradients that the caller supplies are averaged, in any mixture of dtypes") {
  const std::vector weights{Variable(zeros({2}, DType::f16)), Variable(zeros({0})), Variable(zeros({}, DType::f64))};
  auto optimizer = data_parallel(optim::SGD(weights, {.learning_rate = 1}), small_buckets);
  const int gradient = 6 * (rank() + 1);
  optimizer.apply_gradients({full({2}, gradient, DType::f16), zeros({0}), tensor(gradient, DType::f64)});
  expect_equal(weights[0], full({2}, -3 * (world_size() + 1), DType::f16));
  expect_equal(weights[2], tensor(-3 * (world_size() + 1), DType::f64));
}

TEST_CASE("a parameter is skipped only if no rank's loss depends on it") {
  const Variable all(tensor(1.0)), first(tensor(1.0)), none(tensor(1.0));
  auto optimizer =
      data_parallel(optim::SGD({all, first, none}, {.learning_rate = 0.5, .weight_decay = 1}), small_buckets);
  const auto loss = [&] { return rank() == 0 ? all + first * (2 * world_size()) : all * 1; };
  const bool by_tape = GENERATE(false, true);
  std::function step = [&] {
    if (!by_tape) return static_cast<void>(optimizer.minimize(loss));
    GradientTape tape;
    optimizer.apply_gradients(tape.gradient(loss(), optimizer.parameters()));
  };
  if (GENERATE(false, true)) step = trace(step);
  step();
  expect_close(stack({all, first, none}), tensor({0.0, -0.5, 1.0}));
}

TEST_CASE("L-BFGS finds the least of the mean of the ranks' losses") {
  const Variable x(zeros({2}, DType::f64));
  auto optimizer = data_parallel(optim::LBFGS({x}), small_buckets);
  optimizer.minimize([&] { return sum(square(x - rank())); });
  expect_close(x, full({2}, (world_size() - 1) / 2.0, DType::f64), Tolerance{.absolute = 1e-6});
}

TEST_CASE("an overflow on one rank makes all skip the step") {
  const Variable x(tensor(1.0));
  auto optimizer = data_parallel(optim::SGD({x}, {.learning_rate = 0.25}), small_buckets);
  optim::LossScaler scaler;
  scaler.minimize(optimizer, [&] { return x * (rank() == 0 ? INFINITY : 1); });
  expect_equal(x, tensor(1.0));
  scaler.minimize(optimizer, [&] { return x * 2; });
  expect_close(x, tensor(0.5));
}

TEST_CASE("the first bucket is sent before the backward pass has ended", "[cpu]") {
  struct Recorder : Interceptor {
    Tensors intercept(const Call& call) override {
      names += std::string(call.op.name) + " ";
      return Interceptor::intercept(call);
    }
    std::string names;
  } recorder;
  const nn::Sequential model = make_model(0);
  auto optimizer = data_parallel(optim::SGD(model.parameters()), small_buckets);
  recorder.attach();
  optimizer.minimize([&] { return nn::cross_entropy(model(inputs()), labels()); });
  recorder.detach();
  CAPTURE(recorder.names);
  CHECK(recorder.names.find("start_sum") < recorder.names.rfind("matmul"));
  CHECK(recorder.names.rfind("matmul") < recorder.names.find("finish_sum"));
}

TEST_CASE("a loss draws numbers of its rank's own, and all ranks stay in step") {
  random::seed(rank());
  const Variable x(zeros({})), drawn(zeros({4}), {.trainable = false});
  auto optimizer = data_parallel(optim::SGD({x}), small_buckets);
  std::function step = [&] {
    return optimizer.minimize([&] {
      drawn.assign(random::uniform({4 + 8 * int64_t{rank()}})[Slice(0, 4)]);
      return x * 1;
    });
  };
  if (GENERATE(false, true)) step = trace(step);
  std::vector<Tensor> draws;
  for (int i = 0; i < 3; ++i) {
    step();
    draws.push_back(all_gather(drawn));
    expect_shared(random::state());
  }
  const Tensor sorted = sort(concat(draws));
  CHECK(all(sorted[Slice(1, {})] > sorted[Slice(0, -1)]).item<bool>());
}

TEST_CASE("the ranks' loaders divide each batch, in the first rank's order") {
  random::seed(rank());
  const data::Loader part({arange(18)}, {.batch_size = 6, .shard = shard()});
  random::seed(0);
  const data::Loader whole({arange(18)}, {.batch_size = 6});
  for (int i = 0; i < 5; ++i) expect_equal(all_gather(part.next()[0]), whole.next()[0]);
}

TEST_CASE("models that differ are refused, and stay as they were", "[cpu]") {
  if (world_size() == 1) SKIP("it takes two ranks");
  const Variable first(tensor(rank() * 1.0)), second(zeros({rank() == 1 ? 3 : 2}));
  expect_error([&] { data_parallel(optim::SGD({first, second})); }, {"parameter 1", "f32[2]", "f32[3]"});
  expect_equal(first, tensor(rank() * 1.0));
}

TEST_CASE("a step in which the ranks train different parameters fails, and the next works", "[cpu]") {
  if (world_size() == 1) SKIP("it takes two ranks");
  const Variable first(zeros({30})), second(zeros({40}));
  auto optimizer = data_parallel(optim::SGD({first, second}, {.learning_rate = 1}), small_buckets);
  std::function step = [&] { return optimizer.minimize([&] { return sum(first) + sum(second); }); };
  if (GENERATE(false, true)) step = trace(step);
  second.freeze(rank() == 1);
  expect_error(step, {"disagree", "f32[40]", "f32[30]"});
  expect_equal(first, zeros({30}));
  second.freeze(false);
  step();
  expect_close(second, -ones({40}));
}

TEST_CASE("only the first rank touches a checkpoint, and all get its values") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "run.safetensors";
  const Variable x(tensor(rank() + 1.0));
  random::seed(rank() + 1);
  distributed::save_checkpoint(path, x);
  CHECK(exists(path) == (rank() == 0));
  x.assign(tensor(0.0));
  random::seed(9);
  distributed::load_checkpoint(path, x);
  expect_equal(x, tensor(1.0));
  expect_equal(random::state(), tensor({1, 0}));
  expect_error([&] { distributed::load_checkpoint(folder.path() / "absent", x); }, {"absent"});
}

}  // namespace reel::distributed
