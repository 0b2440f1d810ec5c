#include "examples/jinja/builtins.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "examples/text/normalizers.h"
#include "reel/core/error.h"

namespace reel::examples::jinja {
namespace {

[[noreturn]] void refuse(std::string_view what, const std::string& name, size_t arguments = 0) {
  throw Error(fmt::format("this example does not support the {} '{}'{}", what, name,
                          arguments > 0 ? " with these arguments" : ""));
}

bool contains(const Value& container, const Value& item) {
  if (container.kind() == "string") return container.string().find(item.string()) != std::string::npos;
  if (container.kind() == "mapping") return container.object().contains(item.text());
  return container.kind() != "undefined" && std::ranges::count(container.list(), item) > 0;
}

Value arithmetic(const std::string& operation, int64_t a, int64_t b) {
  if (operation == "<") return a < b;
  if (operation == ">") return a > b;
  if (operation == "<=") return a <= b;
  if (operation == ">=") return a >= b;
  if (std::max(std::abs(a), std::abs(b)) > INT32_MAX) throw Error("a number is too large");
  if (operation == "+") return a + b;
  if (operation == "-") return a - b;
  if (operation == "*") return a * b;
  if (operation != "%") refuse("operator", operation);
  if (b == 0) throw Error("it divides by 0");
  return (a % b + b) % b;
}

// The elements whose attribute passes a test, or else those whose attribute fails it.
List selected(const List& list, const List& arguments, bool passing) {
  List kept;
  for (const Value& item : list) {
    const Value attribute = element(item, arguments[0]);
    const bool passed = arguments.size() == 1
                            ? attribute.is_true()
                            : passes(attribute, arguments[1].string(), {arguments.begin() + 2, arguments.end()});
    if (passed == passing) kept.push_back(item);
  }
  return kept;
}

std::string local_time(const std::string& format) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  localtime_r(&now, &parts);
  std::array<char, 256> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format.c_str(), &parts)};
}

}  // namespace

Value combine(const std::string& operation, const Value& left, const Value& right) {
  if (operation == "==") return left == right;
  if (operation == "!=") return left != right;
  if (operation == "in") return contains(right, left);
  if (operation == "not in") return !contains(right, left);
  if (operation == "~") return left.text() + right.text();
  if (operation == "+" && left.kind() == "string") return left.string() + right.string();
  if (operation == "+" && left.kind() == "list") {
    List both = left.list();
    both.insert(both.end(), right.list().begin(), right.list().end());
    return both;
  }
  return arithmetic(operation, left.integer(), right.integer());
}

Value element(const Value& container, const Value& key) {
  if (container.kind() == "undefined") throw Error(fmt::format("it asks an undefined value for '{}'", key.text()));
  if (container.kind() == "mapping") return contains(container, key) ? container.object().at(key.text()) : Value();
  if (key.kind() == "string") return {};
  const int64_t size = std::ssize(container.list()), index = key.integer() + (key.integer() < 0 ? size : 0);
  return index >= 0 && index < size ? container.list()[index] : Value();
}

Value sliced(const Value& list, const Value& start, const Value& stop) {
  const int64_t size = std::ssize(list.list());
  const auto place = [&](const Value& end, int64_t otherwise) {
    const int64_t index = end.kind() == "undefined" ? otherwise : end.integer();
    return list.list().begin() + std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  return List(place(start, 0), std::max(place(start, 0), place(stop, size)));
}

bool passes(const Value& value, const std::string& name, const List& arguments) {
  const std::string kind = value.kind();
  if (arguments.size() == 1 && (name == "equalto" || name == "eq" || name == "==")) return value == arguments[0];
  if (!arguments.empty()) refuse("test", name, arguments.size());
  if (name == "defined") return kind != "undefined";
  if (name == "true" || name == "false") return value == (name == "true");
  if (name == "iterable" || name == "sequence") return kind != "none" && kind != "boolean" && kind != "integer";
  for (const char* known : {"undefined", "none", "boolean", "integer", "string", "mapping"}) {
    if (name == known) return kind == name;
  }
  refuse("test", name);
}

// None of these can cut a string apart, or look at its ends. Either would go wrong with the marks of Tokenizer::quote.
Value filtered(const Value& value, const std::string& name, const List& arguments) {
  if (arguments.empty()) {
    if (name == "trim" || name == "strip" || name == "lstrip" || name == "rstrip") {
      return std::string(stripped(value.text(), name != "rstrip", name != "lstrip"));
    }
    if (name == "length" || name == "count") return std::ssize(value.list());
    if (name == "first" || name == "last") return element(value, int64_t{name == "first" ? 0 : -1});
    if (name == "list") return value.list();
    if (name == "string") return value.text();
  } else if (name == "selectattr" || name == "rejectattr") {
    return selected(value.list(), arguments, name == "selectattr");
  } else if (name == "default" && arguments.size() == 1) {
    return value.kind() == "undefined" ? arguments[0] : value;
  } else if (name == "get" && arguments.size() <= 2) {
    if (contains(value, arguments[0])) return element(value, arguments[0]);
    return arguments.size() == 2 ? arguments[1] : nullptr;
  }
  refuse("filter or method", name, arguments.size());
}

bool is_function(const std::string& name) {
  return name == "namespace" || name == "raise_exception" || name == "strftime_now";
}

Value call(const std::string& name, const List& arguments, const Object& keywords) {
  if (name == "namespace" && arguments.empty()) return keywords;
  if (name == "raise_exception" && arguments.size() == 1) throw Error(arguments[0].text());
  if (name == "strftime_now" && arguments.size() == 1) return local_time(arguments[0].string());
  refuse("function", name, is_function(name) ? 1 : 0);
}

}  // namespace reel::examples::jinja
