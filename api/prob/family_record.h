// All that is known of one family of distributions. Family checks the parameters and the support, and chooses the
// dtype, so a formula sees tensors of one dtype, and only values that `support` does not exclude.
#pragma once

#include "reel/prob/density.h"
#include "reel/prob/signature.h"

namespace reel::prob::detail {

struct FamilyRecord {
  Signature signature;
  const Domain* support = &domain::real;
  int64_t event_ndim = 0;

  /// Whether it is computed in f64, because its terms cancel at large parameters.
  bool wide = false;

  /// A family has one of these. `log_rest` takes the logarithms of what may be 0 through `Zeros`.
  Formula<Tensor> log_prob = {};
  Formula<Zeros*, Tensor> log_rest = {};

  /// The usual and cheaper form of `log_rest`, for sizes that are known to be at most `large_size`. The sizes are so
  /// many of the first parameters, or if that is 0 the value.
  Formula<Zeros*, Tensor> small_log_rest = {};
  size_t sizes = 0;

  /// It gets the shape of the result.
  Formula<Shape> sample;

  /// Those that have no closed form are left out. For a positive x, `mean_log` is the mean of log(x), and
  /// `jensen_gap` is how far that lies under the logarithm of a finite mean.
  Formula<> mean = {}, variance = {}, entropy = {}, mean_log = {}, jensen_gap = {};

  /// For a family whose parameters can be given in several ways: the forms that are the same for all ways. Each has
  /// `form_ndim` axes after those of the batch.
  std::array<Formula<>, 6> forms = {};
  int64_t form_ndim = 0;

  /// The divergence from another of the family, in f64. It gets the parameters of one and then of the other; or, if
  /// `kl_forms` is not 0, so many of their first forms.
  Formula<> kl = {};
  size_t kl_forms = 0;
};

}  // namespace reel::prob::detail
