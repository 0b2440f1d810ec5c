// The operators, tests, filters and functions of Jinja that chat templates use. Any other is an error that names it.
#pragma once

#include <string>

#include "examples/jinja/value.h"

namespace reel::examples::jinja {

/// A comparison, `in`, or an operator of arithmetic.
Value combine(const std::string& operation, const Value& left, const Value& right);

/// `container[key]`, which is undefined if there is no such element.
Value element(const Value& container, const Value& key);

/// `list[start:stop]`. Either end may be undefined.
Value sliced(const Value& list, const Value& start, const Value& stop);

/// `value is name(arguments)`.
bool passes(const Value& value, const std::string& name, const List& arguments);

/// `value | name(arguments)`, or `value.name(arguments)`.
Value filtered(const Value& value, const std::string& name, const List& arguments);

/// `name(arguments, keywords)`.
Value call(const std::string& name, const List& arguments, const Object& keywords);

/// Whether `call` knows the name.
bool is_function(const std::string& name);

}  // namespace reel::examples::jinja
