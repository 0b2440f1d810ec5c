// Running a formula of elementwise ops eagerly as one fused loop, which reads and writes memory once.
//
// The formula is the decomposition of an op that is no primitive. Graphs and vmap never see that op: they are given the
// formula's own ops.
#pragma once

#include <initializer_list>

#include "reel/core/backend.h"

namespace reel {

/// Whether ops on `x` would now run in one pass: it is large and on the CPU, and nothing needs to see the single ops.
bool suits_one_pass(const Tensor& x);

namespace detail {
Specs infer_one_pass(const Call& call);
Kernel prepare_one_pass(Backend& backend, KernelRequest& request);
}  // namespace detail

/// Turns a record into that of an op which computes `formula` in one pass.
constexpr Op one_pass_op(Op op, Tensors (*formula)(const Call& call)) {
  op.infer = detail::infer_one_pass;
  op.elementwise = true;
  op.decompose = formula;
  op.prepare = detail::prepare_one_pass;
  return op;
}

/// Runs such an op if an input suits one pass, and otherwise its formula. A tape sees the formula too, unless the op
/// has derivative rules.
Tensor in_one_pass(const Op& op, std::initializer_list<const Tensor*> inputs, Positions donated = {});

}  // namespace reel
