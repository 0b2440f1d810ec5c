// Running a function eagerly and traced, and comparing all that the two give and leave behind.
#pragma once

#include <functional>
#include <source_location>
#include <vector>

#include "reel/core/variable.h"

namespace reel::testing {

using List = std::vector<Tensor>;
using State = std::vector<Variable>;

/// One type for most functions under test, so that `trace` is instantiated once.
using Program = std::function<List(const List&)>;

/// `trace(program)`.
Program traced(const Program& program);

/// A function of the same arguments that returns the gradients of the sum of the sines of `program`'s results. There is
/// one gradient for each argument, and then one for each Variable in `state`. All must be floating-point.
Program gradient_of(const Program& program, const State& state = {});

/// Standard normal f64 values.
Tensor noise(const Shape& shape);

/// f64 constants.
Tensor number(double value);
Tensor numbers(const std::vector<double>& values);

/// Checks each tensor, allowing for the rounding of terms as large as its largest element, or as 1.
void expect_all_close(const List& actual, const List& expected,
                      std::source_location caller = std::source_location::current());

/// Calls each program four times, from the same `state` and random seed. The floating-point arguments change size and
/// sign from call to call, and the state is changed once in between. Nothing is compared until all calls are over.
void expect_alike(const Program& actual, const Program& expected, const List& arguments, const State& state = {},
                  std::source_location caller = std::source_location::current());

/// Runs expect_alike on the traced program and the eager program.
void expect_traced_as_eager(const Program& program, const List& arguments, const State& state = {},
                            std::source_location caller = std::source_location::current());

}  // namespace reel::testing
