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
  // `first` is the position of the query among the inputs, and `mask` that of the mask if there is one.
  Builder(AttentionGraph& result, KernelRequest& request, size_t first, size_t mask)
      : result_(result),
        graph_(result.graph),
        request_(request),
        attrs_(request.attrs.as<AttentionAttrs>()),
        dtype_(request.inputs[0].dtype),
        query_(read(first)),
        keys_by_columns_(read(first + 1, true)),
        scale_(graph_.number(static_cast<float>(attrs_.scale))),
        scores_(
            dense({query_.spec.shape[0], query_.spec.shape[1], query_.spec.shape[2], keys_by_columns_.spec.shape[3]})),
        per_query_(dense({scores_.shape[0], scores_.shape[1], scores_.shape[2], 1})) {
    if (mask >= request.inputs.size()) return;
    Shape shape = request.inputs[mask].shape;
    shape[3] = scores_.shape[3];
    const TensorSpec bias = dense(shape, dtype_);
    result.bias = {graph_.reserve(bias), bias};
  }

  void forward() {
    const Value scores = without_future(biased_scores());
    const Value peak = graph_.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, graph_.inner(per_query_));
    const Value exponentials = map(CUDNN_POINTWISE_EXP, {map(CUDNN_POINTWISE_SUB, {scores, peak})});
    const Value total = graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, exponentials, graph_.inner(per_query_));
    const Value log_total = map(CUDNN_POINTWISE_LOG, {total});
    graph_.pointwise(CUDNN_POINTWISE_ADD, {peak, log_total}, graph_.operand(output(1), per_query_));
    const Value weights = graph_.pointwise(CUDNN_POINTWISE_DIV, {exponentials, total}, like_scores(dtype_));
    const Value value = read(2);
    graph_.matmul(weights, value, write(0, 0));
  }

  void backward(bool deterministic) {
    // `mean` is the weighted mean of the weights' gradient. The factor 1 is the share of the weights that dropout
    // keeps.
    const Value grad = read(0), attended = read(4);
    const Value products = map(CUDNN_POINTWISE_MUL, {grad, attended});
    const Value sums = graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, products, graph_.inner(per_query_));
    const Value one = graph_.number(1);
    const Value mean = graph_.pointwise(CUDNN_POINTWISE_MUL, {sums, one}, temporary(per_query_));

    request_.inputs[5].lay_out_row_major();
    if (result_.bias) result_.logarithms = {graph_.reserve(per_query_), request_.inputs[5]};
    const Value logarithms = graph_.operand(result_.logarithms ? result_.logarithms->place : input(5), per_query_);
    const Value shifted = map(CUDNN_POINTWISE_SUB, {biased_scores(), logarithms});
    const Value weights = map(CUDNN_POINTWISE_EXP, {without_future(shifted)});
    const Value value_gradient = write(2, 3);
    graph_.matmul(graph_.transposed(weights, dtype_), grad, value_gradient);

    const Value values_by_columns = read(3, true);
    const Value weight_gradient = graph_.matmul(grad, values_by_columns, like_scores());
    const Value centred = map(CUDNN_POINTWISE_SUB, {weight_gradient, mean});
    const Value score_gradient = map(CUDNN_POINTWISE_MUL, {map(CUDNN_POINTWISE_MUL, {centred, weights}), scale_});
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
  AttentionAttrs attrs_;
  DType dtype_;
  Value query_, keys_by_columns_, scale_;
  TensorSpec scores_, per_query_;
};

}  // namespace

AttentionGraph::AttentionGraph(KernelRequest& request, bool deterministic) {
  if (&request.op == &prim::attention) {
    Builder(*this, request, 0, 3).forward();
  } else {
    Builder(*this, request, 1, 6).backward(deterministic);
  }
}

}  // namespace reel::cuda::cudnn
