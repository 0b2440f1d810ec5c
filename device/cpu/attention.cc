// f32 attention, one block of queries at a time. Only that block's scores exist. They stay in the cache from the
// product that computes them to the product that uses them. A causal block stops at its last query's key.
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
    // If the query's heads are interleaved, so are the output's. Merging the heads then takes no copy.
    if (!backward_ && request.inputs[0].strides[1] < request.inputs[0].strides[2])
      request.outputs[0].lay_out({0, 2, 1, 3});
    inputs_ = request.inputs;
    outputs_ = request.outputs;
    shape_ = inputs_[query].shape;
    keys_ = inputs_[query + 1].shape[2];
    if (mask < inputs_.size())
      mask_strides_ = broadcast_strides(inputs_[mask], {shape_[0], shape_[1], shape_[2], keys_});
    block_rows_ = attrs_.causal && keys_ <= 256 ? 48 : 96;  // Smaller blocks follow the diagonal more closely.
    // The gradients of a head's keys add up over its blocks, so in the backward pass a task is a whole head.
    task_rows_ = backward_ ? shape_[2] : block_rows_;
    tasks_per_head_ = (shape_[2] + task_rows_ - 1) / task_rows_;
    tasks_ = shape_[0] * shape_[1] * tasks_per_head_;
    const int64_t rows = std::min(block_rows_, shape_[2]), features = std::max(shape_[3], inputs_[query + 2].shape[3]);
    packed_floats_ =
        std::max({matmul_.scratch_floats({rows, keys_, features}), matmul_.scratch_floats({rows, features, keys_}),
                  backward_ ? matmul_.scratch_floats({keys_, features, rows, Matrix().transposed()}) : 0});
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
  int64_t floats_per_worker() const {
    const int64_t scores = (backward_ ? 2 : 1) * std::min(block_rows_, shape_[2]) * keys_;
    return packed_floats_ + (scores + 15) / 16 * 16;
  }

  enum class Result : uint8_t { replaces, adds };

  // Stores scale * a * b in c, or adds it to c. `a` is m by k, and `b` is k by n.
  void multiply(const Block& block, int64_t m, int64_t n, int64_t k, double scale, Matrix a, Matrix b, Result result,
                Matrix c) const {
    matmul_.run({m, n, k, a, b, c, result == Result::adds ? c : Matrix{}, static_cast<float>(scale)}, block.packed);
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
    const Matrix scores{scratch + packed_floats_, {keys_, 1}};
    const int64_t head = task / tasks_per_head_, begin = task % tasks_per_head_ * task_rows_;
    Block block{.batch = head / shape_[1], .head = head % shape_[1], .packed = scratch};
    for (size_t i = 1; backward_ && i <= 2; ++i)
      std::fill_n(output(buffers, i, block).first, keys_ * outputs_[i].shape[3], 0.0F);
    for (block.first = begin; block.first < std::min(begin + task_rows_, shape_[2]); block.first += block_rows_) {
      block.rows = std::min(block_rows_, shape_[2] - block.first);
      block.keys = attrs_.causal ? std::min(keys_, block.first + block.rows) : keys_;
      weigh(buffers, block, scores);
      backward_ ? backward(buffers, block, scores) : forward(buffers, block, scores);
    }
  }

  void weigh(const Buffers& buffers, const Block& block, Matrix scores) const {
    multiply(block, block.rows, block.keys, shape_[3], attrs_.scale, input(buffers, query_, block, block.first),
             input(buffers, query_ + 1, block).transposed(), Result::replaces, scores);
    for (int64_t i = 0; i < block.rows; ++i) {
      const int64_t position = block.first + i;
      const int64_t seen = attrs_.causal ? std::min(block.keys, position + 1) : block.keys;
      if (mask_ < inputs_.size()) apply_mask(buffers, block, position, scores.at(i), seen);
      const float log_total = loops_.weigh(scores.at(i), seen);
      std::fill(scores.at(i) + seen, scores.at(i) + block.keys, 0.0F);
      if (!backward_) *output(buffers, 1, block, position).first = log_total;
    }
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

  void forward(const Buffers& buffers, const Block& block, Matrix weights) const {
    multiply(block, block.rows, inputs_[2].shape[3], block.keys, 1, weights, input(buffers, 2, block), Result::replaces,
             output(buffers, 0, block, block.first));
  }

  void backward(const Buffers& buffers, const Block& block, Matrix weights) const {
    const auto [batch, head, first, rows, keys, packed] = block;
    const int64_t features = shape_[3], value_features = inputs_[3].shape[3];
    const Matrix grad = input(buffers, 0, block, first), gradients{weights.at(rows), weights.strides};
    multiply(block, keys, value_features, rows, 1, weights.transposed(), grad, Result::adds, output(buffers, 2, block));
    multiply(block, rows, keys, value_features, 1, grad, input(buffers, 3, block).transposed(), Result::replaces,
             gradients);
    for (int64_t i = 0; i < rows; ++i) loops_.pull_back(weights.at(i), gradients.at(i), keys);
    multiply(block, rows, features, keys, attrs_.scale, gradients, input(buffers, 2, block), Result::replaces,
             output(buffers, 0, block, first));
    multiply(block, keys, features, rows, attrs_.scale, gradients.transposed(), input(buffers, 1, block, first),
             Result::adds, output(buffers, 1, block));
  }

  AttentionAttrs attrs_;
  size_t query_, mask_;
  bool backward_;
  Specs inputs_, outputs_;
  Shape shape_;  // Of the query.
  Strides mask_strides_;
  int64_t keys_, block_rows_, packed_floats_, task_rows_, tasks_per_head_, tasks_, workers_;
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
