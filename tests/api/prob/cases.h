// The lines of scipy.txt and mpmath.txt, which scripts in tools/reference/ write, and distributions by name.
#pragma once

#include <string>
#include <vector>

#include "reel/prob/distribution.h"

namespace reel::testing {

/// A name, such as "Binomial/logits", and parameters: "Normal 0 1", "Dirichlet 1,2,3".
struct Case {
  Case(const std::string& text);

  std::vector<Tensor> tensors(DType dtype = DType::f64) const;
  prob::AnyDistribution with(const std::vector<Tensor>& tensors) const;
  prob::AnyDistribution make(DType dtype = DType::f64) const { return with(tensors(dtype)); }

  std::string name;
  std::vector<std::vector<double>> parameters;
};

struct Fact {
  std::string line;
  Case subject;
  std::string arguments, expected;
};

std::vector<Fact> facts_about(const std::string& quantity, const std::string& source = "scipy.txt");

/// The numbers between commas; and those as a vector, or as a 0-d tensor if there is only one.
std::vector<double> numbers_in(const std::string& text);
Tensor tensor_in(const std::string& text, DType dtype = DType::f64);

}  // namespace reel::testing
