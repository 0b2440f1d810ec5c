#include "reel/nn/embedding.h"

#include "reel/core/fail.h"
#include "reel/nn/initial_values.h"
#include "reel/nn/labels.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/view.h"

namespace reel::nn {
namespace {

std::optional<int64_t> resolve_row(std::optional<int64_t> row, int64_t rows) {
  if (row && (*row < -rows || *row >= rows)) fail("Embedding: padding_idx is {}, but there are {} rows", *row, rows);
  return row && *row < 0 ? *row + rows : row;
}

Variable initial_table(const Shape& shape, const EmbeddingOptions& options) {
  const Tensor values = random::normal(checked_spec("Embedding", shape, options.dtype).shape, options.dtype);
  const std::optional<int64_t> padding = resolve_row(options.padding_idx, shape[0]);
  return Variable(padding ? where(expand_dims(arange(shape[0]), 1) == *padding, 0, values) : values);
}

}  // namespace

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : weight(initial_table({num_embeddings, embedding_dim}, options)),
      padding_row_(resolve_row(options.padding_idx, num_embeddings)) {}

Tensor Embedding::operator()(const Tensor& indices) const try {
  if (!is_integer(indices.dtype())) fail("Embedding: the input is {}, but must be integers", indices.spec());
  const Tensor table = weight;
  const Tensor labels = as_labels("Embedding", indices, table.shape()[0]);
  Shape shape = labels.shape();
  for (int64_t axis = 1; axis < table.ndim(); ++axis) shape.push_back(table.shape()[axis]);
  const Tensor column = reshape(labels, with_size(Shape(table.shape().size(), 1), 0, labels.size()));
  Tensor rows = reshape(gather_by_label(table, column, 0), shape);
  if (!padding_row_) return rows;
  return where(expand_dims(labels, -1) == *padding_row_, stop_gradient(rows), rows);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "Embedding", weight);
}

}  // namespace reel::nn
