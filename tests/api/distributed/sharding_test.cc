#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "tests/api/distributed/training.h"

namespace reel::distributed {
namespace {

using namespace reel::testing;
using Variables = std::vector<Variable>;

Sharding either_sharding() { return GENERATE(Sharding::optimizer, Sharding::parameters); }

// It reads parameters in many ways: tied, through views, in a loop, in a checkpoint, in a branch, and not at all.
struct Tangle : nn::Module {
  nn::Linear first{4, 5}, looped{5, 5}, saved{5, 5}, unused{2, 2};
  nn::LayerNorm norm{5};
  nn::Embedding table{7, 5};
  Variable gain{tensor(0.5)};

  nn::Parts parts() const override {
    return {{"table", table},   {"first", first}, {"looped", looped}, {"saved", saved},
            {"unused", unused}, {"norm", norm},   {"gain", gain}};
  }
  Tensor operator()(const Tensor& x) const {
    Tensor h = first(x) + table(argmax(x, 1));
    for (int i = 0; i < 3; ++i) h = tanh(looped(h));
    const Tensor row = table.weight.value()[6];
    h = checkpoint([&](const Tensor& z) { return tanh(saved(z)) + row; })(h);
    h = cond(gain > 0, [&] { return norm(h) * gain; }, [&] { return h; });
    return matmul(h, transpose(table.weight.value()[Slice(0, 3)]));
  }
};

Tangle make_tangle(int seed) {
  random::seed(seed);
  return {};
}

template <class Model, class Make>
void expect_same_as_alone(Model (*make)(int), const Make& make_optimizer, Sharding sharding, bool traced) {
  const Model reference = make(0), model = make(rank());
  auto alone = make_optimizer(reference.parameters());
  auto together = data_parallel(make_optimizer(shard_parameters(model.parameters(), sharding)));
  random::seed(1);
  const Tensor expected = train(reference, alone, {}, false);
  expect_close(train(model, together, shard(), traced), expected, rounding);
  expect_same_weights(model, reference);
}

optim::AdamW adamw(const Variables& parameters) { return optim::AdamW(parameters, {.learning_rate = 0.01}); }

}  // namespace

TEST_CASE("sharded ranks take the steps of one process", "[brief]") {
  expect_same_as_alone(make_model, adamw, either_sharding(), GENERATE(false, true));
}

TEST_CASE("sharded ranks do so however the model reads its parameters") {
  expect_same_as_alone(make_tangle, adamw, either_sharding(), GENERATE(false, true));
}

TEST_CASE("sharded ranks do so with groups, clipping, a schedule and accumulation") {
  const auto make = [](const Variables& all) {
    optim::SGD optimizer({{Variables(all.begin(), all.begin() + 3), {.learning_rate = 0.5, .momentum = 0.9}},
                          {Variables(all.begin() + 3, all.end()), {.learning_rate = 0.2, .weight_decay = 0.1}}});
    optimizer.add_gradient_transform(optim::clip_grad_norm(0.05));
    optimizer.set_schedule(optim::cosine_decay(3));
    optimizer.set_accumulation(2);
    return optimizer;
  };
  expect_same_as_alone(make_tangle, make, either_sharding(), GENERATE(false, true));
}

TEST_CASE("a rank's shard is its run of the first rank's elements") {
  const Variable matrix(reshape(arange(7.0), {1, 7}) + rank()), scalar(tensor(2.0)), nothing(zeros({0, 3}));
  const Variables shards = shard_parameters({matrix, scalar, nothing}, either_sharding());
  if (world_size() == 1) {
    CHECK(shards[0].id() == matrix.id());
    return;
  }
  const int64_t longest = world_size() == 2 ? 4 : 3;
  if (world_size() <= 3) expect_equal(shards[0], arange(7.0)[Slice(rank() * longest, (rank() + 1) * longest)]);
  CHECK(shards[1].size() == (rank() == 0 ? 1 : 0));
  CHECK(shards[2].size() == 0);
  expect_equal(with_gathered_parameters([&] { return nothing; }), zeros({0, 3}));
}

TEST_CASE("a large parameter travels in several rounds, and its bf16 gradient is summed in f32", "[cpu]") {
  constexpr int64_t size = (5 << 20) / 2 + 1;
  const Tensor pattern = (arange(size) % 61).astype(DType::bf16);
  const Variable weight(pattern);
  auto optimizer = data_parallel(optim::SGD(shard_parameters({weight}, either_sharding()), {.learning_rate = 1}));
  optimizer.minimize([&] { return sum(weight * pattern) * (rank() == world_size() - 1 ? 2 * world_size() : 0); });
  const Tensor moved = with_gathered_parameters([&] { return weight; });
  CHECK(max(abs(moved + pattern) - pattern / 32).item<double>() <= 0);
}

TEST_CASE("freezing a sharded model's layer takes effect in a traced step") {
  const nn::Sequential model = make_model(0);
  auto optimizer = data_parallel(adamw(shard_parameters(model.parameters(), either_sharding())));
  auto step = trace([&] { return optimizer.minimize([&] { return nn::cross_entropy(model(inputs()), labels()); }); });
  step();
  model.parameters()[0].freeze();
  const StateDict before = weights_of(model);
  step();
  const StateDict after = weights_of(model);
  expect_equal(after.at("0.weight"), before.at("0.weight"));
  CHECK(all(after.at("0.bias") != before.at("0.bias")).item<bool>());
}

TEST_CASE("an overflow in one rank's shard makes all ranks skip the step") {
  const Variable x(ones({6}));
  auto optimizer = data_parallel(optim::SGD(shard_parameters({x}, either_sharding()), {.learning_rate = 0.25}));
  const optim::LossScaler scaler;
  std::function step = [&](const Tensor& slopes) {
    return scaler.minimize(optimizer, [&] { return sum(x * slopes); });
  };
  if (GENERATE(false, true)) step = trace(step);
  step(where(arange(6) == 5, INFINITY, ones({6})));
  expect_equal(with_gathered_parameters([&] { return x; }), ones({6}));
  step(full({6}, 2.0));
  expect_close(with_gathered_parameters([&] { return x; }), full({6}, 0.5));
}

TEST_CASE("a sharded model trains under autocast") {
  const nn::Sequential reference = make_model(0), model = make_model(0);
  optim::SGD alone(reference.parameters(), {.learning_rate = 0.1});
  auto together =
      data_parallel(optim::SGD(shard_parameters(model.parameters(), Sharding::parameters), {.learning_rate = 0.1}));
  const auto loss_of = [](const nn::Sequential& layers) {
    const Autocast narrow;
    return nn::cross_entropy(layers(inputs()), labels());
  };
  expect_close(together.minimize([&] { return loss_of(model); }), alone.minimize([&] { return loss_of(reference); }));
  expect_same_weights(model, reference, {.absolute = 1e-3});
}

TEST_CASE("SGLD's shards get the noise that the whole parameter would") {
  const Variable x(zeros({7}));
  auto optimizer = data_parallel(optim::SGLD(shard_parameters({x}, either_sharding()), {.learning_rate = 0.25}));
  const Variable same(zeros({7}));
  auto unsharded = data_parallel(optim::SGLD({same}, {.learning_rate = 0.25}));
  random::seed(3);
  optimizer.minimize([&] { return sum(x); });
  random::seed(3);
  unsharded.minimize([&] { return sum(same); });
  expect_close(with_gathered_parameters([&] { return x; }), same);
}

TEST_CASE("with whole parameters, the ranks' losses may use different ones") {
  const Variable all(ones({4})), first(ones({4})), none(ones({4}));
  auto optimizer = data_parallel(
      optim::SGD(shard_parameters({all, first, none}, Sharding::optimizer), {.learning_rate = 0.5, .weight_decay = 1}));
  std::function step = [&] {
    return optimizer.minimize([&] { return sum(rank() == 0 ? all + first * (2 * world_size()) : all * 1); });
  };
  if (GENERATE(false, true)) step = trace(step);
  step();
  expect_close(stack({all, first, none}), broadcast_to(tensor({{0.0}, {-0.5}, {1.0}}), {3, 4}));
}

TEST_CASE("ranks that gather different parameters of one shape get an error, and can go on", "[cpu]") {
  if (world_size() == 1) SKIP("it takes two ranks");
  const Variable first(ones({4})), second(ones({4}));
  auto optimizer =
      data_parallel(optim::SGD(shard_parameters({first, second}, Sharding::parameters), {.learning_rate = 1}));
  expect_error([&] { optimizer.minimize([&] { return sum(rank() == 0 ? first : second); }); }, {"disagree", "gather"});
  optimizer.minimize([&] { return sum(second); });
  expect_close(with_gathered_parameters([&] { return stack({first, second}); }), stack({ones({4}), zeros({4})}));
}

TEST_CASE("a sharded model evaluates, loads weights, and becomes whole again") {
  const nn::Sequential model = make_model(0), other = make_model(1);
  const Variables shards = shard_parameters(model.parameters(), either_sharding());
  auto optimizer = data_parallel(optim::SGD(shards, {.learning_rate = 0}));
  auto step = trace([&] { return optimizer.minimize([&] { return nn::cross_entropy(model(inputs()), labels()); }); });
  const auto evaluate = trace([&](const Tensor& x) { return with_gathered_parameters([&] { return model(x); }); });
  step();
  model.load_state_dict(other.state_dict());
  step();
  expect_close(evaluate(inputs()), other(inputs()));

  CHECK(shard_parameters(model.parameters(), Sharding::optimizer)[0].id() == shards[0].id());
  expect_close(step(), nn::cross_entropy(other(inputs()), labels()));
  expect_close(model(inputs()), other(inputs()));
}

TEST_CASE("a model without values is sharded first and loaded afterwards") {
  const nn::Linear trained(4, 3), model = [] {
    const nn::SkipInitialization skip;
    return nn::Linear(4, 3);
  }();
  broadcast_state(trained);
  shard_parameters(model.parameters(), either_sharding());
  model.load_state_dict(trained.state_dict());
  expect_same_weights(model, trained, {});
}

TEST_CASE("the average of the shards is the average of the weights") {
  const Variable x(arange(5.0));
  const Variables shards = shard_parameters({x}, Sharding::parameters);
  auto optimizer = data_parallel(optim::SGD(shards, {.learning_rate = 1}));
  const optim::WeightAverage average(shards, {.decay = std::nullopt});
  optimizer.add_step_hook([&] { average.update(); });
  for (int i = 0; i < 3; ++i) optimizer.minimize([&] { return sum(x); });
  average.copy_to_weights();
  expect_close(with_gathered_parameters([&] { return x; }), arange(5.0) - 2);
}

TEST_CASE("what cannot work with shards is refused, and changes nothing") {
  if (world_size() == 1) SKIP("it takes two ranks");
  const Variable x(ones({4})), whole(ones({4}));
  const Variables shards = shard_parameters({x}, Sharding::parameters);
  const auto loss = [&] { return sum(x); };
  expect_error([&] { x.value(); }, {"sharded", "with_gathered_parameters"});
  expect_error([&] { x.assign(zeros({4})); }, {"sharded", "load_state_dict"});
  expect_error([&] { x.convert_to(DType::f64); }, {"sharded"});
  expect_error([&] { adamw({x}); }, {"pass the shards"});
  expect_error([&] { adamw({shards[0], whole}); }, {"or none"});
  expect_error([&] { adamw(shards).minimize(loss); }, {"data_parallel"});
  expect_error([&] { data_parallel(adamw(shards)).loss_and_gradients(loss); }, {"whole gradients"});
  expect_error([&] { data_parallel(adamw(shards)).apply_gradients({zeros({4})}); }, {"whole gradients"});
  expect_error([&] { optim::LBFGS{shards}; }, {"LBFGS", "shards"});
  expect_error([&] { shard_parameters(shards, Sharding::optimizer); }, {"is a shard"});
  expect_error([&] { grad([&](const Tensor& y) { return y * with_gathered_parameters(loss); })(tensor(1.0)); },
               {"tape"});
  expect_error([&] { optim::WeightAverage(shard_parameters({whole}, Sharding::optimizer)); }, {"model.parameters()"});
  expect_equal(with_gathered_parameters([&] { return x; }), ones({4}));

  const Variable uneven(ones({rank() == 1 ? 3 : 2}));
  expect_error([&] { shard_parameters({whole, uneven}, Sharding::parameters); }, {"disagree", "f32[2]", "f32[3]"});
  expect_equal(whole, ones({4}));
}

TEST_CASE("at its peak, a rank holds its share of the weights, the gradients and the state", "[cpu]") {
  if (world_size() == 1) SKIP("it takes two ranks");
  constexpr int64_t layers = 24, width = 512;
  const Sharding sharding = either_sharding();
  shard_parameters({}, sharding);  // Frees the shards of earlier cases.
  memory::release_cache();
  const size_t before = memory::stats().bytes_in_use;
  memory::reset_peak();
  Variables weights;
  while (weights.size() < layers) weights.emplace_back(eye(width));
  auto optimizer = data_parallel(adamw(shard_parameters(weights, sharding)));
  optimizer.add_gradient_transform(optim::clip_grad_norm(1.0));
  std::function step = [&](const Tensor& x) {
    return optimizer.minimize([&] {
      Tensor h = x;
      for (const Variable& weight : weights) h = tanh(linear(h, weight));
      return sum(h);
    });
  };
  if (GENERATE(false, true)) step = trace(step);
  for (int i = 0; i < 2; ++i) step(ones({2, width}));

  // The allowance is for the gathered layers, the buffers of the exchange, and the allocator's rounding.
  const double all = 4.0 * layers * width * width * sizeof(float), allowance = 0.2;
  const double held = 1.0 / world_size() + (sharding == Sharding::optimizer ? 0.25 : 0);
  CHECK(static_cast<double>(memory::stats().peak_bytes_in_use - before) / all < held + allowance);
}

}  // namespace reel::distributed
