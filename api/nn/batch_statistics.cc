#include "reel/nn/batch_statistics.h"

#include <atomic>

#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel::nn {
namespace {

constinit std::atomic<SharedStatistics::Stack> stack_ranks = nullptr;

const Mode& sharing() {
  static const auto& mode = *new Mode("batch norm over all ranks", 0);  // Never destroyed, so that it works at exit.
  return mode;
}

}  // namespace

SharedStatistics::SharedStatistics(Stack stack) : scope_(sharing(), 1) { stack_ranks = stack; }

// Each rank sends its count, mean and variance, and these are combined in f64 by the formula of Chan, Golub and
// LeVeque. All sums are taken relative to a rough mean, so a large mean costs no digits.
std::optional<SharedStatistics::Result> SharedStatistics::normalize(const Tensor& x, const NormOptions& options) {
  if (sharing().get() == 0) return std::nullopt;
  const int64_t channels = x.shape()[1];
  Shape axes{0}, along_channels{channels};
  for (int64_t axis = 2; axis < x.ndim(); ++axis) {
    axes.push_back(axis);
    along_channels.push_back(1);
  }
  const Tensor wide = in_compute_dtype(x), rough = stop_gradient(mean(wide, axes));
  const Tensor centred = wide - reshape(rough, along_channels);
  const Tensor residual = mean(centred, axes).astype(DType::f64);
  const Tensor all = stack_ranks.load()(
      stack({full({channels}, x.size() / channels, DType::f64, x.device()), rough.astype(DType::f64) + residual,
             mean(square(centred), axes).astype(DType::f64) - square(residual)}));

  const std::vector<Tensor> columns = unstack(all, 1);
  const Tensor counts = stop_gradient(columns[0]), count = sum(counts, 0), shares = counts / count;
  const Tensor common_mean = sum(shares * columns[1], 0);
  const Tensor variance = sum(shares * (columns[2] + square(columns[1] - common_mean)), 0);
  const auto narrow = [&](const Tensor& statistic) { return statistic.astype(wide.dtype()); };
  const auto widened = [](const Tensor& given) { return given.defined() ? in_compute_dtype(given) : given; };
  const Tensor output = batch_norm(centred, narrow(common_mean - rough.astype(DType::f64)), narrow(variance),
                                   {widened(options.weight), widened(options.bias), options.eps});
  return Result{output.astype(x.dtype()), narrow(stop_gradient(common_mean)),
                narrow(stop_gradient(variance * count / (count - 1)))};
}

}  // namespace reel::nn
