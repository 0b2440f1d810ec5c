#include "reel/core/dtype.h"

#include <optional>
#include <ostream>

#include "reel/core/fail.h"

namespace reel {

DType promote_types(DType a, DType b) {
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  if (detail::holds(a, b)) return a;
  if (detail::holds(b, a)) return b;
  std::optional<DType> smallest;
  for (const DType both : detail::all_dtypes) {
    if (kind_of(both) != kind_of(a) || !detail::holds(both, a) || !detail::holds(both, b)) continue;
    if (!smallest || itemsize(both) < itemsize(*smallest)) smallest = both;
  }
  if (!smallest)
    fail("cannot combine {} and {}: no integer dtype holds the values of both; convert one with astype", a, b);
  return *smallest;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << format_as(dtype); }

}  // namespace reel
