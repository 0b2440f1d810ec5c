// Writing through NumPy's indices, which `x[...]` reads through; and other ops that place whole slices by position.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

/// Some elements of a tensor. Each method gives a copy of the whole tensor in which they are changed. The value
/// broadcasts to the shape of `x[indices]`, and takes the dtype of `x`.
class [[nodiscard]] IndexedTensor {
 public:
  IndexedTensor(Tensor x, std::vector<Index> indices) : x_(std::move(x)), indices_(std::move(indices)) {}

  /// Of repeated indices the last wins, and it alone gets a gradient.
  [[nodiscard]] Tensor set(Operand value) const;

  /// Repeated indices all count. Tied extremes share the gradient evenly.
  [[nodiscard]] Tensor add(Operand value) const;
  [[nodiscard]] Tensor max(Operand value) const;
  [[nodiscard]] Tensor min(Operand value) const;

 private:
  Tensor x_;
  std::vector<Index> indices_;
};

/// Some elements of a Variable. Each method is one atomic write, in place if nothing else holds the buffer.
class [[nodiscard]] IndexedVariable {
 public:
  IndexedVariable(const Variable& variable, std::vector<Index> indices)
      : variable_(variable), indices_(std::move(indices)) {}

  void assign(Operand value) const;
  void assign_add(Operand value) const;
  void assign_max(Operand value) const;

 private:
  Variable variable_;
  std::vector<Index> indices_;
};

/// `at(x, {rows, Slice(0, 2)}).set(0)` is NumPy's `x[rows, :2] = 0` on a copy, and `at(w, rows).assign(0)` in place.
IndexedTensor at(const Tensor& x, std::initializer_list<Index> indices);
IndexedTensor at(const Tensor& x, const Index& index);
IndexedVariable at(const Variable& x, std::initializer_list<Index> indices);
IndexedVariable at(const Variable& x, const Index& index);

/// For a list that is built at run time.
IndexedTensor at(const Tensor& x, std::span<const Index> indices);
IndexedVariable at(const Variable& x, std::span<const Index> indices);

/// Each slice along `axis`, `count` times in a row; or as many times as its element of `counts` says, so that the
/// result's shape depends on data. Without an axis, `x` is flattened.
Tensor repeat(const Tensor& x, int64_t count, std::optional<int64_t> axis = {});
Tensor repeat(const Tensor& x, const Tensor& counts, std::optional<int64_t> axis = {});

}  // namespace reel

#pragma GCC visibility pop
