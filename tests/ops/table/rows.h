// The op table. A row in rows/ and one of the same name in tools/reference/*_table.py give an op every check.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "reel/core/tensor.h"

namespace reel::testing {

/// The arguments of a row. Each can be taken once, as a temporary, so the op may reuse a buffer that is not shared.
class Inputs {
 public:
  explicit Inputs(std::vector<Tensor> tensors) : tensors_(std::move(tensors)) {
    for (const Tensor& tensor : tensors_) shapes_.push_back(tensor.shape());
  }

  Tensor operator[](size_t i) { return std::move(tensors_.at(i)); }
  size_t size() const { return tensors_.size(); }

  /// The shape of an argument, whether or not it has been taken.
  const Shape& shape(size_t i) const { return shapes_.at(i); }

 private:
  std::vector<Tensor> tensors_;
  std::vector<Shape> shapes_;
};

struct Row {
  std::string_view name;
  Tensor (*function)(Inputs& x);
  bool depends_on_data = false;  ///< The result's shape depends on data, so trace and vmap refuse the row.
};

/// All rows.
std::span<const Row> rows();

/// The rows of each file in rows/.
std::span<const Row> basic_rows();
std::span<const Row> special_rows();
std::span<const Row> indexing_rows();
std::span<const Row> linalg_rows();
std::span<const Row> composite_rows();
std::span<const Row> recurrent_rows();

}  // namespace reel::testing
