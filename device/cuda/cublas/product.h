// One batch of matrix products on cuBLASLt.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "reel/core/dtype.h"
#include "reel/device/cuda/cublas/library.h"

namespace reel::cuda::cublas {

/// Equally spaced matrices, which are row-major or column-major.
struct Matrices {
  int64_t rows;
  int64_t columns;
  bool by_columns;
  int64_t leading;  ///< The stride from one row to the next. With `by_columns`, the stride from one column to the next.
  int64_t spacing;  ///< The stride from one matrix to the next.

  auto operator<=>(const Matrices&) const = default;
};

/// y = a * b + addend. `y` is row-major, and a full addend has the layout of `y`.
struct Problem {
  enum class Addend : uint8_t { none, bias, full };

  DType dtype;
  int64_t batch;
  Matrices a, b, y;
  Addend addend;

  auto operator<=>(const Problem&) const = default;
};

class Product {
 public:
  /// Asks cuBLASLt's heuristics. Every size must be from 1 to INT32_MAX.
  Product(Gpu& gpu, const Problem& problem);

  /// Whether cuBLASLt has algorithms for the problem. If it has none, do not call the methods below.
  bool is_supported() const { return !algorithms_.at(fully_aligned).empty(); }

  size_t workspace_bytes() const { return workspace_bytes_; }

  /// The operands need only the alignment of their elements: cuBLASLt is asked again for each alignment that occurs. In
  /// the first run of a graph, this times cuBLASLt's proposals on the operands, and keeps the fastest.
  void run(const void* a, const void* b, const void* addend, void* y, void* workspace);

 private:
  using Layout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;
  using Algorithms = std::vector<cublasLtMatmulHeuristicResult_t>;  // The best first.

  // These have an entry for a, b, the addend and y.
  using Operands = std::array<const void*, 4>;
  using Alignments = std::array<size_t, 4>;

  // Tensor cores need 16 bytes. Telling more apart would let the address that a block happens to get change a result.
  static constexpr Alignments fully_aligned{16, 16, 16, 16};

  Layout describe(const Matrices& matrices) const;
  Algorithms find_algorithms(const Alignments& alignments, size_t workspace_limit) const;
  size_t fastest_for(const Alignments& alignments, size_t count, const std::function<void(size_t)>& launch) const;
  void run_on_aligned_copies(Operands operands, void* workspace);

  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) const;

  Gpu& gpu_;
  cublasLtHandle_t handle_;
  Problem problem_;
  cublasComputeType_t compute_type_;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_;
  Layout a_, b_, y_;
  std::map<Alignments, Algorithms> algorithms_;
  std::array<std::shared_ptr<Storage>, 4> copies_;  // They stay, since a CUDA graph may have their addresses.
  size_t workspace_bytes_ = 0;
};

}  // namespace reel::cuda::cublas
