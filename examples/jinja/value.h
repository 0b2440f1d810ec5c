// The values that a Jinja template computes with.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace reel::examples::jinja {

class Value;
using List = std::vector<Value>;
using Object = std::map<std::string, Value>;

/// Undefined, none, a boolean, an integer, a string, a list or an object. Copies share a list or an object. Asking for
/// the wrong kind of content throws.
class Value {
 public:
  Value() = default;
  Value(std::nullptr_t none) : content_(none) {}
  Value(bool truth) : content_(truth) {}
  Value(int64_t number) : content_(number) {}
  Value(std::string text) : content_(std::move(text)) {}
  Value(const char* text) = delete;
  Value(List list);
  Value(Object object);

  /// "undefined", "none", "boolean", "integer", "string", "list" or "mapping".
  std::string kind() const;

  bool is_true() const;
  int64_t integer() const;
  const std::string& string() const;
  const List& list() const;
  Object& object() const;

  /// As a template prints it.
  std::string text() const;

  bool operator==(const Value& other) const;

 private:
  template <class T>
  const T& as(const char* wanted) const;

  std::variant<std::monostate, std::nullptr_t, bool, int64_t, std::string, std::shared_ptr<const List>,
               std::shared_ptr<Object>>
      content_;
};

}  // namespace reel::examples::jinja
