#include "benchmarks/language_model.h"

#include <reel/reel.h>

#include <optional>
#include <vector>

#include "benchmarks/steps.h"
#include "examples/models/llama.h"

namespace reel::bench {
namespace {

constexpr int64_t group_size = 64;
constexpr int64_t pool_groups = 16411;  // A prime, so that the layers start at different places.
constexpr int64_t spare_capacity = 1024;

// The groups of neighbouring weights that all the matrices repeat. Only these are exported.
//
// Each half of a group has 16 evenly spaced values, and holds both extremes. So any library stores the same model in
// bf16 or in 4 bits, and the results can be compared. The standard deviation is about 0.02.
Tensor weight_pool() {
  const Tensor place = arange(group_size) % (group_size / 2);
  const Tensor drawn = random::integers({pool_groups, group_size}, -8, 8);
  const Tensor signs = 2 * random::integers({pool_groups, 1}, 0, 2) - 1;
  return (where(place == 0, -8, where(place == 1, 7, drawn)) * signs).astype(DType::f32) / 256;
}

examples::Llama uninitialized_model() {
  const nn::SkipInitialization scope;
  return examples::Llama();
}

// The matrices take the pool's groups in turn, in the order of the parameters.
examples::Llama model_from(const Tensor& pool, DType dtype) {
  examples::Llama model = uninitialized_model();
  model.to(dtype);
  const Tensor groups = pool.astype(dtype);
  int64_t used = 0;
  for (const Variable& parameter : model.parameters()) {
    const Shape shape = parameter.shape();
    if (shape.size() != 2) continue;
    const int64_t count = shape[0] * shape[1] / group_size;
    parameter.assign(reshape(take(groups, (arange(count) + used) % pool_groups, 0), shape));
    used += count;
  }
  return model;
}

// Every step gives the logits after the same token, which follows the same prompt.
Job next_token(const Settings& settings, DType dtype, std::optional<int64_t> bits = {}) {
  const Tensor pool = weight_pool();
  examples::Llama model = model_from(pool, dtype);
  if (bits) nn::quantize(model, {.bits = *bits, .group_size = group_size});
  const int64_t held = settings.batch.value_or(50);
  const Tensor prompt = random::integers({1, held}, 0, model.config.vocabulary);
  const Tensor token = random::integers({1, 1}, 0, model.config.vocabulary);
  const std::vector<nn::KeyValueCache> caches = model.make_caches(1, held + spare_capacity);
  model.next_logits(prompt, caches);
  const auto step = [=](const Tensor& latest) {
    for (const nn::KeyValueCache& cache : caches) cache.truncate(held);
    return model.next_logits(latest, caches);
  };
  return {.state = [=] { return State{{"pool", pool}, {"prompt", prompt}, {"token", token}}; },
          .run = steps_of(settings, step, token)};
}

Job llama_f32(const Settings& settings) { return next_token(settings, DType::f32); }
Job llama_bf16(const Settings& settings) { return next_token(settings, DType::bf16); }
Job llama_8bit(const Settings& settings) { return next_token(settings, DType::f32, 8); }
Job llama_4bit(const Settings& settings) { return next_token(settings, DType::f32, 4); }

Job llama_lora(const Settings& settings) {
  const Tensor pool = weight_pool();
  examples::Llama model = model_from(pool, DType::bf16);
  model.add_adapters();
  const Tensor tokens = random::integers({1, settings.batch.value_or(128)}, 0, model.config.vocabulary);
  const Tensor labels = random::integers(tokens.shape(), 0, model.config.vocabulary);
  std::vector<Variable> adapters;
  for (const auto& [name, adapter] : model.adapters()) adapters.push_back(adapter);
  optim::AdamW optimizer(adapters, {.learning_rate = 1e-4});
  const auto step = [=](const Tensor& inputs, const Tensor& targets) mutable {
    return optimizer.minimize([&] { return model.loss(inputs, targets); });
  };
  const auto state = [=] {
    State tensors{{"pool", pool}, {"inputs", tokens}, {"labels", labels}};
    for (const auto& [name, adapter] : model.adapters()) tensors[name] = adapter;
    return tensors;
  };
  return {.state = state, .run = steps_of(settings, step, tokens, labels)};
}

constexpr Workload table[] = {
    {"llama-lora", "an AdamW step of LoRA adapters on SmolLM2-135M in bf16, on 128 tokens", llama_lora},
    {"llama-f32", "one token of SmolLM2-135M in f32, with 50 tokens in the cache", llama_f32},
    {"llama-bf16", "the token of llama-f32 in bf16", llama_bf16},
    {"llama-8bit", "the token of llama-f32 with weights of 8 bits", llama_8bit},
    {"llama-4bit", "the token of llama-f32 with weights of 4 bits", llama_4bit},
};

}  // namespace

std::span<const Workload> language_model_workloads() { return table; }

}  // namespace reel::bench
