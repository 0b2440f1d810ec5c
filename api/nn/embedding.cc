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
  const TensorSpec spec = checked_spec("Embedding", shape, options.dtype);
  const std::optional<int64_t> padding = resolve_row(options.padding_idx, shape[0]);
  return initial_random(spec, [&] {
    const Tensor values = random::normal(shape, options.dtype);
    return padding ? where(expand_dims(arange(shape[0]), 1) == *padding, 0, values) : values;
  });
}

Tensor rows_of(const Tensor& table, const Tensor& labels) {
  return gather_by_label(table, reshape(labels, with_size(Shape(table.shape().size(), 1), 0, labels.size())), 0);
}

}  // namespace

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : MatrixLayer(initial_table({num_embeddings, embedding_dim}, options)),
      padding_row_(resolve_row(options.padding_idx, num_embeddings)) {}

Tensor Embedding::operator()(const Tensor& indices) const try {
  if (!is_integer(indices.dtype())) fail("Embedding: the input is {}, but must be integers", indices.spec());
  std::optional<QuantizedMatrix> stored = quantized_weight();
  const Tensor table = stored ? stored->codes : weight.value();
  const Tensor labels = as_labels("Embedding", indices, table.shape()[0]);
  Tensor rows = rows_of(table, labels);
  if (stored)
    rows = dequantize({rows, rows_of(stored->ranges, labels), stored->bits, stored->columns},
                      weight_format->value().dtype());
  rows = reshape(rows, followed_by(labels.shape(), {rows.shape().begin() + 1, rows.shape().end()}));
  if (!padding_row_) return rows;
  return where(expand_dims(labels, -1) == *padding_row_, stop_gradient(rows), rows);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "Embedding", weight);
}

Tensor Embedding::as_linear(const Tensor& x) const try { return multiply(x); } catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "Embedding", weight);
}

}  // namespace reel::nn
