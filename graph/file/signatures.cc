// Released files depend on every name here, and on the order and kind of the fields. Add to them; change none.

#include "reel/graph/file/signatures.h"

#include <algorithm>

#include "reel/autograd/custom_gradient_op.h"
#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/file/op_checks.h"
#include "reel/graph/graph_ops.h"
#include "reel/ops/attributes.h"
#include "reel/ops/primitives.h"

namespace reel::graph {
namespace {

// The fields of an op whose attributes start with a Window, but for its dilation.
Fields window_fields(const Attrs& defaults, std::initializer_list<Field> others) {
  static_assert(offsetof(ConvAttrs, window) == 0 && offsetof(PoolAttrs, window) == 0);
  Fields fields{{REEL_FIELD(pair, Window, image), REEL_FIELD(pair, Window, kernel), REEL_FIELD(pair, Window, stride),
                 REEL_FIELD(pair, Window, padding)},
                defaults};
  fields.list.insert(fields.list.end(), others);
  return fields;
}

std::vector<Signature> make_table() {
  const Fields dtype{{{"dtype", Field::Kind::dtype}}, DTypeAttr()};
  const Fields shape{{{"shape", Field::Kind::list}}};
  const Fields permutation{{{"axes", Field::Kind::list}}};
  const Fields axis{{REEL_FIELD(integer, AxisAttrs, axis)}, AxisAttrs{}};
  const Fields reduce{{REEL_FIELD(axes, ReduceAttrs, axes), REEL_FIELD(flag, ReduceAttrs, keepdims)}, ReduceAttrs{}};
  const Fields slice{{REEL_FIELD(integer, SliceAttrs, axis), REEL_FIELD(integer, SliceAttrs, extent),
                      REEL_FIELD(integer, SliceAttrs, start), REEL_FIELD(integer, SliceAttrs, count),
                      REEL_FIELD(integer, SliceAttrs, step)},
                     SliceAttrs{}};
  const Fields gather{{REEL_FIELD(integer, GatherAttrs, axis), REEL_FIELD(flag, GatherAttrs, labels)}, GatherAttrs{}};
  const Fields sort{{REEL_FIELD(integer, SortAttrs, axis), REEL_FIELD(flag, SortAttrs, descending),
                     REEL_FIELD(integer, SortAttrs, count)},
                    SortAttrs{}};
  const Fields search{{REEL_FIELD(flag, SearchAttrs, right)}, SearchAttrs{}};
  const Fields conv =
      window_fields(ConvAttrs{}, {REEL_FIELD(pair, Window, dilation), REEL_FIELD(integer, ConvAttrs, groups)});
  const Fields max_pool = window_fields(PoolAttrs{}, {});
  const Fields avg_pool = window_fields(PoolAttrs{}, {REEL_FIELD(flag, PoolAttrs, count_include_pad)});
  const Fields norm{{REEL_FIELD(real, NormAttrs, eps)}, NormAttrs{}};
  const Fields rnn{{REEL_FIELD(flag, RnnAttrs, is_lstm)}, RnnAttrs{}};
  const Fields attention{{REEL_FIELD(real, AttentionAttrs, scale), REEL_FIELD(flag, AttentionAttrs, causal)},
                         AttentionAttrs{}};
  const Fields random{{REEL_FIELD(integer, RandomAttrs, count), REEL_FIELD(dtype, RandomAttrs, dtype)}, RandomAttrs{}};
  const Fields adamw{
      {REEL_FIELD(real, AdamWAttrs, beta1), REEL_FIELD(real, AdamWAttrs, beta2), REEL_FIELD(real, AdamWAttrs, eps)},
      AdamWAttrs{}};
  const Fields scan{{REEL_FIELD(integer, ScanAttrs, xs), REEL_FIELD(integer, ScanAttrs, ys),
                     REEL_FIELD(integer, ScanAttrs, length), REEL_FIELD(flag, ScanAttrs, reverse)},
                    ScanAttrs{},
                    1};
  const Signature::Arity many(1, SIZE_MAX);

  std::vector<Signature> signatures{
      {&prim::add, 2},
      {&prim::subtract, 2},
      {&prim::multiply, 2},
      {&prim::divide, 2, check::floating},
      {&prim::floor_divide, 2},
      {&prim::remainder, 2},
      {&prim::pow, 2},
      {&prim::maximum, 2},
      {&prim::minimum, 2},
      {&prim::negative, 1},
      {&prim::abs, 1},
      {&prim::sign, 1},
      {&prim::exp, 1, check::floating},
      {&prim::log, 1, check::floating},
      {&prim::expm1, 1, check::floating},
      {&prim::log1p, 1, check::floating},
      {&prim::sqrt, 1, check::floating},
      {&prim::rsqrt, 1, check::floating},
      {&prim::sin, 1, check::floating},
      {&prim::cos, 1, check::floating},
      {&prim::erf, 1, check::floating},
      {&prim::tan, 1, check::floating},
      {&prim::asin, 1, check::floating},
      {&prim::acos, 1, check::floating},
      {&prim::atan, 1, check::floating},
      {&prim::sinh, 1, check::floating},
      {&prim::cosh, 1, check::floating},
      {&prim::asinh, 1, check::floating},
      {&prim::acosh, 1, check::floating},
      {&prim::atanh, 1, check::floating},
      {&prim::log2, 1, check::floating},
      {&prim::log10, 1, check::floating},
      {&prim::floor, 1, check::floating},
      {&prim::ceil, 1, check::floating},
      {&prim::round, 1, check::floating},
      {&prim::trunc, 1, check::floating},
      {&prim::erfc, 1, check::floating},
      {&prim::erfinv, 1, check::floating},
      {&prim::lgamma, 1, check::floating},
      {&prim::digamma, 1, check::floating},
      {&prim::atan2, 2, check::floating},
      {&prim::hypot, 2, check::floating},
      {&prim::copysign, 2, check::floating},
      {&prim::nextafter, 2, check::floating},
      {&prim::polygamma, 2, check::floating},
      {&prim::logaddexp, 2, check::floating},
      {&prim::xlogy, 2, check::floating},
      {&prim::bitwise_and, 2},
      {&prim::bitwise_or, 2},
      {&prim::bitwise_xor, 2},
      {&prim::bitwise_left_shift, 2},
      {&prim::bitwise_right_shift, 2},
      {&prim::equal, 2},
      {&prim::not_equal, 2},
      {&prim::less, 2},
      {&prim::less_equal, 2},
      {&prim::where, 3},
      {&prim::relu, 1},
      {&prim::relu_backward, 2, check::floating},
      {&prim::sigmoid, 1, check::floating},
      {&prim::sigmoid_backward, 2, check::floating},
      {&prim::tanh, 1, check::floating},
      {&prim::tanh_backward, 2, check::floating},
      {&prim::silu, 1, check::floating},
      {&prim::silu_backward, 2, check::floating},
      {&prim::softplus, 1, check::floating},
      {&prim::gelu, 1, check::floating},
      {&prim::gelu_backward, 2, check::floating},
      {&prim::gelu_tanh, 1, check::floating},
      {&prim::gelu_tanh_backward, 2, check::floating},
      {&prim::astype, 1, nullptr, dtype},
      {&prim::check_fit, 2},
      {&prim::sum, 1, check::reduction, reduce},
      {&prim::max, 1, check::reduction, reduce},
      {&prim::min, 1, check::reduction, reduce},
      {&prim::argmax, 1, check::reduction, reduce},
      {&prim::argmin, 1, check::reduction, reduce},
      {&prim::reshape, 1, nullptr, shape},
      {&prim::transpose, 1, check::transpose, permutation},
      {&prim::broadcast_to, 1, nullptr, shape},
      {&prim::stop_gradient, 1},
      {&prim::contiguous, 1},
      {&prim::slice, 1, check::slice, slice},
      {&prim::slice_backward, 1, check::slice_backward, slice},
      {&prim::concat, many, check::concat, axis},
      {&prim::gather, 2, check::gather, gather},
      {&prim::scatter_add, 3, check::scatter_add, gather},
      {&prim::scatter, 3, check::scatter_add, gather},
      {&prim::scatter_max, 3, check::scatter_add, gather},
      {&prim::prod, 1, check::reduction, reduce},
      {&prim::cumsum, 1, nullptr, axis},
      {&prim::recurrence, 2, nullptr, axis},
      {&prim::argsort, 1, nullptr, sort},
      {&prim::searchsorted, 2, nullptr, search},
      {&prim::matmul, 2, check::matmul},
      {&prim::conv2d, {2, 3}, check::conv2d, conv},
      {&prim::conv2d_backward_input, 2, check::conv2d_backward, conv},
      {&prim::conv2d_backward_weight, 2, check::conv2d_backward, conv},
      {&prim::max_pool2d, 1, check::pool, max_pool},
      {&prim::max_pool2d_backward, 3, check::max_pool_backward, max_pool},
      {&prim::avg_pool2d, 1, check::pool, avg_pool},
      {&prim::avg_pool2d_backward, 1, check::pool_backward, avg_pool},
      {&prim::batch_norm, 3, check::norm, norm},
      {&prim::batch_norm_backward, 5, check::norm_backward, norm},
      {&prim::batch_norm_inference, 5, check::norm, norm},
      {&prim::layer_norm, 3, check::norm, norm},
      {&prim::layer_norm_backward, 5, check::norm_backward, norm},
      {&prim::softmax, 1, check::softmax, axis},
      {&prim::softmax_backward, 2, check::softmax, axis},
      {&prim::log_softmax, 1, check::softmax, axis},
      {&prim::log_softmax_backward, 2, check::softmax, axis},
      {&prim::attention, {3, 4}, nullptr, attention},
      {&prim::attention_backward, {6, 7}, nullptr, attention},
      {&prim::cross_entropy, 2},
      {&prim::cross_entropy_backward, 3},
      {&prim::rnn, 5, nullptr, rnn},
      {&prim::rnn_backward, 8, nullptr, rnn},
      {&prim::random_uniform, 1, check::random_uniform, random},
      {&prim::adamw_update, 7, check::adamw_update, adamw},
      {&overwrite_op, 2},
      {&cond_op, many, nullptr, {.graphs = 2}},
      {&scan_op, many, nullptr, scan},
      {&while_op, many, nullptr, {.graphs = 1}},
      {&while_backward_op, many, nullptr, {.graphs = 2}},
      {&checkpoint_op, many, nullptr, {.graphs = 1}},
      {&recompute_op, 1},
      {&custom_gradient_op,
       many,
       nullptr,
       {{REEL_FIELD(integer, CustomGradientAttrs, arguments)}, CustomGradientAttrs{}}},
  };
  for (const Signature& signature : linalg_signatures()) signatures.push_back(signature);
  return signatures;
}

const std::vector<Signature>& table() {
  static const auto* const signatures = new std::vector(make_table());  // Never destroyed, so that it works at exit.
  return *signatures;
}

}  // namespace

Specs Signature::infer(std::span<const TensorSpec> input_specs, const Attrs& attrs) const {
  if (input_specs.size() < inputs.least || input_specs.size() > inputs.most) {
    fail("{}: it cannot take {} inputs", op->name, input_specs.size());
  }
  Tensors placeholders;
  for (const TensorSpec& spec : input_specs) placeholders.push_back(make_placeholder(spec));
  return with_call(*op, placeholders, attrs, [&](const Call& call) {
    if (check) check(call);
    return op->infer(call);
  });
}

const Signature* find_signature(const Op& op) {
  const auto found = std::ranges::find(table(), &op, &Signature::op);
  return found == table().end() ? nullptr : &*found;
}

const Signature* find_signature(std::string_view name) {
  const auto found = std::ranges::find(table(), name, [](const Signature& signature) { return signature.op->name; });
  return found == table().end() ? nullptr : &*found;
}

}  // namespace reel::graph
