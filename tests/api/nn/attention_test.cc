// MultiheadAttention and the transformer's blocks.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/core/autocast.h"
#include "reel/graph/trace.h"
#include "reel/nn/transformer.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/matmul.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"
#include "tests/api/nn/reference.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using namespace nn;

constexpr Tolerance reordered{.relative = 1e-4, .absolute = 1e-5};

const TransformerLayerOptions norm_last{.dim_feedforward = 3, .dropout = 0};
const TransformerLayerOptions norm_first{.dim_feedforward = 3,
                                         .dropout = 0,
                                         .activation = gelu,
                                         .layer_norm_eps = 0.1,
                                         .batch_first = true,
                                         .norm_first = true,
                                         .bias = false};

TEST_CASE("MultiheadAttention matches PyTorch") {
  const MultiheadAttention plain(4, 2), unbiased(4, 2, {.bias = false, .batch_first = true});
  const MultiheadAttention separate(4, 2, {.kdim = 3, .vdim = 5, .batch_first = true});
  expect_like_pytorch("self", plain);
  expect_like_pytorch("causal", unbiased,
                      [&](Arguments x) { return unbiased(x[0], {.key_padding_mask = x[1], .is_causal = true}); });
  expect_like_pytorch("cross", plain, [&](Arguments x) { return plain(x[0], x[1], x[1], {x[2], x[3]}); });
  expect_like_pytorch("cross", plain,
                      [&](Arguments x) { return plain(x[0], plain.project(x[1], x[1]), {x[2], x[3]}); });
  expect_like_pytorch("kdim", separate, [&](Arguments x) { return separate(x[0], x[1], x[2], {x[3], x[4]}); });
  expect_like_pytorch("unbatched", plain,
                      [&](Arguments x) { return plain(x[0], x[1], x[2], {.key_padding_mask = x[3]}); });
  expect_like_pytorch("weights", plain, [&](Arguments x) {
    const auto [output, weights] = plain.with_weights(x[0], x[1], x[1], {.key_padding_mask = x[2], .is_causal = true});
    return concat({flatten(output), flatten(weights)});
  });
}

TEST_CASE("transformers match PyTorch") {
  const TransformerEncoderLayer encoder_layer(4, 2, norm_last);
  const TransformerEncoder encoder(TransformerEncoderLayer(4, 2, norm_first), 2, LayerNorm(4));
  const TransformerDecoderLayer decoder_layer(4, 2, norm_last);
  const TransformerDecoder decoder(TransformerDecoderLayer(4, 2, norm_first), 2);
  expect_like_pytorch("encoder_layer", encoder_layer, [&](Arguments x) { return encoder_layer(x[0], {x[1], x[2]}); });
  expect_like_pytorch("encoder_layer/dropout", TransformerEncoderLayer(4, 2, {.dim_feedforward = 3}));
  expect_like_pytorch("encoder", encoder, [&](Arguments x) { return encoder(x[0], {.is_causal = true}); });
  expect_like_pytorch("decoder_layer", decoder_layer,
                      [&](Arguments x) { return decoder_layer(x[0], x[1], {x[2], x[3], x[4], x[5]}); });
  expect_like_pytorch("decoder", decoder, [&](Arguments x) { return decoder(x[0], x[1], {.tgt_is_causal = true}); });
}

TEST_CASE("a bool mask combines with a floating-point one, and a query that sees nothing gives zeros") {
  const MultiheadAttention attention(4, 2, {.batch_first = true});
  const Tensor x = random::normal({2, 3, 4}), bias = random::normal({3, 3});
  const Tensor padding = tensor({{false, true, false}, {true, true, true}});
  const Tensor y = attention(x, {.attn_mask = bias, .key_padding_mask = padding});
  expect_close(y, attention(x, {.attn_mask = bias, .key_padding_mask = where(padding, -INFINITY, zeros({}))}));
  expect_equal(y[1], zeros({3, 4}));
  const auto [output, weights] = attention.with_weights(x, x, x, {bias, padding});
  expect_close(output, y, reordered);
  expect_equal(weights[1], zeros({2, 3, 3}));
}

TEST_CASE("dropout falls on the weights of attention, and on each sublayer") {
  const Tensor x = random::normal({5, 2, 4});
  const MultiheadAttention attention(4, 2, {.dropout = 0.5});
  random::seed(1);
  const auto [output, dropped] = attention.with_weights(x, x, x);
  random::seed(1);
  expect_close(attention(x), output, reordered);
  attention.eval();
  CHECK(any(dropped == 0).item<bool>());
  expect_close(dropped, where(dropped == 0, 0, 2 * attention.with_weights(x, x, x).weights));

  const TransformerDecoderLayer layer(4, 2, {.dim_feedforward = 3, .dropout = 1, .norm_first = true});
  expect_equal(layer(x, x), x);
}

TEST_CASE("decoding step by step equals the causal pass, with one trace") {
  const TransformerEncoder encoder(TransformerEncoderLayer(4, 2, norm_first), 2, LayerNorm(4));
  const TransformerDecoder decoder(TransformerDecoderLayer(4, 2, norm_last), 2);
  const Tensor x = random::normal({4, 2, 4}), rows = swapaxes(x, 0, 1);
  const Tensor padding = tensor({{true, false, false, false}, {false, false, true, false}});

  const std::vector<KeyValueCache> own = encoder.make_caches(2, 4), caches = decoder.make_caches(2, 6);
  const auto encode = trace([&](const Tensor& next) { return encoder(next, own, {.key_padding_mask = padding}); });
  const auto decode = trace([&](const Tensor& next, const std::vector<ProjectedMemory>& memory) {
    return decoder(next, memory, caches, {.memory_key_padding_mask = padding});
  });
  for (int sentence = 0; sentence < 2; ++sentence) {
    const Tensor memory = random::normal({4, 2, 4});
    const Tensor encoded = encoder(rows, {.key_padding_mask = padding, .is_causal = true});
    const Tensor decoded = decoder(x, memory, {.memory_key_padding_mask = padding, .tgt_is_causal = true});
    const std::vector<ProjectedMemory> projected = decoder.project(memory);
    expect_close(decoder(x[Slice(0, 2)], projected, caches, {.memory_key_padding_mask = padding}), decoded[Slice(0, 2)],
                 reordered);
    for (int t = 0; t < 4; ++t) {
      const Slice now(t, t + 1);
      expect_close(encode(slice(rows, 1, now)), slice(encoded, 1, now), reordered);
      if (t >= 2) expect_close(decode(x[now], projected), decoded[now], reordered);
    }
    for (const KeyValueCache& cache : own) cache.reset();
    for (const KeyValueCache& cache : caches) cache.reset();
  }
  CHECK(encode.trace_count() == 1);
  CHECK(decode.trace_count() == 1);
}

TEST_CASE("attention and its cache follow autocast") {
  const MultiheadAttention attention(4, 2);
  const Tensor x = random::uniform({3, 2, 4}), exact = attention(x, {.is_causal = true});
  const Autocast autocast;
  const KeyValueCache cache = attention.make_cache(2, 3);
  CHECK(cache.keys.dtype() == DType::bf16);
  for (const Tensor& y : {attention(x, cache), attention.with_weights(x, x, x, {.is_causal = true}).output}) {
    expect_close(y, exact.astype(DType::bf16));
  }
}

TEST_CASE("a stack's layers start equal, but are not tied") {
  const TransformerEncoderLayer layer(4, 2, norm_last);
  const TransformerEncoder encoder(layer, 2);
  CHECK(encoder.parameters().size() == 2 * layer.parameters().size());
  expect_equal(encoder.layers[1].linear2.weight, layer.linear2.weight);
  CHECK(encoder.layers[0].linear2.weight.id() != layer.linear2.weight.id());
}

TEST_CASE("attention refuses what does not fit, and leaves its cache as it was") {
  const MultiheadAttention attention(4, 2);
  const Tensor x = ones({3, 2, 4});
  const KeyValueCache cache = attention.make_cache(2, 5);
  expect_error([] { MultiheadAttention(5, 2); }, {"MultiheadAttention", "5 features into 2 heads"});
  expect_error([] { MultiheadAttention(4, 2, {.dropout = -1}); }, {"MultiheadAttention", "dropout"});
  expect_error([&] { attention(ones({3, 2, 5})); }, {"query", "[3, 2, 5]", "[positions, batch, 4]"});
  expect_error([&] { attention(x, ones({3, 1, 4}), ones({3, 1, 4})); }, {"MultiheadAttention", "do not agree"});
  expect_error([&] { attention(x, x, ones({2, 2, 4})); }, {"MultiheadAttention", "do not agree"});
  expect_error([&] { attention(x, {.attn_mask = ones({2, 3, 3})}); }, {"attn_mask", "[3, 3] or [4, 3, 3]"});
  expect_error([&] { attention(x, {.key_padding_mask = ones({2, 3}, DType::i64)}); }, {"key_padding_mask", "bool"});
  expect_error([&] { attention(x, cache, {.key_padding_mask = ones({2, 3})}); }, {"key_padding_mask", "[2, 5]"});
  expect_equal(cache.length(), tensor(0));
  const TransformerEncoder encoder(TransformerEncoderLayer(4, 2, norm_last), 2);
  expect_error([&] { encoder(x, std::vector{cache}); }, {"2 layers", "1 caches"});
}

TEST_CASE("a layer with grouped heads, a window and rotary positions is those ops between its projections") {
  const nn::MultiheadAttention layer(
      24, 6, {.batch_first = true, .num_key_value_heads = 2, .window = 4, .rotary = RotaryOptions{.base = 50}});
  layer.in_proj_bias.value().assign(random::normal({40}));
  const Tensor x = random::normal({2, 7, 24});
  const Tensor heads =
      swapaxes(reshape(linear(x, layer.in_proj_weight.value(), layer.in_proj_bias.value()), {2, 7, 10, 4}), 1, 2);
  const Tensor turned = rotary_embedding(heads, arange(7), {.base = 50});
  const Tensor mixed = scaled_dot_product_attention(slice(turned, 1, Slice(0, 6)), slice(turned, 1, Slice(6, 8)),
                                                    slice(heads, 1, Slice(8, 10)), {.causal = true, .window = 4});
  const Tensor expected = layer.out_proj(flatten(swapaxes(mixed, 1, 2), 2));
  const Tolerance tolerance{1e-5, 1e-5};
  expect_close(layer(x, {.is_causal = true}), expected, tolerance);
  expect_close(layer.with_weights(x, x + 0, x + 0, {.is_causal = true}).output, expected, tolerance);
  for (const bool separate_lengths : {false, true}) {
    const nn::KeyValueCache cache = layer.make_cache(2, 7, separate_lengths);
    for (const Slice& part : {Slice(0, 3), Slice(3, 4), Slice(4, 7)}) {
      expect_close(layer(slice(x, 1, part), cache), slice(expected, 1, part), tolerance);
    }
  }
  expect_error([] { nn::MultiheadAttention(24, 6, {.num_key_value_heads = 4}); }, {"6 heads", "4 heads"});
}

}  // namespace
}  // namespace reel::testing
