#include "benchmarks/workloads.h"

#include <fmt/format.h>
#include <reel/reel.h>

#include <algorithm>
#include <initializer_list>
#include <stdexcept>

#include "benchmarks/arrays.h"
#include "benchmarks/language_model.h"
#include "benchmarks/loops.h"
#include "benchmarks/plain_adamw.h"
#include "benchmarks/steps.h"
#include "examples/models/cnn.h"
#include "examples/models/gpt.h"
#include "examples/models/mlp.h"
#include "examples/models/resnet.h"
#include "examples/models/word_model.h"

namespace reel::bench {
namespace {

Job add16(const Settings& settings) {
  const auto step = [](const Tensor& a, const Tensor& b) { return a + b; };
  const Tensor a = random::normal({16}), b = random::normal({16});
  return {.state = [=] { return State{{"a", a}, {"b", b}}; }, .run = steps_of(settings, step, a, b)};
}

Job chain(const Settings& settings) {
  const auto step = [](Tensor x, const Tensor& w, const Tensor& b) {
    GradientTape tape;
    tape.watch(w);
    for (int link = 0; link < 100; ++link) x = tanh(x * w + b);
    const Tensor loss = sum(x);
    return std::pair{loss, tape.gradient(loss, w)};
  };
  // With w near 1 and b near 0, the gradient crosses all the links without becoming subnormal, which is slow.
  const Tensor x = random::normal({16}), w = random::uniform({16}, 0.9, 1.1), b = random::uniform({16}, -0.05, 0.05);
  return {.state = [=] { return State{{"x", x}, {"w", w}, {"b", b}}; }, .run = steps_of(settings, step, x, w, b)};
}

// The non-centred eight-schools model. Each row of q is a chain's mu, log tau and eight etas.
struct EightSchools {
  Tensor y = tensor({28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0});
  Tensor sigma = tensor({15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0});

  // Summed over the chains, and up to a constant. The term log_tau is the Jacobian of exp.
  Tensor log_density(const Tensor& q) const {
    const Tensor mu = q[{Slice(), Slice(0, 1)}], log_tau = q[{Slice(), Slice(1, 2)}], eta = q[{Slice(), Slice(2, {})}];
    const Tensor tau = exp(log_tau);
    const Tensor residual = (y - (mu + tau * eta)) / sigma;
    return sum(log_tau - log1p(square(tau / 5)) - 0.5 * square(mu / 5)) - 0.5 * sum(square(eta) + square(residual));
  }
};

// Every step starts from the same q and p, since nothing here rejects a trajectory that diverges.
Job hmc(const Settings& settings) {
  const auto step = [model = EightSchools()](Tensor q, Tensor p) {
    for (int leap = 0; leap < 10; ++leap) {
      GradientTape tape;
      tape.watch(q);
      const Tensor gradient = tape.gradient(model.log_density(q), q);
      p += 0.1 * gradient;
      q += 0.1 * p;
    }
    return std::pair{q, p};
  };
  const Tensor q = random::normal({settings.batch.value_or(64), 10}), p = random::normal(q.shape());
  return {.state = [=] { return State{{"q", q}, {"p", p}}; }, .run = steps_of(settings, step, q, p)};
}

std::function<State()> classifier_state(const nn::Module& model, const Tensor& inputs, const Tensor& labels) {
  return [parameters = model.named_parameters(), inputs, labels] {
    State tensors{{"inputs", inputs}, {"labels", labels}};
    for (const auto& [name, parameter] : parameters) tensors[name] = parameter;
    return tensors;
  };
}

// A step is forward, backward and the AdamW update, on one batch of random inputs and labels.
template <class AdamW = optim::AdamW>
Job train(const Settings& settings, const nn::Module& model, const std::function<Tensor(const Tensor&)>& logits_of,
          const Tensor& inputs, const Tensor& labels, std::optional<DType> precision = {}) {
  AdamW optimizer(model.parameters());
  optimizer.set_learning_rate(1e-4);
  const auto step = [=](const Tensor& x, const Tensor& targets) mutable {
    return optimizer.minimize([&] {
      const Autocast scope(precision);
      return nn::cross_entropy(flatten(logits_of(x), 0, -2), targets);
    });
  };
  return {.state = classifier_state(model, inputs, labels), .run = steps_of(settings, step, inputs, labels)};
}

// On a CPU without bf16 instructions, bf16 only costs time.
std::optional<DType> mixed_precision() {
  return default_device() == Device::cpu() ? std::nullopt : std::optional(DType::bf16);
}

Job mlp(const Settings& settings) {
  const examples::Mlp model(settings.width.value_or(512));
  const Tensor inputs = random::normal({settings.batch.value_or(128), 784});
  return train(settings, model, model, inputs, random::integers({inputs.shape()[0]}, 0, 10));
}

Job mlp_custom(const Settings& settings) {
  const examples::Mlp layers(settings.width.value_or(512));
  const auto logits_of = [=](const Tensor& x) { return layers.head(silu(layers.hidden2(silu(layers.hidden1(x))))); };
  const Tensor inputs = random::normal({settings.batch.value_or(128), 784});
  return train<PlainAdamW>(settings, layers, logits_of, inputs, random::integers({inputs.shape()[0]}, 0, 10));
}

Job cnn(const Settings& settings) {
  const examples::Cnn model;
  const Tensor images = random::normal({settings.batch.value_or(64), 1, 28, 28});
  return train(settings, model, model, images, random::integers({images.shape()[0]}, 0, 10));
}

Job lstm(const Settings& settings) {
  const examples::WordModel model({.vocabulary = 10000, .width = settings.width.value_or(200), .layers = 2});
  const auto logits_of = [=](const Tensor& tokens) { return model(tokens).output; };
  const Tensor tokens = random::integers({20, settings.batch.value_or(20)}, 0, 10000);
  return train(settings, model, logits_of, tokens, random::integers({tokens.size()}, 0, 10000));
}

Job train_gpt(const Settings& settings, const examples::GptConfig& config, int64_t batch,
              std::optional<DType> precision = {}) {
  const examples::Gpt model(config);
  const Tensor tokens = random::integers({settings.batch.value_or(batch), config.context}, 0, config.vocabulary);
  return train(settings, model, model, tokens, random::integers({tokens.size()}, 0, config.vocabulary), precision);
}

Job train_small_gpt(const Settings& settings, std::optional<DType> precision) {
  const int64_t width = settings.width.value_or(128);
  if (width % 4 != 0) throw std::invalid_argument("--width: gpt-small has 4 heads, so give a multiple of 4");
  return train_gpt(settings, {.vocabulary = 256, .context = 128, .width = width, .heads = 4, .layers = 4}, 8,
                   precision);
}

Job gpt_small(const Settings& settings) { return train_small_gpt(settings, std::nullopt); }
Job gpt_autocast(const Settings& settings) { return train_small_gpt(settings, DType::bf16); }

Job gpt2(const Settings& settings) { return train_gpt(settings, {.vocabulary = 50304}, 16, mixed_precision()); }

Job resnet50(const Settings& settings) {
  const examples::ResNet model = examples::resnet50();
  const Tensor images = moveaxis(random::normal({settings.batch.value_or(256), 224, 224, 3}), -1, 1);
  return train(settings, model, model, images, random::integers({images.shape()[0]}, 0, 1000), mixed_precision());
}

Job per_example(const Settings& settings) {
  const examples::Mlp model(settings.width.value_or(512));
  const auto loss = [=](const std::vector<Variable>&, const Tensor& input, const Tensor& label) {
    return nn::cross_entropy(model(input), label);
  };
  const auto step = vmap(value_and_grad(loss), {.in_axes = {std::nullopt, 0, 0}});
  const Tensor inputs = random::normal({settings.batch.value_or(64), 784});
  const Tensor labels = random::integers({inputs.shape()[0]}, 0, 10);
  return {.state = classifier_state(model, inputs, labels),
          .run = steps_of(settings, step, model.parameters(), inputs, labels)};
}

constexpr Workload table[] = {
    {"add16", "a + b on 16 f32 values, with no tape", add16},
    {"chain", "100 times x = tanh(x * w + b) on 16 f32 values, then the gradient of sum(x) for w", chain},
    {"hmc", "10 leapfrog steps of Hamiltonian Monte Carlo on the eight-schools model, for 64 chains", hmc},
    {"mlp", "an AdamW step of a 784-512-512-10 perceptron, on a batch of 128", mlp},
    {"mlp-custom", "the step of mlp with SiLU for ReLU, and with AdamW written in plain ops", mlp_custom},
    {"cnn", "an AdamW step of a two-stage convolutional network, on 64 images of 28x28", cnn},
    {"lstm", "an AdamW step of a two-layer LSTM over 10,000 words, on 20 sequences of 20", lstm},
    {"gpt-small", "an AdamW step of a GPT with 4 layers of width 128, on 8 sequences of 128", gpt_small},
    {"per-example", "the loss and the gradients of each of 64 examples for the perceptron of mlp, by vmap",
     per_example},
    {"gpt2", "for a GPU: an AdamW step of GPT-2 in mixed precision, on 16 sequences of 1024", gpt2, true},
    {"resnet50", "for a GPU: an AdamW step of ResNet-50 in mixed precision, on 256 images of 224x224", resnet50, true},
};

constexpr Workload autocast_table[] = {{"gpt-autocast", "the step of gpt-small under Autocast to bf16", gpt_autocast}};

std::vector<Workload> members(std::initializer_list<std::string_view> groups, bool on_gpu) {
  std::vector<Workload> found;
  for (const Workload& workload : workloads()) {
    if (std::ranges::count(groups, workload.group) > 0 && (on_gpu || !workload.is_for_gpus)) found.push_back(workload);
  }
  return found;
}

}  // namespace

std::span<const Workload> workloads() {
  static const std::vector<Workload> all = [] {
    std::vector<Workload> rows;
    const auto add = [&](std::string_view group, std::span<const Workload> part) {
      for (const Workload& workload : part) rows.emplace_back(workload).group = group;
    };
    add("networks", table);
    add("loops", loop_workloads());
    add("dtypes", array_workloads());
    add("dtypes", autocast_table);
    add("dtypes", language_model_workloads());
    return rows;
  }();
  return all;
}

std::vector<Workload> default_workloads(bool on_gpu) { return members({"networks", "loops"}, on_gpu); }

std::vector<Workload> select_workloads(std::string_view name, bool on_gpu) {
  const std::vector<Workload> group = members({name}, on_gpu);
  return group.empty() ? std::vector{find_workload(name)} : group;
}

const Workload& find_workload(std::string_view name) {
  std::string names;
  for (const Workload& workload : workloads()) {
    if (workload.name == name) return workload;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", workload.name);
  }
  throw std::invalid_argument(fmt::format("there is no workload called '{}'; the workloads are {}", name, names));
}

}  // namespace reel::bench
