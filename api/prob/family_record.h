// All that is known of one family of distributions. Family checks the parameters and the support, and chooses the
// dtype, so a formula sees tensors of one dtype, and only values that `support` does not exclude.
#pragma once

#include "reel/prob/signature.h"

namespace reel::prob::detail {

struct FamilyRecord {
  Signature signature;
  const Domain* support = &domain::real;
  int64_t event_ndim = 0;

  /// Whether it is computed in f64, because its terms cancel at large parameters.
  bool wide = false;

  Formula<Tensor> log_prob;

  /// It gets the shape of the result.
  Formula<Shape> sample;

  /// Those that have no closed form are left out. `mean_log` is the mean of log(x), for a positive x.
  Formula<> mean = {}, variance = {}, entropy = {}, mean_log = {};

  /// For a family whose parameters can be given in several ways: the forms that are the same for all ways. Each has
  /// `form_ndim` axes after those of the batch.
  std::array<Formula<>, 5> forms = {};
  int64_t form_ndim = 0;

  /// The divergence from another of the family, in f64. It gets the parameters of one and then of the other; or, if
  /// `kl_forms` is not 0, so many of their first forms.
  Formula<> kl = {};
  size_t kl_forms = 0;
};

}  // namespace reel::prob::detail
