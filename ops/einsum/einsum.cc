#include "reel/ops/einsum.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <string>

#include "reel/core/fail.h"
#include "reel/ops/einsum/contraction.h"
#include "reel/ops/internal/checks.h"

namespace reel {
namespace {

using contraction::Equation;

constexpr std::string_view dots = "...";
constexpr std::string_view arrow = "->";

// The subscripts of one operand, or of the result.
struct Word {
  Shape letters;
  std::optional<int64_t> dots_at;

  Shape labels(int64_t dotted_axes) const {
    Shape result = letters;
    for (int64_t label = -1; label >= -dotted_axes; --label) result.insert(result.begin() + dots_at.value_or(0), label);
    return result;
  }
};

std::string name_of(int64_t label) {
  return label < 0 ? message("axis {} of \"...\"", label) : message("'{}'", static_cast<char>(label));
}

// Reads einsum's subscripts, and throws unless they are well formed and fit the operands' shapes. A letter's label is
// its character code. The axes of "..." have negative labels, which count from the end.
class Parser {
 public:
  Parser(std::string_view subscripts, const std::vector<Tensor>& operands)
      : subscripts_(subscripts), operands_(operands) {}

  Equation equation() {
    const size_t arrow_at = subscripts_.find(arrow);
    std::string_view inputs = subscripts_.substr(0, arrow_at);
    const auto words = std::ranges::count(inputs, ',') + 1;
    if (words != std::ssize(operands_)) {
      refuse(message("it names {} operands, but there are {}", words, operands_.size()));
    }
    Equation result;
    for (const Tensor& operand : operands_) {
      const std::string_view text = inputs.substr(0, inputs.find(','));
      result.inputs.push_back(input(text, operand));
      inputs.remove_prefix(std::min(text.size() + 1, inputs.size()));
    }
    result.output = arrow_at == std::string_view::npos ? implicit_output()
                                                       : explicit_output(subscripts_.substr(arrow_at + arrow.size()));
    return result;
  }

 private:
  struct Use {
    int64_t count = 0;
    int64_t size = 1;
  };

  [[noreturn]] void refuse(const std::string& reason) const {
    std::string specs;
    for (const Tensor& operand : operands_) specs += (specs.empty() ? " on " : ", ") + format_as(operand.spec());
    fail("einsum: cannot evaluate \"{}\"{}: {}", subscripts_, specs, reason);
  }

  Use& use_of(int64_t label) { return uses_[static_cast<size_t>(label + max_ndim)]; }

  Word word(std::string_view text) const {
    Word result;
    for (size_t i = 0; i < text.size(); ++i) {
      const char c = text[i];
      if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
        result.letters.push_back(c);
      } else if (text.substr(i).starts_with(dots) && !result.dots_at) {
        result.dots_at = result.letters.ndim();
        i += dots.size() - 1;
      } else if (c != ' ') {
        refuse(message(R"("{}" must consist of the letters a-z and A-Z, and at most one "...")", text));
      }
    }
    return result;
  }

  Shape input(std::string_view text, const Tensor& operand) {
    const Word given = word(text);
    const int64_t unnamed = operand.ndim() - given.letters.ndim();
    if (unnamed < 0 || (unnamed > 0 && !given.dots_at)) {
      refuse(
          message("\"{}\" names {} axes, but {} has {}", text, given.letters.ndim(), operand.spec(), operand.ndim()));
    }
    dotted_axes_ = std::max(dotted_axes_, unnamed);
    const Shape labels = given.labels(unnamed);
    for (int64_t axis = 0; axis < labels.ndim(); ++axis) {
      const int64_t label = labels[axis], size = operand.shape()[axis];
      Use& use = use_of(label);
      // A size of 1 broadcasts between operands, but a diagonal needs a square.
      const int64_t own = operand.shape()[std::ranges::find(labels, label) - labels.begin()];
      if (size != own || (size != 1 && use.size != 1 && size != use.size)) {
        refuse(message("{} has the sizes {} and {}", name_of(label), size != own ? own : use.size, size));
      }
      use = {use.count + 1, size == 1 ? use.size : size};
    }
    return labels;
  }

  Shape implicit_output() {
    Word result;
    for (int64_t letter = 'A'; letter <= 'z'; ++letter) {
      if (use_of(letter).count == 1) result.letters.push_back(letter);
    }
    return result.labels(dotted_axes_);
  }

  Shape explicit_output(std::string_view text) {
    const Word result = word(text);
    if (dotted_axes_ > 0 && !result.dots_at) refuse("the result needs \"...\" too");
    for (const int64_t letter : result.letters) {
      if (use_of(letter).count == 0) refuse(message("the result's {} is in no operand", name_of(letter)));
      if (std::ranges::count(result.letters, letter) > 1) refuse(message("the result has {} twice", name_of(letter)));
    }
    return result.labels(dotted_axes_);
  }

  std::string_view subscripts_;
  const std::vector<Tensor>& operands_;
  std::array<Use, max_ndim + 'z' + 1> uses_;
  int64_t dotted_axes_ = 0;
};

Shape counted_from(int64_t first, int64_t count) {
  Shape numbers(static_cast<size_t>(count));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Shape without(Shape shape, int64_t axis) {
  shape.erase(&shape[axis]);
  return shape;
}

}  // namespace

Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands) {
  return contraction::evaluate("einsum", Parser(subscripts, operands).equation(), operands);
}

Tensor tensordot(const Tensor& a, const Tensor& b, int64_t count) {
  if (count < 0 || count > std::min(a.ndim(), b.ndim())) {
    fail("tensordot: cannot sum over {} axes of {} and {}", count, a.spec(), b.spec());
  }
  return tensordot(a, b, counted_from(-count, count), counted_from(0, count));
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes, const Shape& b_axes) {
  if (a_axes.size() != b_axes.size()) fail("tensordot: the axes {} do not pair up with the axes {}", a_axes, b_axes);
  const AxisSet summed[] = {resolve_axes("tensordot", a_axes, a.spec()), resolve_axes("tensordot", b_axes, b.spec())};
  Equation equation{{counted_from(0, a.ndim()), counted_from(a.ndim(), b.ndim())}};
  for (int64_t i = 0; i < a_axes.ndim(); ++i) {
    if (a.shape()[a_axes[i]] != b.shape()[b_axes[i]]) {
      fail("tensordot: axis {} of {} and axis {} of {} differ in size", a_axes[i], a.spec(), b_axes[i], b.spec());
    }
    equation.inputs[1][b_axes[i]] = equation.inputs[0][a_axes[i]];
  }
  for (const size_t side : {0, 1}) {
    for (int64_t axis = 0; axis < equation.inputs[side].ndim(); ++axis) {
      if (!summed[side].has(axis)) equation.output.push_back(equation.inputs[side][axis]);
    }
  }
  return contraction::evaluate("tensordot", equation, {a, b});
}

Tensor vecdot(const Tensor& a, const Tensor& b, int64_t axis) {
  const int64_t a_axis = resolve_axis("vecdot", axis, a.spec()), b_axis = resolve_axis("vecdot", axis, b.spec());
  if (a.shape()[axis] != b.shape()[axis]) {
    fail("vecdot: {} and {} differ in size on axis {}", a.spec(), b.spec(), axis);
  }
  const std::optional<Shape> others = broadcast_shapes(without(a.shape(), axis), without(b.shape(), axis));
  if (!others) fail("vecdot: apart from axis {}, {} and {} must broadcast", axis, a.spec(), b.spec());
  // The axis of the vectors has the label 0. The other axes have negative labels, which count from the end.
  const auto labels = [](const Tensor& x, int64_t vector_axis) {
    Shape result = counted_from(1 - x.ndim(), x.ndim() - 1);
    result.insert(result.begin() + vector_axis, 0);
    return result;
  };
  return contraction::evaluate(
      "vecdot", {{labels(a, a_axis), labels(b, b_axis)}, counted_from(-others->ndim(), others->ndim())}, {a, b});
}

}  // namespace reel
