#include "examples/jinja/value.h"

#include <fmt/format.h>

#include <array>

#include "reel/core/error.h"

namespace reel::examples::jinja {

Value::Value(List list) : content_(std::make_shared<const List>(std::move(list))) {}
Value::Value(Object object) : content_(std::make_shared<Object>(std::move(object))) {}

std::string Value::kind() const {
  return std::array{"undefined", "none", "boolean", "integer", "string", "list", "mapping"}[content_.index()];
}

template <class T>
const T& Value::as(const char* wanted) const {
  if (const T* content = std::get_if<T>(&content_)) return *content;
  throw Error(fmt::format("this example supports only {} here, and not a value that is {}", wanted, kind()));
}

int64_t Value::integer() const { return as<int64_t>("an integer"); }
const std::string& Value::string() const { return as<std::string>("a string"); }
const List& Value::list() const { return *as<std::shared_ptr<const List>>("a list"); }
Object& Value::object() const { return *as<std::shared_ptr<Object>>("a mapping"); }

bool Value::is_true() const {
  if (kind() == "integer") return integer() != 0;
  if (kind() == "string") return !string().empty();
  if (kind() == "list") return !list().empty();
  if (kind() == "mapping") return !object().empty();
  return *this == true;
}

std::string Value::text() const {
  if (kind() == "undefined") return "";
  if (kind() == "none") return "None";
  if (kind() == "boolean") return is_true() ? "True" : "False";
  return kind() == "integer" ? std::to_string(integer()) : string();
}

bool Value::operator==(const Value& other) const {
  if (content_ == other.content_) return true;
  if (kind() != other.kind()) return false;
  return (kind() == "list" && list() == other.list()) || (kind() == "mapping" && object() == other.object());
}

}  // namespace reel::examples::jinja
