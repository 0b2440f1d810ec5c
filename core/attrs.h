// An op's attributes, which are its arguments that are not tensors: axes, strides, an epsilon.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "reel/core/device.h"
#include "reel/core/dtype.h"
#include "reel/core/shape.h"

namespace reel {

/// A struct whose fields are all made of 64-bit words, so that it has no padding.
template <class T>
concept AttrStruct = std::is_trivially_copyable_v<T> && std::is_class_v<T> && alignof(T) == 8;

/// An attribute that is more than a few numbers, such as the body of a loop. Two are equal only if they are the same
/// object.
struct AttrObject {
  virtual ~AttrObject() = default;

  /// The text that the log and the profiler put after the op's name.
  virtual std::string summary() const { return ""; }
};

/// The attributes of one call, as a list of 64-bit words, so that those of any op can be compared and hashed alike.
/// An op reads them back as the struct, or as the list of integers, that it wrote.
class Attrs {
 public:
  Attrs() = default;
  Attrs(const Shape& integers) : words_(integers.begin(), integers.end()) {}
  template <AttrStruct T>
  Attrs(const T& value) : words_(sizeof(T) / sizeof(int64_t)) {
    std::memcpy(words_.data(), &value, sizeof(T));
  }

  Attrs(Attrs words, std::shared_ptr<const AttrObject> object)
      : words_(std::move(words.words_)), object_(std::move(object)) {}

  template <AttrStruct T>
  T as() const {
    T value;
    std::memcpy(static_cast<void*>(&value), words_.data(), sizeof(T));
    return value;
  }
  Shape integers() const { return {words_.begin(), words_.end()}; }

  bool has_object() const { return object_ != nullptr; }
  template <class T>
  const T& object() const {
    return dynamic_cast<const T&>(*object_);
  }

  const int64_t* begin() const { return words_.begin(); }
  const int64_t* end() const { return words_.end(); }
  friend bool operator==(const Attrs& a, const Attrs& b) = default;

 private:
  InlineVector<int64_t, 4> words_;
  std::shared_ptr<const AttrObject> object_;
};

/// Describes one field of an attribute struct, for the code that saves, loads and lists graphs.
struct Field {
  enum class Kind : uint8_t {
    integer,
    flag,
    real,
    dtype,
    axes,  ///< An AxisSet.
    pair,  ///< Two integers, such as a Size2d.
    list,  ///< All the words of the Attrs, such as a shape.
  };

  std::string_view name;
  Kind kind;
  size_t word = 0;  ///< The position of its first word in the Attrs.
};

/// A bool as a 64-bit field.
class Flag {
 public:
  constexpr Flag(bool on = false) : word_(on) {}
  constexpr operator bool() const { return word_ != 0; }

 private:
  int64_t word_;
};

/// A DType as a 64-bit field.
class DTypeAttr {
 public:
  DTypeAttr(DType dtype = DType::f32) : code_(static_cast<int64_t>(dtype)) {}
  operator DType() const { return static_cast<DType>(code_); }

  static constexpr auto fields() { return std::array{Field{"dtype", Field::Kind::dtype}}; }

 private:
  int64_t code_;
};

/// A Device as two 64-bit fields.
class DeviceAttr {
 public:
  DeviceAttr(Device device = Device::cpu()) : kind_(static_cast<int64_t>(device.kind())), ordinal_(device.ordinal()) {}
  operator Device() const { return {static_cast<Device::Kind>(kind_), static_cast<int>(ordinal_)}; }

 private:
  int64_t kind_;
  int64_t ordinal_;
};

/// A set of axes, one bit each.
struct AxisSet {
  uint64_t bits = 0;

  bool has(int64_t axis) const { return (bits >> axis & 1) != 0; }
  void add(int64_t axis) { bits |= uint64_t{1} << axis; }
};

/// The Field for a member of type `T`. Its name is the last part of `path`, as in "window.stride".
template <class T>
constexpr Field field_at(std::string_view path, size_t offset) {
  static_assert(alignof(T) == 8 && sizeof(T) <= 16, "a field is one or two 64-bit words; for a bool, use Flag");
  const Field::Kind kind = std::is_same_v<T, Flag>        ? Field::Kind::flag
                           : std::is_same_v<T, double>    ? Field::Kind::real
                           : std::is_same_v<T, DTypeAttr> ? Field::Kind::dtype
                           : std::is_same_v<T, AxisSet>   ? Field::Kind::axes
                           : sizeof(T) == 16              ? Field::Kind::pair
                                                          : Field::Kind::integer;
  size_t start = path.size();
  while (start > 0 && path[start - 1] != '.') --start;
  return {path.substr(start), kind, offset / sizeof(int64_t)};
}

#define REEL_FIELD(Struct, member) field_at<decltype(Struct().member)>(#member, offsetof(Struct, member))

/// Describes all the attributes of an op. A graph file stores the fields in this order, whatever their order in the
/// struct.
struct AttrLayout {
  std::span<const Field> fields;

  /// Gives the struct with its default values, which loading then overwrites field by field. Null if there is no
  /// struct.
  Attrs (*defaults)() = nullptr;

  /// How many graphs the attributes hold. Only control flow has any.
  size_t graphs = 0;
};

template <AttrStruct T>
inline constexpr auto fields_of = T::fields();

/// The layout of a struct that lists its fields:
///
///   static constexpr auto fields() { return std::array{REEL_FIELD(AxisAttrs, axis)}; }
template <AttrStruct T>
constexpr AttrLayout layout_of(size_t graphs = 0) {
  return {fields_of<T>, []() -> Attrs { return T{}; }, graphs};
}

}  // namespace reel
