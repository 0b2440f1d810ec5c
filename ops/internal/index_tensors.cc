#include "reel/ops/internal/index_tensors.h"

#include <algorithm>
#include <span>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/cumulative.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/reduction.h"
#include "reel/ops/sorting.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// The first element that, as an i64, satisfies the predicate.
std::optional<int64_t> find_element(const Tensor& integers, const auto& predicate) {
  const Interceptor::Bypass bypass;
  const Tensor dense = contiguous(integers.astype(DType::i64));
  const std::span values(static_cast<const int64_t*>(dense.node().data), static_cast<size_t>(dense.size()));
  const auto found = std::ranges::find_if(values, predicate);
  return found == values.end() ? std::nullopt : std::optional(*found);
}

}  // namespace

Tensor as_indices(std::string_view caller, const Tensor& indices) {
  if (!is_integer(indices.dtype())) fail("{}: the indices are {}, not integers", caller, indices.spec());
  if (can_cast(indices.dtype(), DType::i64)) return indices.astype(DType::i64);
  if (!is_on_host(indices)) return minimum(indices, INT64_MAX).astype(DType::i64);
  // The conversion makes exactly the values of 2^63 and more negative.
  const std::optional<int64_t> wrapped = find_element(indices, [](int64_t value) { return value < 0; });
  if (!wrapped) return indices.astype(DType::i64);
  fail("{}: {}, in {}, is out of range for any axis", caller, static_cast<uint64_t>(*wrapped), indices.spec());
}

Tensor as_labels(std::string_view caller, const Tensor& labels, int64_t count) {
  Tensor indices = as_indices(caller, labels);
  if (count < (labels.size() > 0 ? 1 : 0)) {
    fail("{}: a count of {} leaves no room for {}", caller, count, labels.spec());
  }
  if (!is_on_host(labels)) return indices;
  if (const auto bad = find_outside(labels, 0, count)) {
    fail("{}: {}, in {}, is out of range: it must be from 0 to {}", caller, *bad, labels.spec(), count - 1);
  }
  return indices;
}

bool is_on_host(const Tensor& x) { return x.device() == Device::cpu() && !is_placeholder(x); }

std::optional<int64_t> find_outside(const Tensor& integers, int64_t low, int64_t high) {
  return find_element(integers, [&](int64_t value) { return value < low || value >= high; });
}

void require_known(std::string_view caller, const Tensor& x, std::string_view remedy) {
  if (!is_placeholder(x)) return;
  fail("{}: the shape of the result depends on the values of {}, which has none under trace or vmap; {}", caller,
       x.spec(), remedy);
}

Tensor nonzero_positions(const Tensor& x) {
  const Interceptor::Bypass bypass;
  const Tensor flags = contiguous(flatten(x.astype(DType::boolean)));
  const auto count = sum(flags).item<int64_t>();
  // The nth true flag is where the running count of the flags reaches n.
  if (!is_on_host(x)) return searchsorted(cumsum(flags), arange(1, count + 1, 1, DType::i64, x.device()));

  Tensor positions = allocate(TensorSpec::row_major("nonzero", {count}, DType::i64));
  const auto* holds = static_cast<const uint8_t*>(flags.node().data);
  auto* found = static_cast<int64_t*>(positions.node().data);
  for (int64_t i = 0, next = 0; next < count; next += holds[i++]) found[next] = i;  // This form has no branch.
  return positions;
}

}  // namespace reel
