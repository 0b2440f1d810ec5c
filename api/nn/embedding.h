// Embedding: a table that maps integers to learnable vectors.
#pragma once

#include <optional>

#include "reel/core/default_dtype.h"
#include "reel/nn/module.h"

#pragma GCC visibility push(default)

namespace reel::nn {

struct EmbeddingOptions {
  /// A row that starts as zeros, and gets no gradient. A negative index counts from the end.
  std::optional<int64_t> padding_idx = {};
  DType dtype = default_dtype();
};

/// Replaces each integer of the input by that row of `weight`. An integer outside the table is an error. The weight is
/// [num_embeddings, embedding_dim], and is initialised from the standard normal distribution.
struct Embedding : detail::MatrixLayer {
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});

  Tensor operator()(const Tensor& indices) const;

  /// `x` times the transpose of the weight: the output layer of a model whose weights are tied.
  Tensor as_linear(const Tensor& x) const;

  Parts parts() const override {
    return {{"weight", weight}, {"weight_ranges", weight_ranges}, {"weight_format", weight_format}};
  }

 private:
  std::optional<int64_t> padding_row_;
};

}  // namespace reel::nn

#pragma GCC visibility pop
