#include "reel/ops/sets.h"

#include "reel/core/interceptor.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/cumulative.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/slicing.h"
#include "reel/ops/sorting.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// The runs of equal elements in a tensor, once it is flattened and sorted.
class Runs {
 public:
  Runs(std::string_view caller, const Tensor& x) : x_(x) {
    require_known(caller, x, "keep the shape by comparing neighbours after `sort`, or call it outside");
    const Interceptor::Bypass bypass;
    order_ = argsort(flatten(x));
    const Tensor sorted = take(flatten(x), order_, 0);
    is_start_ = concat({ones_like(sorted[Slice(0, 1)], DType::boolean), sorted[Slice(1, {})] != sorted[Slice(0, -1)]});
    starts_ = nonzero_positions(is_start_);
    indices_ = take(order_, starts_, 0);
  }

  const Tensor& indices() const { return indices_; }
  Tensor values() const { return take(flatten(x_), indices_, 0); }
  Tensor counts() const { return diff(starts_, {.append = full({1}, x_.size(), DType::i64, x_.device())}); }
  Tensor inverse_indices() const { return reshape(scatter(order_, order_, cumsum(is_start_) - 1, 0), x_.shape()); }

 private:
  Tensor x_, order_, is_start_, starts_, indices_;
};

}  // namespace

Tensor unique_values(const Tensor& x) { return Runs("unique_values", x).values(); }

UniqueCountsResult unique_counts(const Tensor& x) {
  const Runs runs("unique_counts", x);
  return {runs.values(), runs.counts()};
}

UniqueInverseResult unique_inverse(const Tensor& x) {
  const Runs runs("unique_inverse", x);
  return {runs.values(), runs.inverse_indices()};
}

UniqueAllResult unique_all(const Tensor& x) {
  const Runs runs("unique_all", x);
  return {runs.values(), runs.indices(), runs.inverse_indices(), runs.counts()};
}

Tensor isin(const Tensor& x, const Tensor& members) {
  if (members.size() == 0) return zeros_like(x, DType::boolean);
  const DType dtype = promoted("isin", x.dtype(), members.dtype());
  const Tensor sorted = sort(flatten(members.astype(dtype))), sought = x.astype(dtype);
  // Leaving the last member out of the search keeps every position in range.
  return take(sorted, searchsorted(sorted[Slice(0, -1)], sought), 0) == sought;
}

}  // namespace reel
