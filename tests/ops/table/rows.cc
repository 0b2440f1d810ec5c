#include "tests/ops/table/rows.h"

namespace reel::testing {

std::span<const Row> rows() {
  static const std::vector<Row> all = [] {
    std::vector<Row> joined;
    for (const auto part :
         {basic_rows(), special_rows(), indexing_rows(), linalg_rows(), composite_rows(), recurrent_rows()}) {
      joined.insert(joined.end(), part.begin(), part.end());
    }
    return joined;
  }();
  return all;
}

}  // namespace reel::testing
