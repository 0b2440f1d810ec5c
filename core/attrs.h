// The plain arguments of an op: axes, strides, an epsilon.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <type_traits>

#include "reel/core/shape.h"

namespace reel {

/// A struct whose fields are all 64 bits wide, so that it has no padding.
template <class T>
concept AttrStruct = std::is_trivially_copyable_v<T> && std::is_class_v<T> && alignof(T) == 8;

/// An attribute that is more than a few numbers, such as the body of a loop. It is compared by identity.
struct AttrObject {
  virtual ~AttrObject() = default;

  /// What the log and the profiler put after the op's name.
  virtual std::string summary() const { return ""; }
};

/// A list of 64-bit words, so that the attributes of any op can be compared, hashed and stored alike.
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

}  // namespace reel
