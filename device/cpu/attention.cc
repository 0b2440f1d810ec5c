// f32 attention, one block of queries at a time. Only that block's scores exist. They stay in the cache from the
// product that computes them to the product that uses them. Causal products skip what lies above the diagonal.
//
// The backward pass recomputes each softmax, because the saved log-sum-exp has lost all its digits in a row that a
// large finite mask covers.

#include <algorithm>
#include <atomic>
#include <cmath>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/matmul_loop.h"
#include "reel/device/cpu/simd/softmax_loops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// A run of queries in one head.
struct Block {
  int64_t batch, head, first, rows;
  int64_t keys;   // The number of keys that any of the queries sees.
  float* packed;  // Scratch memory for products.
};

class Attention {
 public:
  // `query` and `mask` are positions among the inputs.
  Attention(KernelRequest& request, size_t query, size_t mask)
      : attrs_(request.attrs.as<AttentionAttrs>()), query_(query), mask_(mask), backward_(query > 0) {
    for (size_t i = 0; i < query + 3; ++i) {
      TensorSpec& spec = request.inputs[i];  // Heads that are slices of one projection are read in place.
      if (spec.strides[3] != 1 || spec.strides[2] < spec.shape[3]) spec.lay_out_row_major();
    }
    // If an input's heads are interleaved, so are those of its result. Merging the heads then takes no copy.
    for (size_t i = 0; i < (backward_ ? 3 : 1); ++i) {
      const Strides& strides = request.inputs[query + i].strides;
      if (strides[1] < strides[2]) request.outputs[i].lay_out({0, 2, 1, 3});
    }
    inputs_ = request.inputs;
    outputs_ = request.outputs;
    shape_ = inputs_[query].shape;
    keys_ = inputs_[query + 1].shape[2];
    if (mask < inputs_.size())
      mask_strides_ = broadcast_strides(inputs_[mask], {shape_[0], shape_[1], shape_[2], keys_});
    // Each block packs the keys again, so blocks are as tall as the cache allows.
    block_rows_ = keys_ <= 256 ? even_part(shape_[2], 128) : std::min<int64_t>(shape_[2], 96);
    // With an odd number of cache lines in a row, the scores of a column do not compete for cache sets.
    stride_ = 16 * (parts_of(keys_, 16) | 1);
    // The gradients of a head's keys add up over its blocks, so in the backward pass a task is a whole head.
    task_rows_ = backward_ ? shape_[2] : block_rows_;
    tasks_per_head_ = (shape_[2] + task_rows_ - 1) / task_rows_;
    tasks_ = shape_[0] * shape_[1] * tasks_per_head_;
    const int64_t rows = block_rows_, features = std::max(shape_[3], inputs_[query + 2].shape[3]);
    packed_floats_ =
        std::max({matmul_.scratch_floats({rows, keys_, features}), matmul_.scratch_floats({rows, features, keys_}),
                  backward_ ? matmul_.scratch_floats({keys_, features, rows, Matrix().transposed()}) : 0});
    packed_floats_ = parts_of(packed_floats_, 16) * 16;
    const int64_t work = shape_[0] * shape_[1] * shape_[2] * keys_;
    workers_ = std::clamp<int64_t>(work / 4096, 1, std::min<int64_t>(tasks_, usable_threads()));
  }

  size_t scratch_bytes() const { return workers_ * floats_per_worker() * sizeof(float); }

  void operator()(const Buffers& buffers) const {
    std::atomic<int64_t> next = 0;
    parallel_for(workers_, 1, [&](int64_t worker, int64_t /*end*/) {
      float* scratch = static_cast<float*>(buffers.scratch) + worker * floats_per_worker();
      for (int64_t task = next++; task < tasks_; task = next++) run_task(buffers, task, scratch);
    });
  }

 private:
  int64_t floats_per_worker() const { return packed_floats_ + (backward_ ? 2 : 1) * block_rows_ * stride_; }

  // The three kinds of product. Each has a matrix of scores, which has a row for each query and a column for each key.

  // scores = scale * by_query * by_key^T
  void compare(const Block& block, Matrix by_query, Matrix by_key, int64_t features, Matrix scores,
               double scale) const {
    multiply(block, {block.rows, block.keys, features, by_query, by_key.transposed(), scores}, scale,
             {Triangle::lower_c, block.first});
  }

  // by_query = scale * scores * by_key
  void mix(const Block& block, Matrix scores, Matrix by_key, int64_t features, Matrix by_query, double scale) const {
    multiply(block, {block.rows, features, block.keys, scores, by_key, by_query}, scale,
             {Triangle::lower_a, block.first});
  }

  // by_key += scale * scores^T * by_query. The first block of a head starts the sum.
  void spread(const Block& block, Matrix scores, Matrix by_query, int64_t features, Matrix by_key, double scale) const {
    const bool starts = block.first == 0;
    for (int64_t key = block.keys; starts && key < keys_; ++key) std::fill_n(by_key.at(key), features, 0.0F);
    multiply(block,
             {block.keys, features, block.rows, scores.transposed(), by_query, by_key, starts ? Matrix{} : by_key},
             scale, {Triangle::upper_a, -block.first});
  }

  void multiply(const Block& block, Product product, double scale, Triangle if_causal) const {
    product.scale = static_cast<float>(scale);
    if (attrs_.causal) product.triangle = if_causal;
    matmul_.run(product, block.packed);
  }

  static Matrix matrix_of(const TensorSpec& spec, const void* data, const Block& block, int64_t row) {
    const int64_t offset = block.batch * spec.strides[0] + block.head * spec.strides[1] + row * spec.strides[2];
    return Matrix::over(static_cast<const float*>(data) + offset, spec.strides[2]);
  }
  Matrix input(const Buffers& buffers, size_t i, const Block& block, int64_t row = 0) const {
    return matrix_of(inputs_[i], buffers.inputs[i], block, row);
  }
  Matrix output(const Buffers& buffers, size_t i, const Block& block, int64_t row = 0) const {
    return matrix_of(outputs_[i], buffers.outputs[i], block, row);
  }

  void run_task(const Buffers& buffers, int64_t task, float* scratch) const {
    const int64_t head = task / tasks_per_head_, begin = task % tasks_per_head_ * task_rows_;
    Block block{.batch = head / shape_[1], .head = head % shape_[1], .packed = scratch};
    for (block.first = begin; block.first < std::min(begin + task_rows_, shape_[2]); block.first += block_rows_) {
      block.rows = std::min(block_rows_, shape_[2] - block.first);
      block.keys = attrs_.causal ? std::min(keys_, block.first + block.rows) : keys_;
      const Scores scores{scratch + packed_floats_, block.rows, block.keys, stride_,
                          attrs_.causal ? block.first + 1 : keys_};
      weigh(buffers, block, scores);
      backward_ ? backward(buffers, block, scores) : forward(buffers, block, scores);
    }
  }

  void weigh(const Buffers& buffers, const Block& block, const Scores& scores) const {
    const Matrix rows = Matrix::over(scores.first, stride_);
    compare(block, input(buffers, query_, block, block.first), input(buffers, query_ + 1, block), shape_[3], rows,
            attrs_.scale);
    for (int64_t i = 0; mask_ < inputs_.size() && i < block.rows; ++i) {
      apply_mask(buffers, block, block.first + i, rows.at(i), scores.seen(i));
    }
    loops_.weigh(scores, backward_ ? nullptr : output(buffers, 1, block, block.first).first);
  }

  void apply_mask(const Buffers& buffers, const Block& block, int64_t position, float* row, int64_t count) const {
    const int64_t start = block.batch * mask_strides_[0] + block.head * mask_strides_[1] + position * mask_strides_[2];
    const int64_t step = mask_strides_[3];
    if (inputs_[mask_].dtype == DType::boolean) {
      const uint8_t* seen = buffers.input<uint8_t>(mask_) + start;
#pragma omp simd
      for (int64_t j = 0; j < count; ++j) row[j] = seen[j * step] ? row[j] : -INFINITY;
    } else {
      const float* bias = buffers.input<float>(mask_) + start;
#pragma omp simd
      for (int64_t j = 0; j < count; ++j) row[j] += bias[j * step];
    }
  }

  void forward(const Buffers& buffers, const Block& block, const Scores& weights) const {
    mix(block, Matrix::over(weights.first, stride_), input(buffers, 2, block), inputs_[2].shape[3],
        output(buffers, 0, block, block.first), 1);
  }

  void backward(const Buffers& buffers, const Block& block, const Scores& scores) const {
    const int64_t features = shape_[3], value_features = inputs_[3].shape[3];
    const Matrix grad = input(buffers, 0, block, block.first);
    const Matrix weights = Matrix::over(scores.first, stride_), gradients = weights.from(block.rows);
    spread(block, weights, grad, value_features, output(buffers, 2, block), 1);
    compare(block, grad, input(buffers, 3, block), value_features, gradients, 1);
    loops_.pull_back(scores, gradients.first);
    mix(block, gradients, input(buffers, 2, block), features, output(buffers, 0, block, block.first), attrs_.scale);
    spread(block, gradients, input(buffers, 1, block, block.first), features, output(buffers, 1, block), attrs_.scale);
  }

  AttentionAttrs attrs_;
  size_t query_, mask_;
  bool backward_;
  Specs inputs_, outputs_;
  Shape shape_;  // Of the query.
  Strides mask_strides_;
  int64_t keys_, block_rows_, stride_, packed_floats_, task_rows_, tasks_per_head_, tasks_, workers_;
  AttentionLoops loops_ = attention_loops();
  MatmulLoop matmul_ = matmul_loop();
};

Kernel prepare_attention(KernelRequest& request) {
  const Attention attention = &request.op == &prim::attention ? Attention(request, 0, 3) : Attention(request, 1, 6);
  return {.run = attention, .scratch_bytes = attention.scratch_bytes(), .implementation = "Highway blocks"};
}

}  // namespace

extern constinit const KernelTable attention_kernels = {
    {&prim::attention, prepare_attention, Takes::f32},
    {&prim::attention_backward, prepare_attention, Takes::f32},
};

}  // namespace reel::cpu
