// Evaluates a sum of products over labelled axes, by means of matrix products.
#pragma once

#include <string_view>
#include <vector>

#include "reel/core/tensor.h"

namespace reel::contraction {

/// A label for each axis of each operand and of the result. A label can be any number. Axes with the same label have
/// the same size, except that a size of 1 broadcasts between operands. The result's labels are distinct, and each
/// occurs in some operand.
struct Equation {
  std::vector<Shape> inputs;
  Shape output;
};

/// The product of the operands, summed over the labels that the result lacks. Errors start with `caller`.
Tensor evaluate(std::string_view caller, const Equation& equation, const std::vector<Tensor>& operands);

}  // namespace reel::contraction
