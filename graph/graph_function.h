// GraphFunction: one traced graph with its Variables, which can be inspected, saved and loaded.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reel/core/variable.h"

namespace reel::graph {
class Function;
}

#pragma GCC visibility push(default)

namespace reel {

/// A graph as it was traced, or after the passes.
enum class GraphStage : uint8_t { traced, optimized };

/// A graph as a function of flat lists of tensors, whose shapes and dtypes are fixed. `Traced::graph` and `load` return
/// one. Copies share the graph, and any number of threads may call it.
class GraphFunction {
 public:
  /// Takes the leaves of the traced function's arguments, and returns the leaves of its results.
  std::vector<Tensor> operator()(const std::vector<Tensor>& arguments) const;

  /// The shape, dtype and device that each argument must have.
  std::vector<TensorSpec> argument_specs() const;

  /// Every Variable that the graph reads or writes.
  const std::vector<Variable>& variables() const;

  /// The Variable that was saved under `name`. Throws if there is none.
  Variable variable(std::string_view name) const;

  /// The graph as text, with one line for each op and its shapes.
  std::string listing(GraphStage stage = GraphStage::optimized) const;

  /// A drawing of the graph in Graphviz's DOT language, with a box around each fused loop.
  std::string to_dot(GraphStage stage = GraphStage::optimized) const;

  /// Writes the graph and the current values of its Variables. An existing file is replaced only once the new file is
  /// complete. After loading, `variable` finds the Variables by `names`, such as a model's `named_parameters()`.
  void save(const std::filesystem::path& path, const NamedVariables& names = {}) const;

  /// Reads a file that `save` wrote. The result has its own Variables. Throws if the file is damaged, or needs a newer
  /// release.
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
