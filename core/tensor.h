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
#include "reel/core/tensor_node.h"

namespace reel {

struct Index;
class Variable;

/// A value that never changes. Copies are cheap and share their elements, and any number of threads may read one.
class Tensor {
 public:
  /// An undefined tensor, as a moved-from one is too. Any use but assignment and defined() throws.
  Tensor() = default;
  Tensor(const Tensor& other) noexcept : node_(other.node_) {
    if (node_) node_->retain();
  }
  Tensor(Tensor&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {
    if (node_) node_->note_departure();
  }
  // Only a named tensor can be assigned to, so `a[0] = b`, which could not change `a`, does not compile.
  Tensor& operator=(Tensor other) & noexcept {
    if (node_) node_->note_departure();
    std::swap(node_, other.node_);
    return *this;
  }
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

  /// The only element, converted to `T`.
  template <class T>
  T item() const {
    require_one_element();
    T value{};
    copy_to_host(&value, dtype_of<T>());
    return value;
  }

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

  /// Whether the only element is not zero.
  explicit operator bool() const { return item<bool>(); }

  // The conversions and the indexing are ops, and are defined with the other ops.

  /// The tensor on `device`: itself if it is there, and otherwise a copy, through which gradients flow back.
  Tensor to(Device device) const;

  /// The elements converted to `dtype`. To an integer dtype, a float is cut towards zero and saturates, NaN gives 0,
  /// and an integer wraps.
  Tensor astype(DType dtype) const;

  /// NumPy's indexing: `a[0]`, `a[Slice(1, 3)]`, `a[{ellipsis, newaxis, -1}]`, `a[rows]`, `a[a > 0]`. Without a tensor
  /// among the indices, the result is a view.
  Tensor operator[](const Index& index) const;
  Tensor operator[](std::initializer_list<Index> indices) const;
  Tensor operator[](std::span<const Index> indices) const;

  /// For the engine: takes over one reference to `node`; and the node behind this tensor.
  explicit Tensor(detail::TensorNode& node) : node_(&node) {}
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

/// One of the items between a tensor's square brackets. A position removes its axis, and a Slice keeps it. A tensor
/// holds positions, or is a mask.
struct Index {
  Index(std::integral auto position) : value(static_cast<int64_t>(position)) {}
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

/// The elements, laid out as NumPy's `print` does.
std::string format_as(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace reel
