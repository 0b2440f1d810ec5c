// Tensor: an immutable n-dimensional array.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "reel/core/index.h"
#include "reel/core/mistakes.h"
#include "reel/core/tensor_node.h"

#pragma GCC visibility push(default)

namespace reel {

struct Index;
class Variable;

/// An array whose values never change. Copies are cheap, since they share their elements. Any number of threads may
/// read a tensor at once.
class Tensor : public detail::PyTorchMethods {
 public:
  /// An undefined tensor. A moved-from tensor is undefined too. Every use except assignment and defined() throws.
  Tensor() = default;
  Tensor(const Tensor& other) noexcept : node_(other.node_) {
    if (node_) node_->retain();
  }
  Tensor(Tensor&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {
    if (node_) node_->note_departure();
  }
  Tensor& operator=(Tensor other) & noexcept {
    if (node_) node_->note_departure();
    std::swap(node_, other.node_);
    return *this;
  }
  REEL_MISTAKE(
      "a tensor cannot be changed: write `x = at(x, index).set(value)`, or for a Variable "
      "`at(w, index).assign(value)`")
  void operator=(detail::Anything value) &&;
  ~Tensor() {
    if (node_) node_->release();
  }

  bool defined() const { return node_ != nullptr; }
  const TensorSpec& spec() const { return node().spec; }
  const Shape& shape() const { return spec().shape; }
  const Strides& strides() const { return spec().strides; }
  DType dtype() const { return spec().dtype; }
  Device device() const { return spec().device; }
  int64_t ndim() const { return spec().ndim(); }

  /// The number of elements.
  int64_t size() const { return spec().size(); }
  REEL_MISTAKE("size() counts all elements: for one axis, write `x.shape()[axis]`") int64_t size(int64_t axis) const;

  /// The value of a tensor that has one element, converted to `T`.
  template <class T>
  T item() const {
    require_one_element();
    T value{};
    copy_to_host(&value, dtype_of<T>());
    return value;
  }
  REEL_MISTAKE("name the C++ type: write `x.item<float>()`") double item() const;

  /// The elements in row-major order, converted to `T`.
  template <class T>
  std::vector<T> to_vector() const {
    require_room_on_host(dtype_of<T>());
    // std::vector<bool> packs its bits, so bools pass through bytes.
    std::vector<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>> values(static_cast<size_t>(size()));
    copy_to_host(values.data(), dtype_of<T>());
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// Whether a tensor that has one element is not zero.
  explicit operator bool() const { return item<bool>(); }

  // Conversion and indexing are ops, so they are defined in ops/.

  /// The tensor on `device`. If it is elsewhere, the result is a copy, and gradients flow back through the copy.
  Tensor to(Device device) const;
  REEL_MISTAKE("to() moves between devices: to convert the dtype, write `x.astype(dtype)`")
  Tensor to(DType dtype) const;

  /// The elements converted to `dtype`. If `dtype` is an integer dtype, floats are truncated towards zero and
  /// saturate, NaN becomes 0, and integers wrap around.
  Tensor astype(DType dtype) const;

  /// NumPy's indexing: `a[0]`, `a[Slice(1, 3)]`, `a[{ellipsis, newaxis, -1}]`, `a[rows]`, `a[a > 0]`. Without a tensor
  /// among the indices, the result is a view.
  Tensor operator[](const Index& index) const;
  Tensor operator[](std::initializer_list<Index> indices) const;
  Tensor operator[](std::span<const Index> indices) const;

  /// For the engine: takes over one reference to `node`.
  explicit Tensor(detail::TensorNode& node) : node_(&node) {}

  /// For the engine: the node that this tensor points to.
  detail::TensorNode& node() const {
    if (!node_) [[unlikely]] {
      throw_undefined();
    }
    return *node_;
  }

 private:
  [[noreturn]] static void throw_undefined();
  void require_one_element() const;
  void require_room_on_host(DType dtype) const;
  void copy_to_host(void* destination, DType dtype) const;

  detail::TensorNode* node_ = nullptr;
};

/// One of the items between a tensor's square brackets. An integer removes its axis, and a Slice keeps it. A tensor
/// of integers holds positions, and a tensor of bools is a mask.
struct Index {
  Index(std::integral auto position) : value(detail::position_of(position)) {}
  Index(Slice slice) : value(slice) {}
  Index(NewAxis tag) : value(tag) {}
  Index(Ellipsis tag) : value(tag) {}
  Index(Tensor tensor) : value(std::move(tensor)) {}
  Index(const Variable& variable);
  Index(bool) = delete;  // NumPy would take it for a mask.

  std::variant<int64_t, Slice, NewAxis, Ellipsis, Tensor> value;
};

/// The results of one op.
using Tensors = InlineVector<Tensor, 3>;

/// The elements as text, in the layout of NumPy's `print`.
std::string format_as(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace reel

#pragma GCC visibility pop
