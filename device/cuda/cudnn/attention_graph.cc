// cuDNN has no single operation for attention that takes masks. It chooses its fused kernels by recognising these exact
// sequences of operations. So leaving out or moving a step may leave no engine, even if no value changes.
// tests/gpu/cudnn asks the real library whether it recognises the sequences.
#include "reel/device/cuda/cudnn/attention_graph.h"

#include <algorithm>
#include <cmath>

#include "reel/ops/networks/attention_call.h"

namespace reel::cuda::cudnn {
namespace {

TensorSpec dense(const Shape& shape, DType dtype = DType::f32) {
  return TensorSpec::row_major("attention", shape, dtype);
}

// cuDNN needs contiguous features, and each row of them aligned to 16 bytes. A tensor that is mostly gaps is made
// contiguous too. That bounds the scratch memory that is reserved in case the tensor is misaligned.
void make_readable(TensorSpec& spec) {
  bool readable = spec.strides[3] == 1;
  for (int64_t axis = 0; axis < 3; ++axis) {
    readable &= spec.shape[axis] == 1 || (spec.strides[axis] >= spec.shape[3] && spec.strides[axis] % 8 == 0);
  }
  if (!readable || span_of(spec) > 4 * spec.size()) return spec.lay_out_row_major();
  // cuDNN also looks at the strides of axes of size 1.
  for (int64_t axis = 2; axis >= 0; --axis) {
    if (spec.shape[axis] == 1) spec.strides[axis] = spec.shape[axis + 1] * spec.strides[axis + 1];
  }
}

class Builder {
 public:
  Builder(AttentionGraph& result, KernelRequest& request, const AttentionCall& call)
      : result_(result),
        graph_(result.graph),
        request_(request),
        attrs_(call),
        dtype_(request.inputs[0].dtype),
        query_(read(call.query)),
        keys_by_columns_(read(call.query + 1, true)),
        scale_(graph_.number(static_cast<float>(attrs_.scale))),
        scores_(
            dense({query_.spec.shape[0], query_.spec.shape[1], query_.spec.shape[2], keys_by_columns_.spec.shape[3]})),
        per_query_(dense({scores_.shape[0], scores_.shape[1], scores_.shape[2], 1})) {
    if (!call.has_mask) return;
    Shape shape = request.inputs[call.mask].shape;
    shape[3] = scores_.shape[3];
    const TensorSpec bias = dense(shape, dtype_);
    result.bias = {graph_.reserve(bias), bias};
  }

  // With `only_dropout`, the one output is which weights are kept, and the attention's results go to scratch memory.
  void forward(bool only_dropout) {
    const Value scores = without_future(biased_scores());
    const Value peak = graph_.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, graph_.inner(per_query_));
    const Value exponentials = map(CUDNN_POINTWISE_EXP, {map(CUDNN_POINTWISE_SUB, {scores, peak})});
    const Value total = graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, exponentials, graph_.inner(per_query_));
    const Value log_total = map(CUDNN_POINTWISE_LOG, {total});
    graph_.pointwise(CUDNN_POINTWISE_ADD, {peak, log_total},
                     only_dropout ? temporary(per_query_) : graph_.operand(output(1), per_query_));
    Value weights = graph_.pointwise(CUDNN_POINTWISE_DIV, {exponentials, total},
                                     like_scores(attrs_.dropout > 0 ? DType::f32 : dtype_));
    if (attrs_.dropout > 0) {
      const Value kept = draw(only_dropout ? graph_.operand(output(0), scores_) : like_scores());
      const Value thinned = map(CUDNN_POINTWISE_MUL, {weights, kept});
      weights = graph_.pointwise(CUDNN_POINTWISE_MUL, {thinned, boost()}, like_scores(dtype_));
    }
    const Value value = read(2);
    Shape attended = query_.spec.shape;
    attended[3] = value.spec.shape[3];
    graph_.matmul(weights, value, only_dropout ? temporary(dense(attended, dtype_)) : write(0, 0));
  }

  void backward(bool deterministic) {
    const std::optional<Value> kept = attrs_.dropout > 0 ? std::optional(draw(like_scores())) : std::nullopt;
    const std::optional<Value> factor = kept ? std::optional(boost()) : std::nullopt;
    const auto times = [&](const Value& x, const std::optional<Value>& y) {
      return y ? map(CUDNN_POINTWISE_MUL, {x, *y}) : x;
    };

    // `mean` is the weighted mean of the weights' gradient, without dropout's factor.
    const Value grad = read(0), attended = read(4);
    const Value products = map(CUDNN_POINTWISE_MUL, {grad, attended});
    const Value sums = graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, products, graph_.inner(per_query_));
    const Value share = graph_.number(static_cast<float>(1 - attrs_.dropout));
    const Value mean = graph_.pointwise(CUDNN_POINTWISE_MUL, {sums, share}, temporary(per_query_));

    request_.inputs[5].lay_out_row_major();
    if (result_.bias) result_.logarithms = {graph_.reserve(per_query_), request_.inputs[5]};
    const Value logarithms = graph_.operand(result_.logarithms ? result_.logarithms->place : input(5), per_query_);
    const Value shifted = map(CUDNN_POINTWISE_SUB, {biased_scores(), logarithms});
    const Value weights = map(CUDNN_POINTWISE_EXP, {without_future(shifted)});
    const Value value_gradient = write(2, 3);
    graph_.matmul(graph_.transposed(times(times(weights, kept), factor), dtype_), grad, value_gradient);

    const Value values_by_columns = read(3, true);
    const Value weight_gradient = graph_.matmul(grad, values_by_columns, like_scores());
    const Value centred = map(CUDNN_POINTWISE_SUB, {times(weight_gradient, kept), mean});
    const Value score_gradient = times(times(times(centred, weights), factor), scale_);
    const Value key_gradient = write(1, 2);
    graph_.matmul(graph_.transposed(score_gradient, dtype_), query_, key_gradient);

    // Given an f32 buffer for the query's gradient, cuDNN uses its faster kernel, which sums in any order.
    const Value keys = graph_.transposed(keys_by_columns_, DType::f32), query_gradient = write(0, 1);
    const Value summed =
        graph_.matmul(score_gradient, keys, deterministic ? query_gradient : temporary(dense(query_.spec.shape)));
    if (!deterministic) graph_.pointwise(CUDNN_POINTWISE_IDENTITY, {summed}, query_gradient);
  }

 private:
  Value read(size_t position, bool by_columns = false) {
    TensorSpec& spec = request_.inputs[position];
    make_readable(spec);
    return graph_.operand(input(position), by_columns ? swapped(spec) : spec);
  }

  // Gives an output the axis order of the input `like`, so that heads that were split off the features can be merged
  // without a copy.
  Value write(size_t position, size_t like) {
    make_readable(request_.inputs[like]);
    request_.outputs[position].lay_out(request_.inputs[like].axis_order());
    return graph_.operand(output(position), request_.outputs[position]);
  }

  Value temporary(const TensorSpec& spec) { return graph_.operand(graph_.reserve(spec), spec); }
  Value like_scores(DType dtype = DType::f32) { return graph_.inner(dense(scores_.shape, dtype)); }

  Value map(cudnnPointwiseMode_t mode, const std::vector<Value>& inputs) {
    return graph_.pointwise(mode, inputs, graph_.inner(dense(inputs[0].spec.shape)));
  }

  // Fills `kept` with a 1 for each weight that dropout keeps.
  Value draw(const Value& kept) {
    const TensorSpec word = dense({1, 1, 1, 1}, DType::i64);
    const Place seed = graph_.reserve(word), offset = graph_.reserve(word);
    result_.seed = {seed, word};
    result_.offset = {offset, word};
    const Value first = graph_.operand(seed, word), second = graph_.operand(offset, word);
    return graph_.bernoulli(1 - attrs_.dropout, first, second, kept);
  }

  Value boost() { return graph_.number(static_cast<float>(attrs_.boost())); }

  Value biased_scores() {
    Value scores = map(CUDNN_POINTWISE_MUL, {graph_.matmul(query_, keys_by_columns_, like_scores()), scale_});
    if (!result_.bias) return scores;
    // cuDNN broadcasts over the batch and the heads. One row for all queries is given a stride of 0.
    TensorSpec bias = result_.bias->spec;
    if (std::exchange(bias.shape[2], scores_.shape[2]) == 1) bias.strides[2] = 0;
    return map(CUDNN_POINTWISE_ADD, {scores, graph_.operand(result_.bias->place, bias)});
  }

  Value without_future(const Value& scores) {
    if (!attrs_.causal) return scores;
    const Value query = graph_.positions(scores, 2), key = graph_.positions(scores, 3);
    const Value seen = graph_.pointwise(CUDNN_POINTWISE_CMP_GE, {query, key}, like_scores(DType::boolean));
    return map(CUDNN_POINTWISE_BINARY_SELECT, {scores, graph_.number(-INFINITY), seen});
  }

  AttentionGraph& result_;
  Graph& graph_;
  KernelRequest& request_;
  AttentionCall attrs_;
  DType dtype_;
  Value query_, keys_by_columns_, scale_;
  TensorSpec scores_, per_query_;
};

}  // namespace

AttentionGraph::AttentionGraph(KernelRequest& request, bool deterministic) {
  const bool only_dropout = &request.op == &prim::attention_dropout;
  AttentionCall call(only_dropout ? prim::extended_attention : request.op, request.attrs, request.inputs.size());
  if (only_dropout) call.causal = false;  // A causal kernel skips the tiles of the future.
  Builder builder(*this, request, call);
  call.is_backward ? builder.backward(deterministic) : builder.forward(only_dropout);
}

}  // namespace reel::cuda::cudnn
