// Op: the record that defines a primitive op, once and for every device.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "reel/core/attrs.h"
#include "reel/core/tensor.h"

namespace reel {

class Backend;
struct Batch;
struct Call;
struct Jvp;
struct Kernel;
struct KernelRequest;
struct Op;

using Specs = InlineVector<TensorSpec, 3>;

/// A set of an op's inputs or outputs, one bit each. The last bit stands for every position from 31 on.
struct Positions {
  uint32_t bits = 0;

  static constexpr Positions all() { return {~0U}; }
  static constexpr Positions only(size_t i) { return {1U << (i < 31 ? i : 31)}; }
  static constexpr Positions first(size_t count) { return {only(count).bits - 1}; }

  constexpr bool has(size_t i) const { return (bits & only(i).bits) != 0; }
  constexpr bool empty() const { return bits == 0; }
  constexpr Positions operator|(Positions other) const { return {bits | other.bits}; }
  constexpr Positions without(Positions other) const { return {bits & ~other.bits}; }
};

/// How many inputs an op takes: `2`, `{2, 3}` or `Arity::at_least(1)`.
struct Arity {
  constexpr Arity(size_t exactly = 0) : least(exactly), most(exactly) {}
  constexpr Arity(size_t from, size_t to) : least(from), most(to) {}
  static constexpr Arity at_least(size_t count) { return {count, SIZE_MAX}; }

  size_t least, most;
};

/// Which tensors of a call its derivative rule reads. A tape keeps only these alive.
struct Keep {
  Positions inputs = {};
  bool outputs = false;
  bool auxiliary_outputs = false;
  /// The op is linear in each input, so the rule for an input reads only the other inputs.
  bool multilinear = false;
  /// The rule reads the specs of all inputs, even of inputs that it neither keeps nor differentiates.
  bool specs = false;
};

namespace keep {
inline constexpr Keep inputs{.inputs = Positions::all()};
inline constexpr Keep outputs{.outputs = true};
inline constexpr Keep everything{.inputs = Positions::all(), .outputs = true};
inline constexpr Keep other_inputs{.inputs = Positions::all(), .multilinear = true};
constexpr Keep input(size_t i) { return {.inputs = Positions::only(i)}; }
}  // namespace keep

/// The argument of a reverse-mode rule (a vector-Jacobian product): the call that it differentiates.
class Vjp {
 public:
  /// The gradient of an output. If the op has several outputs, a gradient may be undefined, which means zero.
  virtual const Tensor& grad(size_t output) const = 0;
  const Tensor& grad() const { return grad(0); }

  /// Like grad(), but moves the gradient out if no later rule reads it, so that its buffer can be reused.
  virtual Tensor take_grad() = 0;

  /// An input or an output. The op's `keep` must name it.
  virtual const Tensor& input(size_t i) const = 0;
  virtual const Tensor& output(size_t i) const = 0;
  const Tensor& output() const { return output(0); }

  /// Whether the caller asks for the gradient of an input.
  virtual bool wants(size_t i) const = 0;

  /// The spec of an input that is wanted, or that the op's `keep` names.
  virtual const TensorSpec& spec(size_t i) const = 0;

  virtual const Op& op() const = 0;
  virtual size_t input_count() const = 0;
  virtual size_t output_count() const = 0;
  virtual const Attrs& attrs() const = 0;

 protected:
  ~Vjp() = default;
};

/// Where the elements of a view lie in its input's memory.
struct View {
  Strides strides;
  int64_t offset = 0;
};

struct Op {
  // Released graph files depend on the first three members of every primitive. Do not change them.
  std::string_view name;
  Arity arity = {};
  AttrLayout attributes = {};

  /// Throws unless the call meets the conditions that the op's public function guarantees, and that `infer` and the
  /// kernels take for granted. It runs on the nodes of graph files, which no public function has made. The number of
  /// inputs has already been checked.
  void (*check)(const Call& call) = nullptr;

  /// The shape and dtype rule. It throws the errors that users see, and returns the row-major specs of the outputs.
  Specs (*infer)(const Call& call) = nullptr;

  /// Set if the output shares its input's memory. If it returns nothing for a call, `decompose` runs instead.
  std::optional<View> (*view)(const Call& call, const Shape& output_shape) = nullptr;

  /// Each output element depends only on the input elements at its position, so an output may overwrite an input.
  bool elementwise = false;

  /// The output is the first input with some elements changed, and the kernel may run in place on that input.
  bool updates_first_input = false;

  /// The kernel throws for some values, such as an index out of range. For an elementwise op, only integers throw.
  bool checks_values = false;

  /// How many of the last outputs carry no gradient, as a norm's statistics do not.
  size_t auxiliary_outputs = 0;

  Keep keep = {};

  /// The reverse-mode rule for each input, written in public ops. A rule may return the output's broadcast shape, and
  /// autograd then sums it down to the input's. An input with no rule has no gradient.
  std::array<Tensor (*)(Vjp& v), 3> vjp = {};

  /// Instead of `vjp`: one rule that returns the gradients of all inputs.
  Tensors (*joint_vjp)(Vjp& v) = nullptr;

  /// Computes the same results from simpler ops. It runs where a device has no kernel, and it supplies the derivatives
  /// of an op that has no rule.
  Tensors (*decompose)(const Call& call) = nullptr;

  /// The forward-mode rule, which returns the tangent of each output. An undefined tangent means zero. An elementwise
  /// op needs no such rule, since `vjp` serves both modes. Any other op without one is differentiated through
  /// `decompose`, or else by transposing its reverse rule.
  ///
  /// A rule that has to compute the outputs again, as a loop's does, returns them after the tangents. They replace the
  /// op's own outputs, so that a graph runs the loop only once.
  Tensors (*jvp)(const Jvp& j) = nullptr;

  /// The rule for vmap, which returns the results for a batch of examples. An elementwise op needs no such rule. If any
  /// other op has none, or its rule returns nothing, vmap batches `decompose`, or else runs the op once per example.
  Tensors (*batch)(const Batch& b) = nullptr;

  /// Set if the op supplies its own kernels instead of asking the back end, as a CustomOp does.
  Kernel (*prepare)(Backend& backend, KernelRequest& request) = nullptr;

  /// Whether the op's derivatives come from `decompose`.
  bool differentiates_by_decomposition() const { return decompose && !joint_vjp && !vjp[0]; }

  /// Whether the outputs have derivatives with respect to an input.
  bool has_derivative(size_t input) const {
    return joint_vjp || differentiates_by_decomposition() || (input < vjp.size() && vjp[input]);
  }
};

/// One application of an op. It owns nothing that it refers to.
struct Call {
  const Op& op;
  std::span<const Tensor* const> inputs;
  const Attrs& attrs;

  /// The inputs that the caller no longer needs. An output may reuse the buffer of such an input.
  Positions donated = {};

  const Tensor& operator[](size_t i) const { return *inputs[i]; }

  /// For shape rules: the spec of an output on the device of the inputs.
  TensorSpec result(Shape shape, DType dtype) const {
    return TensorSpec::row_major(op.name, std::move(shape), dtype, (*this)[0].device());
  }
};

/// The argument of a forward-mode rule: a call that has run, and the tangents of its inputs. At least one tangent is
/// defined.
struct Jvp {
  const Call& call;
  const Tensors& outputs;
  const Tensors& tangents;

  const Tensor& input(size_t i) const { return call[i]; }
  const Tensor& output(size_t i = 0) const { return outputs[i]; }

  /// An input's tangent. It is undefined if it is zero.
  const Tensor& tangent(size_t i = 0) const { return tangents[i]; }
  bool has(size_t i) const { return tangents[i].defined(); }
};

/// The argument of a rule for vmap: a call that is to be made for each of `size` examples. An input that differs
/// between the examples has an extra first axis. So has the rule's result, unless it is the same for all examples.
struct Batch {
  const Call& call;      ///< The call for one example. Only the specs of its inputs may be used.
  const Specs& outputs;  ///< The specs of one example's outputs.
  const Tensors& inputs;
  int64_t size;

  const Tensor& operator[](size_t i) const { return inputs[i]; }

  /// Whether an input has the axis of examples.
  bool has(size_t i) const { return inputs[i].ndim() > call[i].ndim(); }
};

}  // namespace reel
