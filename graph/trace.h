// trace: turns a C++ function over trees of tensors into one that is recorded once, compiled, and replayed.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "reel/graph/call_key.h"
#include "reel/graph/graph_function.h"

#pragma GCC visibility push(default)

namespace reel {

struct TraceOptions {
  /// The most graphs to keep. The least recently used one makes way, and the first time a warning says why.
  size_t max_graphs = 32;

  /// Also runs the function eagerly in every call, and throws at the first result or Variable that differs.
  bool verify = false;

  /// For `verify`: the difference that is allowed, relative to a tensor's largest element, or to 1 if that is larger.
  /// For f16 and bf16 it is at least their rounding error.
  double tolerance = 1e-4;

  /// Runs the function on placeholders again now and then, to see whether what it captures has changed. Switch it off
  /// for a function whose C++ side effects must happen only once: all that it captures is then frozen.
  bool recheck = true;
};

namespace detail {

/// A tree of results, whose type only the caller knows.
struct FlatResults {
  std::vector<Tensor> leaves;
  std::shared_ptr<const void> structure;
};

/// The part of Traced that does not depend on the function's type.
class GraphCache {
 public:
  using Body = std::function<FlatResults(std::vector<Tensor>)>;

  explicit GraphCache(const TraceOptions& options);

  FlatResults call(CallKey key, const std::vector<Tensor>& tensors, const Body& body) const;
  GraphFunction graph(CallKey key, const std::vector<Tensor>& tensors, const Body& body) const;

  int64_t trace_count() const;
  size_t graph_count() const;
  std::string retrace_reason() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace detail

/// What `trace` gives. Copies share the function and its graphs, and any number of threads may call it.
template <class F>
class Traced {
 public:
  Traced(F function, const TraceOptions& options)
      : function_(std::make_shared<F>(std::move(function))), cache_(options) {}

  /// What the function gives for these arguments, with any Variable in it read.
  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    std::vector<Tensor> tensors;
    detail::CallKey key(tensors, arguments...);
    detail::FlatResults results = cache_.call(std::move(key), tensors, body(arguments...));
    if constexpr (!std::is_void_v<std::invoke_result_t<F&, Given<Arguments>...>>) {
      return tree::unflatten(*static_cast<const Results<Arguments...>*>(results.structure.get()),
                             std::move(results.leaves));
    }
  }

  /// The graph for such arguments, in the present modes. It is traced if need be, but not run.
  template <class... Arguments>
  GraphFunction graph(const Arguments&... arguments) const {
    std::vector<Tensor> tensors;
    detail::CallKey key(tensors, arguments...);
    return cache_.graph(std::move(key), tensors, body(arguments...));
  }

  /// How often the function has been traced, and how many graphs are kept.
  int64_t trace_count() const { return cache_.trace_count(); }
  size_t graph_count() const { return cache_.graph_count(); }

  /// Why it was last traced again, such as "argument 0 changed from f32[209, 784] to f32[163, 784]"; or "".
  std::string retrace_reason() const { return cache_.retrace_reason(); }

 private:
  template <class T>
  using Plain = std::decay_t<const T>;
  // Const, since a change to an argument would be lost in a replay. A Variable is a handle, and keeps it.
  template <class T>
  using Given = std::conditional_t<std::is_same_v<T, Variable>, Variable&, const Plain<T>&>;
  template <class... Arguments>
  using Results = decltype(tree::call_for_tree(std::declval<F&>(), std::declval<Given<Arguments>>()...));

  // The function of the arguments' tensors. Their Variables and plain values stay as they are.
  template <class... Arguments>
  auto body(const Arguments&... arguments) const {
    return [this, &arguments...](std::vector<Tensor> tensors) -> detail::FlatResults {
      auto next = tensors.begin();
      const auto substitute = [&]<class Leaf>(const Leaf& leaf) -> Leaf {
        if constexpr (std::is_same_v<Leaf, Tensor>) {
          return std::move(*next++);
        } else {
          return leaf;
        }
      };
      auto rebuilt = tree::map(substitute, std::tuple<Plain<Arguments>...>(arguments...));
      const auto results =
          std::apply([this](Given<Arguments>... given) { return tree::call_for_tree(*function_, given...); }, rebuilt);
      const auto emptied = tree::map([](const Tensor&) { return Tensor(); }, results);
      return {tree::leaves(results), std::make_shared<Results<Arguments...>>(emptied)};
    };
  }

  std::shared_ptr<F> function_;
  detail::GraphCache cache_;
};

/// A function that gives what `function` gives. For each combination of shapes, dtypes, devices, tree structure, plain
/// arguments and modes, it runs `function` on placeholders, and from then on replays the compiled graph.
/// A captured Tensor or Variable that the program replaces is followed with a new graph. Any other captured value, such
/// as a number, must not change: a later call finds the change, and throws. What is captured by reference must live
/// as long as the function is called.
template <class F>
Traced<F> trace(F function, const TraceOptions& options = {}) {
  return {std::move(function), options};
}

}  // namespace reel

#pragma GCC visibility pop
