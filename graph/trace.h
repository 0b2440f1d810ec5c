// trace: records a C++ function on tensors once, compiles it, and replays it in later calls.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "reel/autograd/misuse.h"
#include "reel/core/mistakes.h"
#include "reel/graph/call_key.h"
#include "reel/graph/graph_function.h"

#pragma GCC visibility push(default)

namespace reel {

struct TraceOptions {
  /// The most graphs to keep. Beyond that, the least recently used graph is dropped. The first time that the function
  /// is traced more often than this, a warning says why.
  size_t max_graphs = 32;

  /// Also runs the function eagerly in every call, and throws at the first result or Variable that differs.
  bool verify = false;

  /// The difference that `verify` allows. It is relative to a tensor's largest element, or to 1 if that is larger. For
  /// f16 and bf16, the tolerance is at least their rounding error.
  double tolerance = 1e-4;

  /// Runs the function on placeholders again now and then, to see whether what it captures has changed. Switch this off
  /// for a function whose C++ side effects must happen only once. Everything that it captures is then frozen.
  bool recheck = true;
};

namespace detail {

/// A flattened tree of results. Only the caller knows the type of `structure`.
struct FlatResults {
  Tensors leaves;
  std::shared_ptr<const void> structure;
};

/// The part of Traced that does not depend on the function's type.
class GraphCache {
 public:
  using Body = std::function<FlatResults(std::vector<Tensor>)>;

  explicit GraphCache(const TraceOptions& options);

  FlatResults call(const CallKey& key, ArgumentTensors& tensors, const Body& body) const;
  GraphFunction graph(const CallKey& key, ArgumentTensors& tensors, const Body& body) const;

  int64_t trace_count() const;
  size_t graph_count() const;
  std::string retrace_reason() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace detail

/// The result of `trace`. Copies share the function and its graphs, and any number of threads may call it.
template <class F>
class Traced {
 public:
  Traced(F function, const TraceOptions& options)
      : function_(std::make_shared<F>(std::move(function))), cache_(options) {}

  /// Returns the function's result for these arguments. A Variable in the result is replaced by its value.
  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    constexpr detail::Misuse misuse = detail::check_call_on_trees<F, Given<Arguments>...>();
    if constexpr (misuse != detail::Misuse::none) {
      return detail::refuse<misuse>();
    } else {
      detail::ArgumentTensors tensors;
      const detail::CallKey key(tensors, arguments...);
      const auto flat = body(arguments...);
      detail::FlatResults results = cache_.call(key, tensors, std::cref(flat));
      if constexpr (!std::is_void_v<std::invoke_result_t<F&, Given<Arguments>...>>) {
        Tensor* next = results.leaves.begin();
        return tree::map([&](const Tensor&) { return std::move(*next++); },
                         *static_cast<const Results<Arguments...>*>(results.structure.get()));
      }
    }
  }
  REEL_MISTAKE("name the type of a braced argument: write `f(std::vector{a, b})` or `f(tensor({1.0, 2.0}))`")
  Tensor operator()(detail::Anything argument) const;

  /// Returns the graph for arguments like these, in the current modes. It traces the function if necessary, but does
  /// not run the graph.
  template <class... Arguments>
  GraphFunction graph(const Arguments&... arguments) const {
    constexpr detail::Misuse misuse = detail::check_call_on_trees<F, Given<Arguments>...>();
    if constexpr (misuse != detail::Misuse::none) {
      detail::refuse<misuse>();
      return GraphFunction(nullptr);
    } else {
      detail::ArgumentTensors tensors;
      const detail::CallKey key(tensors, arguments...);
      return cache_.graph(key, tensors, body(arguments...));
    }
  }

  /// How many times the function has been traced.
  int64_t trace_count() const { return cache_.trace_count(); }

  /// How many graphs are kept.
  size_t graph_count() const { return cache_.graph_count(); }

  /// Why the function was last traced again, such as "argument 0 changed from f32[209, 784] to f32[163, 784]". It is
  /// empty until the second trace.
  std::string retrace_reason() const { return cache_.retrace_reason(); }

 private:
  template <class T>
  using Plain = std::decay_t<const T>;
  // Arguments are const, since a replay would not repeat a change to one. A Variable is the exception: a replay does
  // repeat writes to it.
  template <class T>
  using Given = std::conditional_t<std::is_same_v<T, Variable>, Variable&, const Plain<T>&>;
  template <class... Arguments>
  using Results = decltype(tree::call_for_tree(std::declval<F&>(), std::declval<Given<Arguments>>()...));

  // The user's function as a function of the arguments' tensors. Variables and plain values pass through unchanged.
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
      const std::vector<Tensor> leaves = tree::leaves(results);
      return {{leaves.begin(), leaves.end()}, std::make_shared<Results<Arguments...>>(emptied)};
    };
  }

  std::shared_ptr<F> function_;
  detail::GraphCache cache_;
};

/// Returns a compiled version of `function`. The first call runs `function` on placeholders to record a graph, and
/// later calls replay the graph. Each combination of shapes, dtypes, devices, tree structure, plain arguments and modes
/// gets its own graph.
///
///   auto f = trace([](const Tensor& x) { return relu(x) + 1; });
///   Tensor y = f(ones({3}));
///
/// If the program replaces a captured Tensor or Variable, the function is traced again. Any other captured value, such
/// as a number, must not change: a later call finds the change, and throws. Whatever is captured by reference must live
/// for as long as the function is called.
template <class F>
Traced<F> trace(F function, const TraceOptions& options = {}) {
  return {std::move(function), options};
}

}  // namespace reel

#pragma GCC visibility pop
