// Branches and loops that depend on tensors. Eagerly they are plain C++. Inside `trace` each body is traced once, and
// the graph decides at run time. Either way they have gradients of any order, and their bodies may use the tensors and
// Variables around them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "reel/core/tree.h"
#include "reel/graph/call_key.h"

#pragma GCC visibility push(default)

namespace reel {

struct ScanOptions {
  /// The number of steps. It is needed only if there are no tensors to scan over.
  std::optional<int64_t> length = {};

  /// Runs from the last row to the first. Each y still lands in the row of its x.
  bool reverse = false;

  /// If above 0, a gradient keeps only the carry of every so many steps, and computes those between them again.
  /// The body is then traced even in eager code.
  int64_t checkpoint_every = 0;
};

namespace detail {

using FlatPredicate = std::function<Tensor(std::vector<Tensor>)>;

std::vector<Tensor> flat_cond(const Tensor& predicate, const FlatFunction& if_true, const FlatFunction& if_false);
std::vector<Tensor> flat_while(const FlatPredicate& goes_on, const FlatFunction& body, std::vector<Tensor> carries);

/// `body` takes (x..., carries...) to (y..., carries...), and the result is (ys..., carries...).
std::vector<Tensor> flat_scan(const FlatFunction& body, const std::vector<Tensor>& xs,
                              const std::vector<Tensor>& carries, const ScanOptions& options);

[[noreturn]] void throw_changed_structure(const char* caller);

/// The leaves of a body's result. Only they may differ from those of the carry, or of another result, that it is like.
template <class Tree, class Like>
std::vector<Tensor> leaves_like(const char* caller, const Tree& result, const Like& like) {
  if (!CallKey::same_structure(result, like)) throw_changed_structure(caller);
  return tree::leaves(result);
}

/// The same, where the first result sets the structure.
template <class Tree>
std::vector<Tensor> leaves_like_first(const char* caller, const Tree& result, std::optional<Tree>& first) {
  return leaves_like(caller, result, first ? *first : first.emplace(result));
}

}  // namespace detail

/// `if_true(operands...)` if the one-element `predicate` is not zero, and otherwise `if_false(operands...)`. Both give
/// nothing, or trees of the same structure, shapes and dtypes.
template <class IfTrue, class IfFalse, class... Operands>
auto cond(const Tensor& predicate, IfTrue if_true, IfFalse if_false, const Operands&... operands) {
  using Result = decltype(tree::call_for_tree(if_true, operands...));
  std::optional<Result> structure;
  const auto flat = [&](auto& branch) -> FlatFunction {
    return [&](const auto&) {
      return detail::leaves_like_first<Result>("cond", tree::call_for_tree(branch, operands...), structure);
    };
  };
  std::vector<Tensor> results = detail::flat_cond(predicate, flat(if_true), flat(if_false));
  if constexpr (!std::is_void_v<decltype(if_true(operands...))>) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a branch ran.
    return tree::unflatten(*structure, std::move(results));
  }
}

/// `while (goes_on(carry)) carry = body(carry);`, and gives the last carry. The carry is a tree that keeps its
/// structure, shapes and dtypes, and `goes_on` gives a tensor of one element.
template <class GoesOn, class Body, class Carry>
auto while_loop(GoesOn goes_on, Body body, const Carry& initial) {
  const auto flat_test = [&](std::vector<Tensor> carry) -> Tensor {
    return goes_on(tree::unflatten(initial, std::move(carry)));
  };
  const auto flat_body = [&](std::vector<Tensor> carry) {
    return detail::leaves_like("while_loop", body(tree::unflatten(initial, std::move(carry))), initial);
  };
  return tree::unflatten(initial, detail::flat_while(flat_test, flat_body, tree::leaves(initial)));
}

/// For each row `x` of the tree `xs`, `auto [carry, y] = body(carry, x);`. Gives the pair of the last carry, and the ys
/// stacked along a new first axis. Any of the three trees may be empty, such as `std::tuple{}`.
template <class Body, class Carry, class Xs>
auto scan(Body body, const Carry& initial, const Xs& xs, const ScanOptions& options = {}) {
  const auto arguments_like = std::tie(xs, initial);
  using Arguments = decltype(tree::unflatten(arguments_like, {}));
  const auto step = [&](const Arguments& arguments) { return body(std::get<1>(arguments), std::get<0>(arguments)); };
  std::optional<std::remove_cvref_t<std::tuple_element_t<1, decltype(step(std::declval<Arguments>()))>>> y_like;

  const auto flat_body = [&](std::vector<Tensor> arguments) {
    auto [carry, y] = step(tree::unflatten(arguments_like, std::move(arguments)));
    std::vector<Tensor> results = detail::leaves_like_first("scan", y, y_like);
    for (Tensor& leaf : detail::leaves_like("scan", carry, initial)) results.push_back(std::move(leaf));
    return results;
  };
  std::vector<Tensor> results = detail::flat_scan(flat_body, tree::leaves(xs), tree::leaves(initial), options);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the body ran, or was traced, at least once.
  auto [ys, carry] = tree::unflatten(std::tie(*y_like, initial), std::move(results));
  return std::pair{std::move(carry), std::move(ys)};
}

}  // namespace reel

#pragma GCC visibility pop
