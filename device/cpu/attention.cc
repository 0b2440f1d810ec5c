// Attention, one block of queries at a time. Only that block's scores exist. They stay in the cache from the product
// that computes them to the product that uses them. A block reads only the keys that its queries can see, and causal
// products skip what lies above the diagonal.
//
// The backward pass recomputes each softmax, because the saved log-sum-exp has lost all its digits in a row that a
// large finite mask covers. It also draws dropout's random numbers again.

#include <algorithm>
#include <atomic>
#include <cmath>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/attention_loops.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/matmul_loop.h"
#include "reel/device/cpu/simd/philox.h"
#include "reel/ops/networks/attention_call.h"

namespace reel::cpu {
namespace {

// A run of queries in one head, and the run of keys that any of them sees.
struct Block {
  int64_t batch, head;
  int64_t first, rows;
  int64_t first_key, keys;
  int64_t place;  // The position of the first query, counted from the first key.
};

template <class T>
class Attention {
 public:
  explicit Attention(KernelRequest& request) : call_(request.op, request.attrs, request.inputs.size()) {
    choose_layouts(request);
    inputs_ = request.inputs;
    outputs_ = request.outputs;
    shape_ = inputs_[call_.query].shape;
    const Shape& values = inputs_[call_.query + 2].shape;
    group_ = shape_[1] / values[1];
    stream_batch_ = call_.dropout > 0 ? shape_[0] / inputs_[call_.states].shape[0] : 1;
    keys_ = values[2];
    value_features_ = values[3];
    if (call_.has_mask)
      mask_strides_ = broadcast_strides(inputs_[call_.mask], {shape_[0], shape_[1], shape_[2], keys_});
    // Each block packs the keys again, so blocks are as tall as the cache allows.
    block_rows_ = keys_ <= 256 ? even_part(shape_[2], 128) : std::min<int64_t>(shape_[2], 96);
    const int64_t reach = call_.window > 0 ? std::min(keys_, block_rows_ + 2 * call_.window) : keys_;
    // With an odd number of cache lines in a row, the scores of a column do not compete for cache sets.
    stride_ = line * (parts_of(reach, line) | 1);
    // The gradients of a head of keys add up over all its queries, so in the backward pass those are one task.
    blocks_per_head_ = parts_of(shape_[2], block_rows_);
    blocks_per_task_ = call_.is_backward ? group_ * blocks_per_head_ : 1;
    tasks_ = shape_[0] * shape_[1] * blocks_per_head_ / blocks_per_task_;
    workers_ = std::clamp<int64_t>(shape_[0] * shape_[1] * shape_[2] * reach / 4096, 1,
                                   std::min<int64_t>(tasks_, usable_threads()));

    const int64_t rows = block_rows_, features = std::max(shape_[3], value_features_);
    const int64_t packed =
        std::max({matmul_.scratch_size({rows, reach, features}), matmul_.scratch_size({rows, features, reach}),
                  call_.is_backward ? matmul_.scratch_size({reach, features, rows, Matrix<T>().transposed()}) : 0});
    reserve_scratch(worker_bytes_, packed * sizeof(T));
    scores_at_ = reserve_scratch(worker_bytes_, (call_.is_backward ? 2 : 1) * rows * stride_ * sizeof(T));
    numbers_at_ = reserve_scratch(worker_bytes_, call_.dropout > 0 ? rows * (stride_ + line) * sizeof(float) : 0);
    widened_at_ = reserve_scratch(worker_bytes_, widen_ ? reach * features * sizeof(T) : 0);
  }

  size_t scratch_bytes() const { return workers_ * worker_bytes_; }

  void operator()(const Buffers& buffers) const {
    std::atomic<int64_t> next = 0;
    parallel_for(workers_, 1, [&](int64_t worker, int64_t /*end*/) {
      const Buffers own{buffers.inputs, buffers.outputs, advance(buffers.scratch, worker, worker_bytes_)};
      for (int64_t task = next++; task < tasks_; task = next++) run_task(own, task);
    });
  }

 private:
  static constexpr int64_t line = 64 / sizeof(T);

  void choose_layouts(KernelRequest& request) {
    // Most of a cache may be unused, so its f16 or bf16 keys and values are converted only as they are read.
    const DType stored = request.inputs[call_.query].dtype;
    if (is_half(stored) && call_.has_lengths && !call_.is_backward) widen_ = convert_loop(stored, DType::f32);
    for (size_t i = 0; i < request.inputs.size(); ++i) {
      TensorSpec& spec = request.inputs[i];
      if (!widen_ || (i != 1 && i != 2)) convert_to(spec, compute_dtype(spec.dtype));
      // Heads that are slices of one projection are read in place.
      const bool has_heads = i < call_.query + 3;
      if (has_heads ? spec.strides[3] != 1 || spec.strides[2] < spec.shape[3] : is_integer(spec.dtype)) {
        spec.lay_out_row_major();
      }
    }
    for (TensorSpec& output : request.outputs) output.dtype = compute_dtype(output.dtype);
    // If an input's heads are interleaved, so are those of its result. Merging the heads then takes no copy.
    for (size_t i = 0; i < (call_.is_backward ? 3 : 1); ++i) {
      const Strides& strides = request.inputs[call_.query + i].strides;
      if (strides[1] < strides[2]) request.outputs[i].lay_out({0, 2, 1, 3});
    }
  }

  static int64_t offset_of(const TensorSpec& spec, const Block& block, int64_t head, int64_t row) {
    return block.batch * spec.strides[0] + head * spec.strides[1] + row * spec.strides[2];
  }
  static Matrix<T> by_query(const TensorSpec& spec, const void* data, const Block& block) {
    return Matrix<T>::over(static_cast<const T*>(data) + offset_of(spec, block, block.head, block.first),
                           spec.strides[2]);
  }
  Matrix<T> by_key(const TensorSpec& spec, const void* data, const Block& block) const {
    const int64_t offset = offset_of(spec, block, block.head / group_, block.first_key);
    return Matrix<T>::over(advance(data, offset, itemsize(spec.dtype)), spec.strides[2]);
  }

  // The block's keys or values. The keys must have been used before the values are asked for.
  Matrix<T> keys_in(const Buffers& buffers, size_t input, const Block& block) const {
    const TensorSpec& spec = inputs_[input];
    const Matrix<T> stored = by_key(spec, buffers.inputs[input], block);
    if (!widen_) return stored;
    const Matrix<T> wide = Matrix<T>::over(advance(buffers.scratch, 1, widened_at_), spec.shape[3]);
    const int64_t together = spec.strides[2] == spec.shape[3] ? block.keys : 1;
    for (int64_t key = 0; key < block.keys; key += together) {
      widen_(advance(stored.first, key * spec.strides[2], itemsize(spec.dtype)), wide.at(key),
             together * spec.shape[3]);
    }
    return wide;
  }

  void multiply(const Buffers& buffers, Product<T> product, double scale, Triangle if_causal) const {
    product.scale = static_cast<T>(scale);
    if (call_.causal) product.triangle = if_causal;
    matmul_.run(product, static_cast<T*>(buffers.scratch));
  }

  // The three kinds of product. Each has a matrix of scores, which has a row for each query and a column for each key.

  // scores = scale * queries * keys^T, where those two are any inputs with a row for each query and for each key.
  void compare(const Buffers& buffers, const Block& block, size_t queries, size_t keys, Matrix<T> scores,
               double scale) const {
    multiply(
        buffers,
        {block.rows, block.keys, inputs_[keys].shape[3], by_query(inputs_[queries], buffers.inputs[queries], block),
         keys_in(buffers, keys, block).transposed(), scores},
        scale, {Triangle::lower_c, block.place});
  }

  // The first output = scale * scores * keys
  void mix(const Buffers& buffers, const Block& block, Matrix<T> scores, size_t keys, double scale) const {
    multiply(buffers,
             {block.rows, inputs_[keys].shape[3], block.keys, scores, keys_in(buffers, keys, block),
              by_query(outputs_[0], buffers.outputs[0], block)},
             scale, {Triangle::lower_a, block.place});
  }

  // An output += scale * scores^T * queries
  void spread(const Buffers& buffers, const Block& block, Matrix<T> scores, size_t queries, size_t output, double scale,
              bool starts_sum) const {
    const Matrix<T> sums = by_key(outputs_[output], buffers.outputs[output], block);
    multiply(buffers,
             {block.keys, inputs_[queries].shape[3], block.rows, scores.transposed(),
              by_query(inputs_[queries], buffers.inputs[queries], block), sums, starts_sum ? Matrix<T>{} : sums},
             scale, {Triangle::upper_a, -block.place});
  }

  // Finds the keys that a block sees. Its first queries may see none, and those leave the block with results of zero.
  Block block_at(const Buffers& buffers, int64_t number) const {
    const int64_t head = number / blocks_per_head_, first = number % blocks_per_head_ * block_rows_;
    Block block{head / shape_[1], head % shape_[1], first, std::min(block_rows_, shape_[2] - first)};
    const int64_t length =
        call_.has_lengths ? std::clamp<int64_t>(buffers.input<int64_t>(call_.lengths)[block.batch], 0, call_.farthest)
                          : keys_;
    int64_t place = first + (call_.has_lengths ? length - shape_[2] : 0), end = std::min(length, keys_);
    if (call_.causal || call_.window > 0)
      end = std::min(end, place + block.rows + (call_.causal ? 0 : call_.window - 1));
    if (call_.window > 0) block.first_key = std::clamp<int64_t>(place - call_.window + 1, 0, keys_);
    block.keys = std::max<int64_t>(end - block.first_key, 0);

    const int64_t blind = block.keys == 0 ? block.rows : call_.causal ? std::max<int64_t>(-place, 0) : 0;
    for (int64_t i = 0; i < blind; ++i, ++block.first, ++place, --block.rows) {
      std::fill_n(by_query(outputs_[0], buffers.outputs[0], block).first, outputs_[0].shape[3], T{0});
      if (!call_.is_backward) *by_query(outputs_[1], buffers.outputs[1], block).first = -INFINITY;
    }
    block.place = place - block.first_key;
    return block;
  }

  void run_task(const Buffers& buffers, int64_t task) const {
    for (int64_t i = 0; i < blocks_per_task_; ++i) {
      const Block block = block_at(buffers, task * blocks_per_task_ + i);
      if (call_.is_backward && i == 0) clear_unseen(buffers, block);
      if (block.rows == 0) continue;
      const Scores<T> scores{static_cast<T*>(advance(buffers.scratch, 1, scores_at_)), block.rows, block.keys, stride_,
                             call_.causal ? block.place + 1 : block.keys};
      weigh(buffers, block, scores);
      call_.is_backward ? backward(buffers, block, scores, i == 0) : forward(buffers, block, scores);
    }
  }

  // A task's first block starts the sums of the keys that it sees. The other sums start as zeros.
  void clear_unseen(const Buffers& buffers, const Block& block) const {
    for (const size_t output : {1, 2}) {
      const Matrix<T> sums = by_key(outputs_[output], buffers.outputs[output], block);
      for (int64_t key = -block.first_key; key < keys_ - block.first_key; ++key) {
        if (key < 0 || key >= block.keys) std::fill_n(sums.at(key), outputs_[output].shape[3], T{0});
      }
    }
  }

  void weigh(const Buffers& buffers, const Block& block, const Scores<T>& scores) const {
    const Matrix<T> rows = Matrix<T>::over(scores.first, stride_);
    compare(buffers, block, call_.query, call_.query + 1, rows, call_.scale);
    for (int64_t i = 0; call_.has_mask && i < block.rows; ++i)
      apply_mask(buffers, block, i, rows.at(i), scores.seen(i));
    for (int64_t i = 0; call_.window > 0 && i < block.rows; ++i) {
      const auto at = [&](int64_t key) { return rows.at(i, std::clamp<int64_t>(key, 0, scores.seen(i))); };
      std::fill(at(0), at(block.place + i - call_.window + 1), -INFINITY);
      std::fill(at(block.place + i + call_.window), at(block.keys), -INFINITY);
    }
    loops_.weigh(scores, call_.is_backward ? nullptr : by_query(outputs_[1], buffers.outputs[1], block).first);
    for (int64_t i = 0; call_.dropout > 0 && i < block.rows; ++i) {
      const uint64_t* state = buffers.input<uint64_t>(call_.states) + 2 * (block.batch / stream_batch_);
      const int64_t first = first_weight(block, i);
      draw_(state[0], state[1] + first / 4, numbers_of(buffers, block, i) - first % 4, first % 4 + scores.seen(i));
    }
  }

  void apply_mask(const Buffers& buffers, const Block& block, int64_t i, T* row, int64_t count) const {
    const int64_t step = mask_strides_[3];
    const int64_t start = block.batch * mask_strides_[0] + block.head * mask_strides_[1] +
                          (block.first + i) * mask_strides_[2] + block.first_key * step;
    if (inputs_[call_.mask].dtype == DType::boolean) {
      const uint8_t* seen = buffers.input<uint8_t>(call_.mask) + start;
#pragma omp simd
      for (int64_t j = 0; j < count; ++j) row[j] = seen[j * step] ? row[j] : -INFINITY;
    } else {
      const T* bias = buffers.input<T>(call_.mask) + start;
#pragma omp simd
      for (int64_t j = 0; j < count; ++j) row[j] += bias[j * step];
    }
  }

  // The position of a row's first weight among all those of its random stream.
  int64_t first_weight(const Block& block, int64_t i) const {
    return ((block.batch % stream_batch_ * shape_[1] + block.head) * shape_[2] + block.first + i) * keys_ +
           block.first_key;
  }

  // The generator makes four numbers at a time, so up to three unused ones lie before these.
  float* numbers_of(const Buffers& buffers, const Block& block, int64_t i) const {
    return static_cast<float*>(advance(buffers.scratch, 1, numbers_at_)) + i * (stride_ + line) +
           first_weight(block, i) % 4;
  }

  // Applies dropout, if there is any, to a matrix of scores. Returns where the result is.
  Matrix<T> dropped(const Buffers& buffers, const Block& block, Matrix<T> from, Matrix<T> to) const {
    for (int64_t i = 0; call_.dropout > 0 && i < block.rows; ++i) {
      loops_.drop(from.at(i), to.at(i), numbers_of(buffers, block, i), block.keys, static_cast<float>(call_.dropout),
                  static_cast<T>(call_.boost()));
    }
    return call_.dropout > 0 ? to : from;
  }

  void forward(const Buffers& buffers, const Block& block, const Scores<T>& scores) const {
    const Matrix<T> weights = Matrix<T>::over(scores.first, stride_);
    mix(buffers, block, dropped(buffers, block, weights, weights), 2, 1);
  }

  void backward(const Buffers& buffers, const Block& block, const Scores<T>& scores, bool starts_sums) const {
    constexpr size_t grad = 0, query = 1, key = 2, value = 3, of_key = 1, of_value = 2;
    const Matrix<T> weights = Matrix<T>::over(scores.first, stride_), gradients = weights.from(block.rows);
    spread(buffers, block, dropped(buffers, block, weights, gradients), grad, of_value, 1, starts_sums);
    compare(buffers, block, grad, value, gradients, 1);
    loops_.pull_back(scores, dropped(buffers, block, gradients, gradients).first);
    mix(buffers, block, gradients, key, call_.scale);
    spread(buffers, block, gradients, query, of_key, call_.scale, starts_sums);
  }

  AttentionCall call_;
  Specs inputs_, outputs_;
  Shape shape_;  // Of the query.
  Strides mask_strides_;
  int64_t group_, stream_batch_, keys_, value_features_, block_rows_, stride_, blocks_per_head_, blocks_per_task_,
      tasks_, workers_;
  size_t worker_bytes_ = 0, scores_at_, numbers_at_,
         widened_at_;  // A worker's scratch memory starts with the products'.
  ConvertLoop widen_ = nullptr;
  UniformLoop draw_ = uniform_loop(DType::f32);
  AttentionLoops<T> loops_ = attention_loops<T>();
  MatmulLoop<T> matmul_ = matmul_loop<T>();
};

Kernel prepare_attention(KernelRequest& request) {
  if (std::ranges::count(request.inputs, 0, &TensorSpec::size) > 0) return {};
  return with_float_type(request.outputs[0].dtype, [&]<class T>(T) {
    const Attention<T> attention(request);
    return Kernel{.run = attention, .scratch_bytes = attention.scratch_bytes(), .implementation = "Highway blocks"};
  });
}

}  // namespace

extern constinit const KernelTable attention_kernels = {
    {&prim::attention, prepare_attention, Takes::unchanged},
    {&prim::attention_backward, prepare_attention, Takes::unchanged},
    {&prim::extended_attention, prepare_attention, Takes::unchanged},
    {&prim::extended_attention_backward, prepare_attention, Takes::unchanged},
};

}  // namespace reel::cpu
