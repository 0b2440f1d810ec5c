#include "tests/ops/table/rows.h"

#include "reel/reel.h"

namespace reel::testing {
namespace {

Tensor times_itself(const Tensor& x) { return x * x; }
Tensor times_constant_self(const Tensor& x) { return x * stop_gradient(x); }

Tensor compound_assignment(Tensor a, const Tensor& b, const Tensor& c) {
  a += b;
  a *= b;
  a -= 1;
  a /= c;
  return a;
}

// Successive draws in the shape of the input, scaled to integers so that every bit is compared.
Tensor uniform_bits(const Inputs& x, int64_t seed, int64_t first_block, std::initializer_list<DType> dtypes) {
  random::seed(seed);
  if (first_block != 0) random::state().assign(tensor({seed, first_block}));
  std::vector<Tensor> draws;
  for (const DType dtype : dtypes) {
    draws.push_back((random::uniform(x.shape(0), dtype) * (dtype == DType::f32 ? 0x1p24 : 0x1p53)).astype(DType::i64));
  }
  return stack(draws);
}

Tensor attend(Inputs& x, const AttentionOptions& options = {}) {
  return scaled_dot_product_attention(x[0], x[1], x[2], options);
}

Tensor attend_to_lengths(Inputs& x) { return attend(x, {.causal = true, .key_lengths = x[3]}); }

// The codes and the ranges of the weight follow a formula. A group has 16 columns.
template <int64_t Bits>
Tensor quantized_linear(Inputs& x) {
  const int64_t rows = x.shape(1)[0], columns = x.shape(0)[1], groups = (columns + 15) / 16, levels = 1 << Bits;
  const Tensor row = reshape(arange(rows), {rows, 1, 1});
  const Tensor codes = (37 * row + 11 * reshape(arange(16 * groups), {-1, 32 / Bits})) % levels;
  const Tensor steps = (1 + (row + expand_dims(arange(groups), 1)) % 3) / static_cast<double>(levels);
  const QuantizedMatrix weight{sum(bitwise_left_shift(codes, arange(0, 32, Bits)), 2).astype(DType::u32),
                               concat({steps, full_like(steps, -1)}, 2).astype(DType::bf16), Bits, columns};
  return linear(x[0], weight, x[1]);
}

// The first input is the parameter, and the others are the gradients of successive steps.
Tensor adamw(Inputs& x, const optim::AdamWOptions& options) {
  const Variable parameter(x[0]);
  optim::AdamW optimizer({parameter}, options);
  for (size_t step = 1; step < x.size(); ++step) optimizer.apply_gradients({x[step]});
  return parameter.value();
}

constexpr Row table[] = {
    // Arithmetic.
    {"add", [](Inputs& x) { return x[0] + x[1]; }},
    {"subtract", [](Inputs& x) { return x[0] - x[1]; }},
    {"multiply", [](Inputs& x) { return x[0] * x[1]; }},
    {"divide", [](Inputs& x) { return x[0] / x[1]; }},
    {"floor_divide", [](Inputs& x) { return floor_divide(x[0], x[1]); }},
    {"remainder", [](Inputs& x) { return x[0] % x[1]; }},
    {"floor_divide/negative", [](Inputs& x) { return floor_divide(x[0], x[1]); }},
    {"remainder/negative", [](Inputs& x) { return remainder(x[0], x[1]); }},
    {"maximum", [](Inputs& x) { return maximum(x[0], x[1]); }},
    {"minimum", [](Inputs& x) { return minimum(x[0], x[1]); }},
    {"pow", [](Inputs& x) { return pow(x[0], x[1]); }},
    {"pow/integers", [](Inputs& x) { return pow(x[0], x[1]); }},
    {"pow/2", [](Inputs& x) { return pow(x[0], 2); }},
    {"pow/3", [](Inputs& x) { return pow(x[0], 3); }},
    {"pow/-1.5", [](Inputs& x) { return pow(x[0], -1.5); }},
    {"pow/of_number", [](Inputs& x) { return pow(2.5, x[0]); }},
    {"clip", [](Inputs& x) { return clip(x[0], x[1], x[2]); }},
    {"clip/numbers", [](Inputs& x) { return clip(x[0], 1, 2); }},
    {"negative", [](Inputs& x) { return -x[0]; }},
    {"square", [](Inputs& x) { return square(x[0]); }},
    {"abs", [](Inputs& x) { return abs(x[0]); }},
    {"sign", [](Inputs& x) { return sign(x[0]); }},
    {"subtract/from_number", [](Inputs& x) { return 2 - x[0]; }},
    {"multiply/number", [](Inputs& x) { return x[0] * 1.5; }},
    {"divide/by_number", [](Inputs& x) { return x[0] / 3; }},
    {"multiply/itself", [](Inputs& x) { return times_itself(x[0]); }},
    {"add/row", [](Inputs& x) { return add(x[0], x[1]); }},
    {"subtract/column", [](Inputs& x) { return subtract(x[0], x[1]); }},
    {"multiply/outer", [](Inputs& x) { return multiply(x[0], x[1]); }},
    {"divide/0d", [](Inputs& x) { return divide(x[0], x[1]); }},
    {"multiply/0d", [](Inputs& x) { return x[0] * x[1]; }},
    {"add/narrow", [](Inputs& x) { return x[0] + x[1]; }},
    {"add/seven_axes", [](Inputs& x) { return x[0] + x[1]; }},
    {"compound_assignment", [](Inputs& x) { return compound_assignment(x[0], x[1], x[2]); }},

    // Real functions.
    {"exp", [](Inputs& x) { return exp(x[0]); }},
    {"log", [](Inputs& x) { return log(x[0]); }},
    {"expm1", [](Inputs& x) { return expm1(x[0]); }},
    {"log1p", [](Inputs& x) { return log1p(x[0]); }},
    {"sqrt", [](Inputs& x) { return sqrt(x[0]); }},
    {"rsqrt", [](Inputs& x) { return rsqrt(x[0]); }},
    {"sin", [](Inputs& x) { return sin(x[0]); }},
    {"cos", [](Inputs& x) { return cos(x[0]); }},
    {"erf", [](Inputs& x) { return erf(x[0]); }},

    // Activations.
    {"relu", [](Inputs& x) { return relu(x[0]); }},
    {"leaky_relu", [](Inputs& x) { return leaky_relu(x[0]); }},
    {"leaky_relu/slope", [](Inputs& x) { return leaky_relu(x[0], 1.5); }},
    {"elu", [](Inputs& x) { return elu(x[0]); }},
    {"elu/alpha", [](Inputs& x) { return elu(x[0], 0.5); }},
    {"sigmoid", [](Inputs& x) { return sigmoid(x[0]); }},
    {"tanh", [](Inputs& x) { return tanh(x[0]); }},
    {"silu", [](Inputs& x) { return silu(x[0]); }},
    {"softplus", [](Inputs& x) { return softplus(x[0]); }},
    {"mish", [](Inputs& x) { return mish(x[0]); }},
    {"gelu", [](Inputs& x) { return gelu(x[0]); }},
    {"gelu_tanh", [](Inputs& x) { return gelu_tanh(x[0]); }},

    // Comparisons.
    {"equal", [](Inputs& x) { return x[0] == x[1]; }},
    {"not_equal", [](Inputs& x) { return x[0] != x[1]; }},
    {"less", [](Inputs& x) { return x[0] < x[1]; }},
    {"less_equal", [](Inputs& x) { return x[0] <= x[1]; }},
    {"greater", [](Inputs& x) { return x[0] > x[1]; }},
    {"greater_equal", [](Inputs& x) { return x[0] >= x[1]; }},
    {"greater/number", [](Inputs& x) { return greater(x[0], 0.5); }},
    {"isnan", [](Inputs& x) { return isnan(x[0]); }},
    {"isinf", [](Inputs& x) { return isinf(x[0]); }},
    {"isfinite", [](Inputs& x) { return isfinite(x[0]); }},
    {"logical_and", [](Inputs& x) { return logical_and(x[0], x[1]); }},
    {"logical_or", [](Inputs& x) { return logical_or(x[0], x[1]); }},
    {"logical_not", [](Inputs& x) { return logical_not(x[0]); }},
    {"where", [](Inputs& x) { return where(x[0], x[1], x[2]); }},
    {"where/broadcast", [](Inputs& x) { return where(x[0], x[1], x[2]); }},
    {"where/number", [](Inputs& x) { return where(x[0], 2, x[1]); }},

    // Reductions.
    {"sum/0", [](Inputs& x) { return sum(x[0], 0); }},
    {"sum/1k", [](Inputs& x) { return sum(x[0], 1, true); }},
    {"sum/2", [](Inputs& x) { return sum(x[0], -1); }},
    {"sum/01k", [](Inputs& x) { return sum(x[0], {0, 1}, true); }},
    {"sum/02", [](Inputs& x) { return sum(x[0], {2, 0}); }},
    {"sum/12", [](Inputs& x) { return sum(x[0], {1, 2}); }},
    {"sum/012k", [](Inputs& x) { return sum(x[0], {}, true); }},
    {"max/0k", [](Inputs& x) { return max(x[0], 0, true); }},
    {"max/1", [](Inputs& x) { return max(x[0], 1); }},
    {"max/2k", [](Inputs& x) { return max(x[0], -1, true); }},
    {"max/01", [](Inputs& x) { return max(x[0], {0, 1}); }},
    {"max/02k", [](Inputs& x) { return max(x[0], {0, -1}, true); }},
    {"max/12", [](Inputs& x) { return max(x[0], {1, 2}); }},
    {"max/012", [](Inputs& x) { return max(x[0], {0, 1, 2}); }},
    {"argmax/0", [](Inputs& x) { return argmax(x[0], 0); }},
    {"argmax/1k", [](Inputs& x) { return argmax(x[0], 1, true); }},
    {"argmax/2", [](Inputs& x) { return argmax(x[0], -1); }},
    {"argmax/01", [](Inputs& x) { return argmax(x[0], {0, 1}); }},
    {"argmax/02k", [](Inputs& x) { return argmax(x[0], {0, -1}, true); }},
    {"argmax/12", [](Inputs& x) { return argmax(x[0], {1, 2}); }},
    {"argmax/012", [](Inputs& x) { return argmax(x[0], {0, 1, 2}); }},
    {"min/0", [](Inputs& x) { return min(x[0], 0); }},
    {"min/2", [](Inputs& x) { return min(x[0], -1); }},
    {"min/02k", [](Inputs& x) { return min(x[0], {0, -1}, true); }},
    {"argmin/0k", [](Inputs& x) { return argmin(x[0], 0, true); }},
    {"argmin/2", [](Inputs& x) { return argmin(x[0], -1); }},
    {"argmin/02", [](Inputs& x) { return argmin(x[0], {0, -1}); }},
    {"mean/1", [](Inputs& x) { return mean(x[0], 1); }},
    {"mean/02k", [](Inputs& x) { return mean(x[0], {0, -1}, true); }},
    {"var/1k", [](Inputs& x) { return var(x[0], 1, true); }},
    {"var/02", [](Inputs& x) { return var(x[0], {0, -1}); }},
    {"all/2k", [](Inputs& x) { return all(x[0], -1, true); }},
    {"any/01", [](Inputs& x) { return any(x[0], {0, 1}); }},
    {"all", [](Inputs& x) { return all(x[0], -1); }},
    {"any", [](Inputs& x) { return any(x[0], 0); }},
    {"sum", [](Inputs& x) { return sum(x[0]); }},
    {"mean", [](Inputs& x) { return mean(x[0]); }},
    {"min", [](Inputs& x) { return min(x[0]); }},
    {"argmin", [](Inputs& x) { return argmin(x[0]); }},
    {"var/correction", [](Inputs& x) { return var(x[0], {}, false, 1); }},
    {"sum/0d", [](Inputs& x) { return sum(x[0]); }},
    {"sum/tall", [](Inputs& x) { return sum(x[0], 0); }},
    {"sum/short_rows", [](Inputs& x) { return sum(x[0], 1); }},
    {"max/tall", [](Inputs& x) { return max(x[0], 0); }},
    {"argmax/long_rows", [](Inputs& x) { return argmax(x[0], 1); }},
    {"sum_to", [](Inputs& x) { return sum_to(x[0], {x.shape(0)[1], 1}); }},

    // Views, conversion and slicing.
    {"reshape", [](Inputs& x) { return reshape(x[0], {x.shape(0)[2], -1}); }},
    {"reshape/split", [](Inputs& x) { return reshape(x[0], {x.shape(0)[0], 2, 1, 2}); }},
    {"flatten", [](Inputs& x) { return flatten(x[0]); }},
    {"flatten/range", [](Inputs& x) { return flatten(x[0], 1, -1); }},
    {"expand_dims", [](Inputs& x) { return expand_dims(expand_dims(x[0], -1), 1); }},
    {"squeeze", [](Inputs& x) { return squeeze(x[0]); }},
    {"squeeze/axis", [](Inputs& x) { return squeeze(x[0], -1); }},
    {"transpose", [](Inputs& x) { return transpose(x[0]); }},
    {"transpose/axes", [](Inputs& x) { return transpose(x[0], {1, -1, 0}); }},
    {"swapaxes", [](Inputs& x) { return swapaxes(x[0], 0, -2); }},
    {"matrix_transpose", [](Inputs& x) { return matrix_transpose(x[0]); }},
    {"broadcast_to", [](Inputs& x) { return broadcast_to(x[0], {2, x.shape(0)[0], 3}); }},
    {"stop_gradient", [](Inputs& x) { return times_constant_self(x[0]); }},
    {"contiguous", [](Inputs& x) { return contiguous(transpose(x[0])); }},
    {"astype/f64", [](Inputs& x) { return x[0].astype(DType::f64); }},
    {"astype/f32", [](Inputs& x) { return x[0].astype(DType::f32); }},
    {"astype/i16", [](Inputs& x) { return x[0].astype(DType::i16); }},
    {"slice", [](Inputs& x) { return slice(x[0], 1, Slice(1, {})); }},
    {"slice/stepped", [](Inputs& x) { return x[0][Slice({}, {}, 2)]; }},
    {"slice/backwards", [](Inputs& x) { return slice(x[0], -1, Slice({}, {}, -2)); }},
    {"index", [](Inputs& x) { return x[0][{-1, Slice(1, {}), 0}]; }},
    {"concat", [](Inputs& x) { return concat({x[0], x[1]}); }},
    {"concat/last", [](Inputs& x) { return concat({x[0], x[1], x[2], x[3]}, -1); }},
    {"stack", [](Inputs& x) { return stack({x[0], x[1]}, 1); }},

    // Gather and scatter.
    {"gather/0", [](Inputs& x) { return gather(x[0], x[1], 0); }},
    {"gather/last", [](Inputs& x) { return gather(x[0], x[1], -1); }},
    {"gather/broadcast", [](Inputs& x) { return gather(x[0], x[1], 1); }},
    {"take/0", [](Inputs& x) { return take(x[0], x[1], 0); }},
    {"take/1", [](Inputs& x) { return take(x[0], x[1], 1); }},
    {"take/0d", [](Inputs& x) { return take(x[0], x[1], -1); }},
    {"scatter_add/0", [](Inputs& x) { return scatter_add(x[0], x[1], x[2], 0); }},
    {"scatter_add/last", [](Inputs& x) { return scatter_add(x[0], x[1], x[2], -1); }},
    {"scatter_add/rows", [](Inputs& x) { return scatter_add(x[0], x[1], x[2], 0); }},
    {"scatter_add/broadcast", [](Inputs& x) { return scatter_add(x[0], x[1], x[2], 1); }},

    // Matrix products.
    {"matmul", [](Inputs& x) { return matmul(x[0], x[1]); }},
    {"matmul/batched", [](Inputs& x) { return matmul(x[0], x[1]); }},
    {"matmul/broadcast", [](Inputs& x) { return matmul(x[0], x[1]); }},
    {"matmul/batch_by_matrix", [](Inputs& x) { return matmul(x[0], x[1]); }},
    {"matmul/matrix_by_batch", [](Inputs& x) { return matmul(x[0], x[1]); }},
    {"matmul/vector_by_batch", [](Inputs& x) { return matmul(x[0], x[1]); }},
    {"matmul/matrix_by_vector", [](Inputs& x) { return matmul(x[0], x[1]); }},
    {"matmul/vectors", [](Inputs& x) { return matmul(x[0], x[1]); }},
    {"matmul/outer", [](Inputs& x) { return matmul(x[0], x[1]); }},
    {"linear", [](Inputs& x) { return linear(x[0], x[1], x[2]); }},
    {"linear/batched", [](Inputs& x) { return linear(x[0], x[1], x[2]); }},
    {"linear/vector", [](Inputs& x) { return linear(x[0], x[1]); }},

    // Convolution.
    {"conv2d", [](Inputs& x) { return conv2d(x[0], x[1], x[2]); }},
    {"conv2d/padded", [](Inputs& x) { return conv2d(x[0], x[1], x[2], {.padding = 1}); }},
    {"conv2d/unread_rows", [](Inputs& x) { return conv2d(x[0], x[1], {.stride = {2, 3}}); }},
    {"conv2d/dilated",
     [](Inputs& x) { return conv2d(x[0], x[1], {.stride = {1, 2}, .padding = {0, 1}, .dilation = {3, 2}}); }},
    {"conv2d/groups", [](Inputs& x) { return conv2d(x[0], x[1], x[2], {.groups = 2}); }},
    {"conv2d/depthwise", [](Inputs& x) { return conv2d(x[0], x[1], {.stride = 2, .padding = 1, .groups = 3}); }},
    {"conv2d/pointwise", [](Inputs& x) { return conv2d(x[0], x[1], {.stride = 2}); }},
    {"conv2d/one_pixel", [](Inputs& x) { return conv2d(x[0], x[1], x[2], {.padding = 1}); }},
    {"conv2d/wide_padding", [](Inputs& x) { return conv2d(x[0], x[1], x[2], {.padding = {1, 3}}); }},
    {"conv2d/unbatched", [](Inputs& x) { return conv2d(x[0], x[1], x[2]); }},

    // Pooling.
    {"max_pool2d", [](Inputs& x) { return max_pool2d(x[0], 2); }},
    {"max_pool2d/overlapping", [](Inputs& x) { return max_pool2d(x[0], {3, 2}, {.stride = 1}); }},
    {"max_pool2d/padded", [](Inputs& x) { return max_pool2d(x[0], 3, {.stride = 2, .padding = 1}); }},
    {"max_pool2d/gaps",
     [](Inputs& x) { return max_pool2d(x[0], {1, 2}, {.stride = Size2d(3, 2), .padding = {0, 1}}); }},
    {"max_pool2d/unbatched", [](Inputs& x) { return max_pool2d(x[0], 2); }},
    {"max_pool2d/wide_window", [](Inputs& x) { return max_pool2d(x[0], {1, 2 * x.shape(0)[3] / 3}); }},
    {"avg_pool2d", [](Inputs& x) { return avg_pool2d(x[0], 2); }},
    {"avg_pool2d/overlapping", [](Inputs& x) { return avg_pool2d(x[0], {3, 2}, {.stride = 1}); }},
    {"avg_pool2d/padded", [](Inputs& x) { return avg_pool2d(x[0], 3, {.stride = 2, .padding = 1}); }},
    {"avg_pool2d/padding_not_counted",
     [](Inputs& x) { return avg_pool2d(x[0], 3, {.stride = 2, .padding = 1, .count_include_pad = false}); }},
    {"avg_pool2d/gaps",
     [](Inputs& x) { return avg_pool2d(x[0], {1, 2}, {.stride = Size2d(3, 2), .padding = {0, 1}}); }},
    {"avg_pool2d/unbatched", [](Inputs& x) { return avg_pool2d(x[0], 2); }},

    // Normalisation.
    {"batch_norm", [](Inputs& x) { return batch_norm(x[0], {.weight = x[1], .bias = x[2]}).output; }},
    {"batch_norm/matrix", [](Inputs& x) { return batch_norm(x[0], {.eps = 0.25}).output; }},
    {"batch_norm/weight", [](Inputs& x) { return batch_norm(x[0], {.weight = x[1]}).output; }},
    {"batch_norm/bias", [](Inputs& x) { return batch_norm(x[0], {.bias = x[1]}).output; }},
    {"batch_norm/mean", [](Inputs& x) { return batch_norm(x[0]).mean; }},
    {"batch_norm/variance", [](Inputs& x) { return batch_norm(x[0]).variance; }},
    {"batch_norm/inference", [](Inputs& x) { return batch_norm(x[0], x[1], x[2], {.weight = x[3], .bias = x[4]}); }},
    {"batch_norm/inference_matrix", [](Inputs& x) { return batch_norm(x[0], x[1], x[2]); }},
    {"layer_norm", [](Inputs& x) { return layer_norm(x[0], x.shape(1), {.weight = x[1], .bias = x[2]}); }},
    {"layer_norm/plain", [](Inputs& x) { return layer_norm(x[0], {x.shape(0)[-1]}, {.eps = 0.25}); }},
    {"layer_norm/two_axes", [](Inputs& x) { return layer_norm(x[0], x.shape(1), {.weight = x[1]}); }},
    {"layer_norm/whole", [](Inputs& x) { return layer_norm(x[0], x.shape(1), {.bias = x[1]}); }},

    // Softmax.
    {"softmax", [](Inputs& x) { return softmax(x[0]); }},
    {"softmax/0", [](Inputs& x) { return softmax(x[0], 0); }},
    {"softmax/middle", [](Inputs& x) { return softmax(x[0], 1); }},
    {"softmax/short_rows", [](Inputs& x) { return softmax(x[0], 1); }},
    {"log_softmax", [](Inputs& x) { return log_softmax(x[0]); }},
    {"log_softmax/middle", [](Inputs& x) { return log_softmax(x[0], -2); }},
    {"log_softmax/long_rows", [](Inputs& x) { return log_softmax(x[0], 1); }},

    // Losses.
    {"cross_entropy", [](Inputs& x) { return nn::cross_entropy(x[0], x[1]); }},
    {"cross_entropy/sum", [](Inputs& x) { return nn::cross_entropy(x[0], x[1], {.reduction = nn::Reduction::sum}); }},
    {"cross_entropy/none", [](Inputs& x) { return nn::cross_entropy(x[0], x[1], {.reduction = nn::Reduction::none}); }},
    {"cross_entropy/unbatched", [](Inputs& x) { return nn::cross_entropy(x[0], x[1]); }},
    {"cross_entropy/probabilities", [](Inputs& x) { return nn::cross_entropy(x[0], x[1]); }},
    {"mse_loss", [](Inputs& x) { return nn::mse_loss(x[0], x[1]); }},
    {"mse_loss/sum", [](Inputs& x) { return nn::mse_loss(x[0], x[1], {.reduction = nn::Reduction::sum}); }},
    {"mse_loss/none", [](Inputs& x) { return nn::mse_loss(x[0], x[1], {.reduction = nn::Reduction::none}); }},

    // Quantized weights.
    {"linear/8_bits", quantized_linear<8>},
    {"linear/8_bits/few_rows", quantized_linear<8>},
    {"linear/4_bits", quantized_linear<4>},
    {"linear/4_bits/few_rows", quantized_linear<4>},

    // Attention.
    {"attention/grouped", [](Inputs& x) { return attend(x, {.causal = true}); }},
    {"attention/window", [](Inputs& x) { return attend(x, {.window = 2}); }},
    {"attention/causal_window", [](Inputs& x) { return attend(x, {.causal = true, .window = 70}); }},
    {"attention/lengths", attend_to_lengths},
    {"attention/decoding", attend_to_lengths},
    {"rotary_embedding", [](Inputs& x) { return rotary_embedding(x[0], x[1], {.base = 100}); }},
    {"rotary_embedding/part",
     [](Inputs& x) {
       const Tensor frequencies = tensor({1.0, 0.21544346900318837}, DType::f64);
       return rotary_embedding(x[0], x[1], {.frequencies = frequencies, .interleaved = true});
     }},
    {"attention", [](Inputs& x) { return attend(x); }},
    {"attention/matrices", [](Inputs& x) { return attend(x, {.scale = 0.25}); }},
    {"attention/non_finite", [](Inputs& x) { return attend(x); }},
    {"attention/causal", [](Inputs& x) { return attend(x, {.causal = true}); }},
    {"attention/mask", [](Inputs& x) { return attend(x, {.mask = x[3]}); }},
    {"attention/key_mask", [](Inputs& x) { return attend(x, {.mask = x[3]}); }},
    {"attention/bias", [](Inputs& x) { return attend(x, {.mask = x[3]}); }},
    // The probability is 0 in f32, so no draw lies under it. attention_test.cc has the weights that are dropped.
    {"attention/faint_dropout", [](Inputs& x) { return attend(x, {.mask = x[3], .dropout = 1e-300}); }},
    {"attention/shared_keys", [](Inputs& x) { return attend(x); }},

    // Ops with state.
    {"uniform/f32", [](Inputs& x) { return uniform_bits(x, 0, 0, {DType::f32, DType::f32}); }},
    {"uniform/mixed",
     [](Inputs& x) { return uniform_bits(x, 0x0123456789abcdef, 0, {DType::f64, DType::f32, DType::f64}); }},
    {"uniform/late", [](Inputs& x) { return uniform_bits(x, 7, 0xffffffff, {DType::f32, DType::f64}); }},
    {"adamw", [](Inputs& x) { return adamw(x, {}); }},
    {"adamw/options",
     [](Inputs&
            x) { return adamw(x, {.learning_rate = 0.25, .betas = {0.5, 0.75}, .eps = 0.125, .weight_decay = 0.5}); }},
};

}  // namespace

std::span<const Row> basic_rows() { return table; }

}  // namespace reel::testing
