#include "reel/graph/graph_function.h"

#include "reel/core/fail.h"
#include "reel/graph/function.h"

namespace reel {

std::vector<Tensor> GraphFunction::operator()(const std::vector<Tensor>& arguments) const {
  const std::span<const TensorSpec> specs = function_->argument_specs();
  if (arguments.size() != specs.size()) {
    fail("GraphFunction: there are {} arguments, but the graph takes {}", arguments.size(), specs.size());
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    const TensorSpec& given = arguments[i].spec();
    if (given.shape != specs[i].shape || given.dtype != specs[i].dtype) {
      fail("GraphFunction: argument {} is {}, but the graph was traced for {}", i, given, specs[i]);
    }
    if (given.device != specs[i].device) {
      fail("GraphFunction: argument {} is on {}, but the graph takes it on {}; move it with .to()", i, given.device,
           specs[i].device);
    }
  }
  return function_->call(arguments);
}

std::vector<TensorSpec> GraphFunction::argument_specs() const { return function_->argument_specs(); }

const std::vector<Variable>& GraphFunction::variables() const { return function_->closure().variables; }

Variable GraphFunction::variable(std::string_view name) const {
  std::string known;
  for (const auto& [candidate, found] : names_) {
    if (candidate == name) return found;
    known += (known.empty() ? "" : ", ") + candidate;
  }
  fail("GraphFunction: no Variable was saved under the name '{}'; the names are: {}", name,
       known.empty() ? "none" : known);
}

}  // namespace reel
