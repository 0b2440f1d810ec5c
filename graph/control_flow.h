// Branches and loops that depend on tensors. In eager code they run as plain C++. Inside `trace`, each body is traced
// once, and the graph decides at run time. In both cases they have gradients of any order, and their bodies may capture
// tensors and Variables.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "reel/autograd/sources.h"
#include "reel/core/mistakes.h"
#include "reel/core/tree.h"
#include "reel/graph/call_key.h"

#pragma GCC visibility push(default)

namespace reel {

struct ScanOptions {
  /// The number of steps. It is needed only if there are no tensors to scan over.
  std::optional<int64_t> length = {};

  /// Runs from the last row to the first. Each y is still stored in the row of its x.
  bool reverse = false;

  /// If this is n > 0, a gradient saves only the carry of every n-th step, and computes the other steps again. The body
  /// is then traced even in eager code.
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

/// Returns the leaves of a body's result. Throws unless the result has the structure, keys and plain values of `like`.
template <class Tree, class Like>
std::vector<Tensor> leaves_like(const char* caller, const Tree& result, const Like& like) {
  if (!CallKey::same_structure(result, like)) throw_changed_structure(caller);
  return tree::leaves(result);
}

/// Like leaves_like, but compares with the first result, which it stores in `first`.
template <class Tree>
std::vector<Tensor> leaves_like_first(const char* caller, const Tree& result, std::optional<Tree>& first) {
  return leaves_like(caller, result, first ? *first : first.emplace(result));
}

template <class Branch, class... Operands>
using BranchResult = decltype(tree::call_for_tree(std::declval<Branch&>(), std::declval<const Operands&>()...));

template <class T>
concept PairOfTrees = is_tree<T> && std::tuple_size<T>::value == 2;

// Each check below returns std::true_type, or else fails to compile with advice on what to write.

template <class IfTrue, class IfFalse, class... Operands>
auto check_cond() {
  constexpr bool callable = check_call<IfTrue, const Operands&...>() == Misuse::none &&
                            check_call<IfFalse, const Operands&...>() == Misuse::none;
  static_assert(callable,
                "cond: each branch is a function from the operands to tensors: write "
                "`cond(predicate, [&] { return a; }, [&] { return b; })`, or to choose elements `where(mask, a, b)`");
  if constexpr (callable) {
    constexpr bool alike = std::is_convertible_v<BranchResult<IfFalse, Operands...>, BranchResult<IfTrue, Operands...>>;
    static_assert(alike, "cond: both branches must return the same type, or both nothing; for 0 write `zeros_like(x)`");
    return std::bool_constant<alike>();
  } else {
    return std::false_type();
  }
}

template <class GoesOn, class Body, class Carry>
auto check_while_loop() {
  constexpr bool tests = std::is_invocable_r_v<Tensor, GoesOn&, AsTensors<Carry>>;
  constexpr bool steps = requires { requires is_tree<ResultOf<Body, AsTensors<Carry>>>; };
  static_assert(tests,
                "while_loop: the condition takes the carry and returns a Tensor, without item(): write "
                "`while_loop([](const Tensor& i) { return i < 10; }, body, tensor(0))`");
  static_assert(!tests || steps,
                "while_loop: the body takes the carry and returns the next one: write "
                "`[](const Tensor& i) { return i + 1; }`, with a std::tuple for several values");
  return std::bool_constant<tests && steps>();
}

template <class Body, class Carry, class Xs>
auto check_scan() {
  constexpr bool callable = std::is_invocable_v<Body&, const AsTensors<Carry>&, const AsTensors<Xs>&>;
  constexpr bool returns_pair =
      requires { requires PairOfTrees<ResultOf<Body, const AsTensors<Carry>&, const AsTensors<Xs>&>>; };
  static_assert(callable,
                "scan: the body takes the carry and one row: write "
                "`scan([](const Tensor& carry, const Tensor& x) { ... }, tensor(0.0), xs)`");
  static_assert(!callable || returns_pair,
                "scan: the body returns `std::pair{next_carry, y}`; if there is no y, write "
                "`std::pair{next_carry, std::tuple{}}`");
  return std::bool_constant<returns_pair>();
}

}  // namespace detail

/// Returns `if_true(operands...)` if the one-element `predicate` is not zero, and otherwise `if_false(operands...)`.
/// Both branches return nothing, or both return trees of the same structure, shapes and dtypes.
///
///   Tensor y = cond(sum(x) > 0, [&] { return x * 2; }, [&] { return -x; });
template <class IfTrue, class IfFalse, class... Operands>
auto cond(const Tensor& predicate, IfTrue if_true, IfFalse if_false, const Operands&... operands) {
  if constexpr (!decltype(detail::check_cond<IfTrue, IfFalse, Operands...>())::value) {
    return Tensor();
  } else {
    using Result = detail::BranchResult<IfTrue, Operands...>;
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
}
template <class... Rest>
REEL_MISTAKE("the predicate is a Tensor such as `x > 0`, without item(); for a C++ bool, write an `if`")
Tensor cond(bool predicate, const Rest&... rest);

/// Runs `while (goes_on(carry)) carry = body(carry);`, and returns the last carry. The carry is a tree whose structure,
/// shapes and dtypes must not change. `goes_on` returns a tensor of one element.
template <class GoesOn, class Body, class Carry>
auto while_loop(GoesOn goes_on, Body body, const Carry& initial) {
  if constexpr (!decltype(detail::check_while_loop<GoesOn, Body, Carry>())::value) {
    return initial;
  } else {
    const auto flat_test = [&](std::vector<Tensor> carry) -> Tensor {
      return goes_on(tree::unflatten(initial, std::move(carry)));
    };
    const auto flat_body = [&](std::vector<Tensor> carry) {
      return detail::leaves_like("while_loop", body(tree::unflatten(initial, std::move(carry))), initial);
    };
    return tree::unflatten(initial, detail::flat_while(flat_test, flat_body, tree::leaves(initial)));
  }
}

/// Runs `std::tie(carry, y) = body(carry, x)` for each row `x` of the tree `xs`. Returns a pair: the last carry, and
/// the ys stacked along a new first axis. The carry, `xs` and `y` may each be an empty tree, such as `std::tuple{}`.
template <class Body, class Carry, class Xs>
auto scan(Body body, const Carry& initial, const Xs& xs, const ScanOptions& options = {}) {
  if constexpr (!decltype(detail::check_scan<Body, Carry, Xs>())::value) {
    return std::pair{initial, Tensor()};
  } else {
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
}

}  // namespace reel

#pragma GCC visibility pop
