// FamilyRecord: the formulas that define one family of distributions. The class Family checks the parameters and the
// support, and chooses the dtype. So a formula sees tensors of one dtype, and no value that `support` excludes.
#pragma once

#include "reel/prob/density.h"
#include "reel/prob/signature.h"

namespace reel::prob::detail {

struct FamilyRecord {
  Signature signature;
  const Domain* support = &domain::real;
  int64_t event_ndim = 0;

  /// Whether the formulas run in f64, because their terms cancel at large parameters.
  bool wide = false;

  /// A family has exactly one of these two. `log_rest` takes each logarithm of a value that may be 0 through `Zeros`.
  Formula<Tensor> log_prob = {};
  Formula<Zeros*, Tensor> log_rest = {};

  /// A cheaper form of `log_rest`, for sizes that are known to be at most `large_size`. The sizes are the first `sizes`
  /// parameters. If `sizes` is 0, the size is the value itself.
  Formula<Zeros*, Tensor> small_log_rest = {};
  size_t sizes = 0;

  /// Returns draws of the given shape.
  Formula<Shape> sample;

  /// A formula with no closed form is left out. For a positive x, `mean_log` is the mean of log(x). `jensen_gap` is
  /// log(mean) - mean_log, where the mean is finite.
  Formula<> mean = {}, variance = {}, entropy = {}, mean_log = {}, jensen_gap = {};

  /// For a family whose parameters can be given in several ways: standard forms that do not depend on the way. Each
  /// form has `form_ndim` axes after those of the batch.
  std::array<Formula<>, 6> forms = {};
  int64_t form_ndim = 0;

  /// The KL divergence between two members of the family, in f64. It takes the first member's parameters, and then the
  /// second's. If `kl_forms` is not 0, it takes the first `kl_forms` forms of each instead.
  Formula<> kl = {};
  size_t kl_forms = 0;
};

}  // namespace reel::prob::detail
