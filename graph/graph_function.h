// GraphFunction: one traced graph with the Variables that it uses. It can be inspected, saved, and loaded elsewhere.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reel/core/variable.h"

#pragma GCC visibility push(default)

namespace reel {

namespace graph {
class Function;
}

/// A graph as it was traced, or after the passes.
enum class GraphStage : uint8_t { traced, optimized };

/// A function for arguments of fixed shapes and dtypes, with its trees flattened. Copies share the graph, and any
/// number of threads may call it. `Traced::graph` gives one.
class GraphFunction {
 public:
  /// The leaves of the results, from the leaves of the arguments.
  std::vector<Tensor> operator()(const std::vector<Tensor>& arguments) const;

  /// The shape, dtype and device that each argument must have.
  std::vector<TensorSpec> argument_specs() const;

  /// Every Variable that the graph reads or writes; and the one that was saved under `name`.
  const std::vector<Variable>& variables() const;
  Variable variable(std::string_view name) const;

  /// One line for each op, with its shapes; and a drawing in Graphviz's DOT language, with a box for each fused loop.
  std::string listing(GraphStage stage = GraphStage::optimized) const;
  std::string to_dot(GraphStage stage = GraphStage::optimized) const;

  /// Writes the graph and the present values of its Variables. An earlier file stays whole until the new one is.
  /// `names`, such as a model's `named_parameters()`, are the names that `variable` will find after loading.
  void save(const std::filesystem::path& path, const NamedVariables& names = {}) const;

  /// Reads such a file, and gives a function with Variables of its own. A damaged or newer file is an error.
  static GraphFunction load(const std::filesystem::path& path);

  /// For the engine.
  explicit GraphFunction(std::shared_ptr<graph::Function> function, NamedVariables names = {})
      : function_(std::move(function)), names_(std::move(names)) {}

 private:
  std::shared_ptr<graph::Function> function_;
  NamedVariables names_;
};

}  // namespace reel

#pragma GCC visibility pop
