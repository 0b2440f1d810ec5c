#include "benchmarks/arrays.h"

#include <reel/reel.h>

#include <string>

#include "benchmarks/steps.h"

namespace reel::bench {
namespace {

constexpr DType f64 = DType::f64;

// The inputs are exported as a, b and so on.
template <class Step, class... Inputs>
Job call(const Settings& settings, const Step& step, const Inputs&... inputs) {
  State state;
  for (const Tensor& input : {inputs...}) state.emplace(std::string(1, static_cast<char>('a' + state.size())), input);
  return {.state = [state] { return State(state); }, .run = steps_of(settings, step, inputs...)};
}

Shape large_matrix(const Settings& settings, int64_t usual_side = 1000) {
  const int64_t side = settings.width.value_or(usual_side);
  return {side, side};
}

Shape small_matrices(const Settings& settings) {
  const int64_t side = settings.width.value_or(4);
  return {settings.batch.value_or(10'000), side, side};
}

Tensor symmetric(const Shape& shape) {
  const Tensor x = random::uniform(shape, -0.5, 0.5, f64);
  return x + matrix_transpose(x);
}

// The diagonal outweighs the rest of its row.
Tensor definite(const Shape& shape) { return symmetric(shape) + (shape[-1] + 1) * eye(shape[-1], f64); }

Job product(const Settings& settings, const Shape& shape, DType dtype) {
  const auto step = [](const Tensor& a, const Tensor& b) { return matmul(a, b); };
  const Tensor a = random::normal(shape, f64).astype(dtype), b = random::normal(shape, f64).astype(dtype);
  return call(settings, step, a, b);
}

Job matmul_f64(const Settings& settings) { return product(settings, large_matrix(settings, 1024), f64); }
Job matmul_bf16(const Settings& settings) { return product(settings, large_matrix(settings, 1024), DType::bf16); }
Job matmul_4x4(const Settings& settings) { return product(settings, small_matrices(settings), f64); }

Job factor(const Settings& settings, const Shape& shape) {
  return call(settings, [](const Tensor& a) { return linalg::cholesky(a); }, definite(shape));
}

Job cholesky(const Settings& settings) { return factor(settings, large_matrix(settings)); }
Job cholesky_4x4(const Settings& settings) { return factor(settings, small_matrices(settings)); }

// There is one right side for each matrix.
Job systems(const Settings& settings, const Tensor& matrices) {
  const auto step = [](const Tensor& a, const Tensor& b) { return linalg::solve(a, b); };
  return call(settings, step, matrices, random::normal(slice(matrices, -1, Slice(0, 1)).shape(), f64));
}

Job solve(const Settings& settings) { return systems(settings, random::normal(large_matrix(settings), f64)); }
Job solve_4x4(const Settings& settings) { return systems(settings, random::normal(small_matrices(settings), f64)); }

Job qr(const Settings& settings) {
  return call(settings, [](const Tensor& a) { return linalg::qr(a); }, random::normal(large_matrix(settings), f64));
}

Job eigh(const Settings& settings) {
  return call(settings, [](const Tensor& a) { return linalg::eigh(a); }, symmetric(large_matrix(settings)));
}

Job svd(const Settings& settings) {
  return call(settings, [](const Tensor& a) { return linalg::svd(a); }, random::normal(large_matrix(settings), f64));
}

Job lstsq(const Settings& settings) {
  const int64_t rows = settings.batch.value_or(2000);
  const Tensor design = random::normal({rows, settings.width.value_or(200)}, f64);
  const auto step = [](const Tensor& a, const Tensor& b) { return linalg::lstsq(a, b); };
  return call(settings, step, design, random::normal({rows, 1}, f64));
}

// The negative log likelihood, up to a constant. `logs` are those of the variance, the length scale and the noise's
// variance.
Tensor gaussian_process_loss(const Tensor& logs, const Tensor& x, const Tensor& y) {
  const Tensor scales = exp(logs);
  const Tensor distances = (expand_dims(x, 1) - x) / scales[1];
  const Tensor covariance = scales[0] * exp(-0.5 * square(distances)) + scales[2] * eye(x.size(), f64);
  const Tensor lower = linalg::cholesky(covariance);
  return 0.5 * sum(square(linalg::solve_triangular(lower, y))) + sum(log(linalg::diagonal(lower)));
}

Job gaussian_process(const Settings& settings) {
  const Tensor x = random::uniform({settings.batch.value_or(1500)}, 0, 10, f64);
  const Tensor y = sin(x) + 0.3 * random::normal(x.shape(), f64);
  return call(settings, value_and_grad(&gaussian_process_loss), tensor({0.0, 0.0, -2.0}, f64), x, y);
}

Tensor depthwise_loss(const Tensor& x, const Tensor& weight) {
  return sum(square(conv1d(x, weight, {.padding = 3, .groups = x.shape()[1]}))) / x.shape()[2];
}

Job depthwise(const Settings& settings) {
  const Tensor x = random::normal({settings.batch.value_or(16), settings.width.value_or(256), 512});
  return call(settings, value_and_grad<0, 1>(&depthwise_loss), x, random::uniform({x.shape()[1], 1, 7}, -0.5, 0.5));
}

Job membership(const Settings& settings) {
  const Tensor ids = random::integers({settings.batch.value_or(5'000'000)}, 0, 1'000'000);
  const auto step = [](const Tensor& a, const Tensor& b) { return isin(a, b); };
  return call(settings, step, ids, random::integers({100'000}, 0, 1'000'000));
}

Tensor reals(const Settings& settings) { return random::uniform({settings.batch.value_or(1'000'000)}, -4, 4, f64); }

Job erfc_f64(const Settings& settings) {
  return call(settings, [](const Tensor& a) { return erfc(a); }, reals(settings));
}

Job tanh_f64(const Settings& settings) {
  return call(settings, [](const Tensor& a) { return tanh(a); }, reals(settings));
}

Job set_slices(const Settings& settings) {
  const int64_t inner = settings.width.value_or(128);
  const auto step = [](const Tensor& a, const Tensor& b) {
    return at(a, {Slice(1, -1), Slice(1, -1), Slice(1, -1)}).set(b);
  };
  const Tensor grid = random::normal({inner + 2, inner + 2, inner + 2});
  return call(settings, step, grid, random::normal({inner, inner, inner}));
}

constexpr Workload table[] = {
    {"matmul-f64", "a product of f64 matrices of 1024x1024", matmul_f64},
    {"cholesky", "the Cholesky factor of an f64 matrix of 1000x1000", cholesky},
    {"solve", "an f64 system of 1,000 equations", solve},
    {"qr", "the QR decomposition of an f64 matrix of 1000x1000", qr},
    {"eigh", "the eigenvalues and eigenvectors of a symmetric f64 matrix of 1000x1000", eigh},
    {"svd", "the singular value decomposition of an f64 matrix of 1000x1000", svd},
    {"lstsq", "an f64 least-squares problem of 2,000 equations in 200 unknowns", lstsq},
    {"matmul-4x4", "10,000 products of f64 matrices of 4x4", matmul_4x4},
    {"solve-4x4", "10,000 f64 systems of 4 equations", solve_4x4},
    {"cholesky-4x4", "the Cholesky factors of 10,000 f64 matrices of 4x4", cholesky_4x4},
    {"gp", "the likelihood of a Gaussian process on 1,500 points, and its gradient, in f64", gaussian_process},
    {"erfc-f64", "erfc of a million f64 values", erfc_f64},
    {"tanh-f64", "tanh of a million f64 values", tanh_f64},
    {"depthwise", "a depthwise convolution of 16x256x512 by 7 taps, and both its gradients", depthwise},
    {"isin", "which of 5 million integers are among 100,000 others", membership},
    {"set-slices", "at().set of the inner 128x128x128 of an f32 grid", set_slices},
    {"matmul-bf16", "a product of bf16 matrices of 1024x1024", matmul_bf16},
};

}  // namespace

std::span<const Workload> array_workloads() { return table; }

}  // namespace reel::bench
