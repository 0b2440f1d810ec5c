// Variable: a tensor that can be assigned to, such as a model's weight.
#pragma once

#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "reel/core/tensor.h"

namespace reel {
class Attrs;
struct Op;
}  // namespace reel

#pragma GCC visibility push(default)

namespace reel {

class Operand;

struct VariableOptions {
  /// Whether every tape watches the Variable, and modules count it among their parameters. A Variable that is not
  /// floating-point is never trainable.
  bool trainable = true;
};

/// A handle to a slot that holds a tensor of a fixed shape and dtype. Copies refer to the same slot, so the methods
/// that write are const, as with a pointer. Each read and each write is atomic.
class Variable : public detail::PyTorchMethods {
 public:
  explicit Variable(const Tensor& initial, VariableOptions options = {});

  /// A Variable that takes no memory until it is assigned a value. Using its value before that is an error.
  static Variable without_value(const Shape& shape, DType dtype, Device device, VariableOptions options = {});

  // There is no move constructor, so that a handle is never empty.
  Variable(const Variable&) = default;
  Variable& operator=(const Variable& other) noexcept;
  ~Variable() = default;

  REEL_MISTAKE("to change a Variable's value, write `w.assign(value)`") void operator=(const Tensor& value) const;
  REEL_MISTAKE("write `w.assign_add(change)`") void operator+=(detail::Anything change) const;
  REEL_MISTAKE("write `w.assign_subtract(change)`") void operator-=(detail::Anything change) const;
  REEL_MISTAKE("to read, write `w.value()[index]`; to write, `at(w, index).assign(value)`")
  Tensor operator[](detail::Anything index) const;

  /// The current value. Later writes do not change the tensor that this returns.
  Tensor value() const;
  operator Tensor() const { return value(); }

  /// Replaces the value with one of the same shape, dtype and device. No gradient flows through a write.
  void assign(const Tensor& value) const;

  /// Adds or subtracts, in place if nothing else holds the buffer. The change broadcasts to the Variable's shape.
  // These are ops, so they are defined in ops/.
  void assign_add(Operand change) const;
  void assign_subtract(Operand change) const;

  /// Moves the value to `device`, for all handles. No other thread may be using the Variable, and no tape may be
  /// recording.
  void move_to(Device device) const;

  /// Converts a floating-point value to another floating-point dtype, for all handles, under the same conditions.
  void convert_to(DType dtype) const;

  /// False if the Variable was made without a value, and has not been assigned one.
  bool has_value() const;

  const TensorSpec& spec() const;
  const Shape& shape() const { return spec().shape; }
  DType dtype() const { return spec().dtype; }
  Device device() const { return spec().device; }
  int64_t ndim() const { return spec().ndim(); }
  int64_t size() const { return spec().size(); }
  bool trainable() const;

  /// Optimizers neither differentiate nor change a frozen Variable. After a change, a traced step is recorded again.
  void freeze(bool frozen = true) const;
  bool is_frozen() const;

  /// Two handles have the same id exactly when they refer to the same slot.
  const void* id() const { return slot_.get(); }

  /// For the engine: whether no other handle refers to the slot.
  bool is_last_handle() const { return slot_.use_count() == 1; }

 private:
  friend class Holders;
  friend class VariableLock;
  friend uint64_t lineage_of(const Variable& variable);
  struct Slot;
  explicit Variable(std::shared_ptr<Slot> slot) : slot_(std::move(slot)) {}

  std::shared_ptr<Slot> slot_;
};

/// Variables with their dotted paths, such as "hidden.weight".
using NamedVariables = std::vector<std::pair<std::string, Variable>>;

/// For the engine: runs an op whose first inputs are the values of the distinct `variables`, and whose first outputs
/// are their new values, as one atomic step. Returns the other outputs. An elementwise op writes in place wherever
/// nothing else holds the buffer. The op must keep the variables' shapes and dtypes, and its kernel must not throw.
Tensors update_variables(const Op& op, std::initializer_list<Variable> variables,
                         std::initializer_list<const Tensor*> other_inputs, const Attrs& attrs);

/// The current value as text, in the layout of NumPy's `print`.
std::string format_as(const Variable& variable);
std::ostream& operator<<(std::ostream& out, const Variable& variable);

}  // namespace reel

#pragma GCC visibility pop
