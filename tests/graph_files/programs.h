// Small programs that between them use every op, every attribute and every dtype.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "reel/graph/graph_function.h"

namespace reel::testing {

using TensorList = std::vector<Tensor>;

struct Program {
  std::string name;
  std::function<TensorList(const TensorList&)> run;
  TensorList arguments;
  NamedVariables names = {};

  GraphFunction graph() const;
};

/// The programs with new Variables, and the generator seeded. format_1.reel holds `all_in_one` of those that
/// `format_1_programs` gives, so those never change: a new op gets a new program in `programs`.
std::vector<Program> format_1_programs();
std::vector<Program> programs();
Program all_in_one(const std::vector<Program>& parts);

/// Distinct values between -1 and 1.
Tensor wave(const Shape& shape, double phase = 0, DType dtype = DType::f32);

}  // namespace reel::testing
