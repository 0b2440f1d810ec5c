// Tensors as text, laid out as NumPy's `print` does with its default options.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "reel/core/tensor.h"
#include "reel/core/tensor_memory.h"

namespace reel {
namespace {

constexpr size_t max_decimals = 8;
constexpr size_t line_width = 75;
constexpr int64_t summary_threshold = 1000;
constexpr int64_t edge_items = 3;

double parse(const std::string& text) {
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

// The numbers that a floating-point dtype can hold. All of them are doubles.
struct FloatType {
  int significant_bits;
  int min_exponent;        // The exponent that frexp gives for the smallest normal number.
  double scientific_from;  // Written out, a number this large would show digits that mean nothing.

  static FloatType of(DType dtype) {
    const detail::DTypeInfo& type = detail::info(dtype);
    // The limits are NumPy's. It has no bf16, which gets the limit of f16.
    return {type.digits, 3 - type.max_exponent, type.size <= 2 ? 1e3 : type.size == 4 ? 1e6 : 1e16};
  }

  double round(double x) const {
    int exponent = 0;
    std::frexp(x, &exponent);
    const int last_place = std::max(exponent, min_exponent) - significant_bits;
    return std::ldexp(std::nearbyint(std::ldexp(x, -last_place)), last_place);
  }

  // The decimal number with the fewest digits that rounds to `x`.
  double shortest(double x) const {
    // Around a power of two, the numbers that round to it reach twice as far away from zero as towards it.
    const double middle = x + std::ldexp(x, -significant_bits - 2);
    for (int decimals = 0; decimals < 9; ++decimals) {
      for (const double near : {x, middle}) {
        const double candidate = parse(fmt::format("{:.{}e}", near, decimals));
        if (round(candidate) == x) return candidate;
      }
    }
    return x;  // Only f64 needs more digits, and to_chars finds them.
  }
};

// A finite number's text in parts: "-1", "25" and "-07" for -1.25e-07.
struct Digits {
  explicit Digits(const std::string& text) {
    const size_t e = std::min(text.find('e'), text.size());
    const size_t point = std::min(text.find('.'), e);
    whole = text.substr(0, point);
    if (point < e) fraction = text.substr(point + 1, e - point - 1);
    fraction.erase(fraction.find_last_not_of('0') + 1);
    if (e < text.size()) exponent = text.substr(e + 1);
  }

  std::string whole, fraction, exponent;
};

// The fewest digits that tell `x` from its neighbours in `type`.
Digits shortest_digits(double x, const FloatType& type, bool scientific) {
  char text[32];
  const auto notation = scientific ? std::chars_format::scientific : std::chars_format::fixed;
  return Digits({text, std::to_chars(text, std::end(text), type.shortest(x), notation).ptr});
}

Digits rounded_digits(double x, size_t decimals, bool scientific) {
  return Digits(scientific ? fmt::format("{:.{}e}", x, decimals) : fmt::format("{:.{}f}", x, decimals));
}

std::string format_non_finite(double x) { return std::isnan(x) ? "nan" : x < 0 ? "-inf" : "inf"; }

// A 0-d tensor prints as a Python float does: with all of its digits, and as "3.0" rather than "3.".
std::string format_lone_float(double x, const FloatType& type) {
  if (!std::isfinite(x)) return format_non_finite(x);
  const bool scientific = x != 0 && (std::abs(x) < 1e-4 || std::abs(x) >= type.scientific_from);
  const auto [whole, fraction, exponent] = shortest_digits(x, type, scientific);
  if (!scientific) return whole + "." + (fraction.empty() ? "0" : fraction);
  return whole + (fraction.empty() ? "" : ".") + fraction + "e" + exponent;
}

bool needs_scientific(const std::vector<double>& values, const FloatType& type) {
  double smallest = INFINITY;
  double largest = 0;
  for (const double x : values) {
    if (x == 0 || !std::isfinite(x)) continue;
    smallest = std::min(smallest, std::abs(x));
    largest = std::max(largest, std::abs(x));
  }
  return largest >= std::min(type.scientific_from, 1e8) || smallest < type.round(1e-4) ||
         type.round(largest / smallest) > 1000;
}

// All numbers get one notation, and the same width from the decimal point on.
std::vector<std::string> format_floats(const std::vector<double>& values, const FloatType& type) {
  const bool scientific = needs_scientific(values, type);
  std::vector<Digits> numbers;
  size_t decimals = 0;
  size_t exponent_width = 0;
  for (const double x : values) {
    if (!std::isfinite(x)) continue;
    Digits& digits = numbers.emplace_back(shortest_digits(x, type, scientific));
    if (digits.fraction.size() > max_decimals) digits = rounded_digits(x, max_decimals, scientific);
    decimals = std::max(decimals, digits.fraction.size());
    exponent_width = std::max(exponent_width, digits.exponent.size());
  }

  std::vector<std::string> words;
  auto digits = numbers.begin();
  for (const double x : values) {
    if (!std::isfinite(x)) {
      words.push_back(format_non_finite(x));
      continue;
    }
    if (scientific) {
      if (digits->fraction.size() < decimals) *digits = rounded_digits(x, decimals, scientific);
      words.push_back(fmt::format("{}.{:0<{}}e{}{:0>{}}", digits->whole, digits->fraction, decimals,
                                  digits->exponent[0], digits->exponent.substr(1), exponent_width - 1));
    } else {
      words.push_back(fmt::format("{}.{:<{}}", digits->whole, digits->fraction, decimals));
    }
    ++digits;
  }
  return words;
}

// One word for each element in row-major order, all of the same width.
std::vector<std::string> format_elements(const Tensor& tensor) {
  std::vector<std::string> words;
  if (is_floating(tensor.dtype())) {
    words = format_floats(tensor.to_vector<double>(), FloatType::of(tensor.dtype()));
  } else if (is_unsigned_integer(tensor.dtype())) {
    for (const uint64_t x : tensor.to_vector<uint64_t>()) words.push_back(std::to_string(x));
  } else {
    for (const int64_t x : tensor.to_vector<int64_t>()) {
      words.push_back(is_integer(tensor.dtype()) ? std::to_string(x) : x != 0 ? " True" : "False");
    }
  }
  size_t width = 0;
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
  return words;
}

bool is_abridged(const Tensor& tensor, int64_t axis) {
  return tensor.size() > summary_threshold && tensor.shape()[axis] > 2 * edge_items;
}

// A view of just the elements that are printed, in which an abridged axis is split in two: which end, and which item.
Tensor printed_elements(const Tensor& tensor) {
  TensorSpec spec{{}, {}, tensor.dtype(), tensor.device()};
  const auto add_axis = [&](int64_t size, int64_t stride) {
    spec.shape.push_back(size);
    spec.strides.push_back(stride);
  };
  for (int64_t axis = 0; axis < tensor.ndim(); ++axis) {
    const int64_t size = tensor.shape()[axis];
    const int64_t stride = tensor.strides()[axis];
    if (is_abridged(tensor, axis)) {
      add_axis(2, (size - edge_items) * stride);
      add_axis(edge_items, stride);
    } else if (size > 1) {  // Leaving out the axes of size 1 keeps the view within max_ndim.
      add_axis(size, stride);
    }
  }
  return make_view(tensor, spec, 0);
}

// Joins the items of the last axis with spaces, and breaks lines so that the closing brackets would fit on each.
std::string join_row(const std::vector<std::string>& items, size_t depth) {
  std::string text = items[0];
  size_t column = depth + text.size();
  for (const std::string& item : std::span(items).subspan(1)) {
    if (column + 1 + item.size() + depth > line_width) {
      text.erase(text.find_last_not_of(' ') + 1);
      text += '\n';
      text.append(depth, ' ');
      column = depth;
    } else {
      text += ' ';
      ++column;
    }
    text += item;
    column += item.size();
  }
  return text;
}

// Brackets the part of the tensor from `axis` on, and takes its words from the front of `words`.
std::string format_block(const Tensor& tensor, int64_t axis, std::span<const std::string>& words) {
  if (axis == tensor.ndim()) return std::exchange(words, words.subspan(1)).front();

  const bool abridged = is_abridged(tensor, axis);
  std::vector<std::string> items(abridged ? 2 * edge_items : tensor.shape()[axis]);
  for (std::string& item : items) item = format_block(tensor, axis + 1, words);
  if (abridged) items.insert(items.begin() + edge_items, "...");

  const auto depth = static_cast<size_t>(axis + 1);
  const auto inner_axes = static_cast<size_t>(tensor.ndim()) - depth;
  if (inner_axes == 0) return "[" + join_row(items, depth) + "]";
  const std::string separator = std::string(inner_axes, '\n') + std::string(depth, ' ');
  std::string text;
  for (const std::string& item : items) text.append(text.empty() ? "[" : separator).append(item);
  return text + "]";
}

}  // namespace

std::string format_as(const Tensor& tensor) {
  if (tensor.size() == 0) return "[]";
  if (tensor.ndim() == 0) {
    if (is_floating(tensor.dtype())) return format_lone_float(tensor.item<double>(), FloatType::of(tensor.dtype()));
    if (is_integer(tensor.dtype())) return format_elements(tensor)[0];
    return tensor.item<bool>() ? "True" : "False";
  }
  const std::vector<std::string> words = format_elements(printed_elements(tensor));
  std::span<const std::string> remaining = words;
  return format_block(tensor, 0, remaining);
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << format_as(tensor); }

}  // namespace reel
