#include "reel/graph/verify.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "reel/autograd/journal.h"
#include "reel/core/fail.h"

namespace reel::graph {
namespace {

template <class T>
void require_close(const std::string& what, const Tensor& traced, const Tensor& eager, double tolerance) {
  const std::vector<T> a = traced.to_vector<T>(), b = eager.to_vector<T>();
  double scale = 1;
  for (const T value : b) scale = std::isfinite(value) ? std::max(scale, std::abs(static_cast<double>(value))) : scale;
  for (size_t i = 0; i < a.size(); ++i) {
    const bool close = std::is_floating_point_v<T> &&
                       std::abs(static_cast<double>(a[i]) - static_cast<double>(b[i])) <= tolerance * scale;
    if (a[i] == b[i] || close || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    fail(
        "trace: verify: element {} of {} ({}) is {} in the graph, but {} in eager code. A C++ value that the function "
        "captures is frozen when it is traced; pass it as an argument, or keep it in a Variable",
        i, what, traced.spec(), a[i], b[i]);
  }
}

void compare(const std::string& what, const Tensor& traced, const Tensor& eager, double tolerance) {
  if (traced.shape() != eager.shape() || traced.dtype() != eager.dtype()) {
    fail("trace: verify: {} is {} in the graph, but {} in eager code", what, traced.spec(), eager.spec());
  }
  if (!is_floating(traced.dtype())) return require_close<int64_t>(what, traced, eager, 0);
  require_close<double>(what, traced, eager, is_half(traced.dtype()) ? std::max(tolerance, 0x1p-7) : tolerance);
}

}  // namespace

std::vector<Tensor> call_and_verify(Function& function, const FlatFunction& eager, const std::vector<Tensor>& arguments,
                                    double tolerance) {
  const Closure& closure = function.closure();
  const std::vector<Tensor> before(closure.variables.begin(), closure.variables.end());
  std::vector<Tensor> results = function.call(arguments);
  std::vector<Tensor> after(closure.variables.begin(), closure.variables.end());
  for (size_t i = 0; i < closure.written; ++i) closure.variables[i].assign(before[i]);
  for (const auto& [mode, value] : closure.modes_read) {
    if (mode.scope_depth() == 0) mode.set(value);
  }

  Journal journal;
  try {
    for (const Variable& variable : closure.variables) journal.note(variable);
    const std::vector<Tensor> expected = eager(arguments);
    if (expected.size() != results.size()) {
      fail("trace: verify: there are {} results in the graph, but {} in eager code", results.size(), expected.size());
    }
    for (size_t i = 0; i < results.size(); ++i) compare(message("result {}", i), results[i], expected[i], tolerance);
    for (size_t i = 0; i < journal.before.size(); ++i) {
      const auto& [variable, old] = journal.before[i];
      compare(message("Variable {}", i), i < after.size() ? after[i] : old, variable, tolerance);
    }
  } catch (...) {
    journal.roll_back();
    throw;
  }
  journal.roll_back();
  for (size_t i = 0; i < closure.written; ++i) closure.variables[i].assign(after[i]);
  return results;
}

}  // namespace reel::graph
