// Compile-time checks of the functions and arguments that `trace` and the transforms are given. A template asks for a
// Misuse, and calls `refuse` instead of doing its work if there is one. So the first error says what to write, and no
// errors from the template's insides follow it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <tuple>
#include <type_traits>

#include "reel/core/tree.h"

#pragma GCC visibility push(default)

namespace reel::detail {

enum class Misuse : uint8_t {
  none,
  too_few_arguments,
  too_many_arguments,
  wrong_arguments,
  not_one_parameter,
  mutable_function,
  not_a_tree,
  result_not_a_tree,
  no_such_argument,
  chosen_twice,
  number_as_source,
  number_as_derivative,
  no_result,
  number_as_result,
};

/// Fails to compile, with advice. `StandIn` is what the caller usually returns, so that code which uses the result
/// adds no further errors.
template <Misuse Found, class StandIn = Tensor>
auto refuse() {
  static_assert(Found != Misuse::too_few_arguments,
                "too few arguments: pass one for each parameter of the function that you traced or transformed");
  static_assert(Found != Misuse::too_many_arguments,
                "too many arguments: pass one for each parameter of the function that you traced or transformed");
  static_assert(Found != Misuse::wrong_arguments,
                "the arguments do not fit the function's parameters: take each tensor as `const Tensor&`, and pass a "
                "number for a tensor as `tensor(2.0)`");
  static_assert(Found != Misuse::not_one_parameter,
                "the function must take exactly one argument: capture the others in a lambda, or take a std::tuple");
  static_assert(Found != Misuse::mutable_function,
                "the function is called as const: remove `mutable`, and capture what it changes by reference");
  static_assert(Found != Misuse::not_a_tree,
                "this is not a tree of tensors: to differentiate a model, pass `model.parameters()`; to use one, "
                "capture it; give a struct of your own a fields() member");
  static_assert(Found != Misuse::result_not_a_tree,
                "the function's result is not a tree of tensors: return a Tensor, a std::pair, tuple or vector of "
                "them, or a struct with a fields() member");
  static_assert(Found != Misuse::no_such_argument,
                "there is no such argument to differentiate: write `grad(f)(x)`, or `grad<1>(f)(x, y)` for the second");
  static_assert(Found != Misuse::chosen_twice, "an argument is chosen twice: list each position once");
  static_assert(Found != Misuse::number_as_source, "a C++ number has no derivative: pass `tensor(2.0)` instead");
  static_assert(Found != Misuse::number_as_derivative,
                "a tangent or an output gradient is a tensor, not a C++ number: pass `ones_like(x)` or `tensor(1.0)`");
  static_assert(Found != Misuse::no_result, "the function returns nothing to differentiate: return a Tensor");
  static_assert(Found != Misuse::number_as_result,
                "the function returns a C++ number, which has no derivative: return the Tensor without calling item()");
  return StandIn();
}

/// Whether tree::map accepts the type.
template <class T>
inline constexpr bool is_tree = tree::Leaf<T> || tree::Plain<T>;
template <class... Ts>
inline constexpr bool are_trees = (is_tree<std::remove_cvref_t<Ts>> && ...);

template <tree::Struct T>
inline constexpr bool is_tree<T> = are_trees<decltype(std::declval<T&>().fields())>;
template <class T, class... Rest>
inline constexpr bool is_tree<std::vector<T, Rest...>> = are_trees<T>;
template <class Key, class T, class... Rest>
inline constexpr bool is_tree<std::map<Key, T, Rest...>> = are_trees<T>;
template <class T>
inline constexpr bool is_tree<std::optional<T>> = are_trees<T>;
template <class T, size_t N>
inline constexpr bool is_tree<std::array<T, N>> = are_trees<T>;
template <class A, class B>
inline constexpr bool is_tree<std::pair<A, B>> = are_trees<A, B>;
template <class... Ts>
inline constexpr bool is_tree<std::tuple<Ts...>> = are_trees<Ts...>;

template <class F, class... Arguments>
using ResultOf = std::remove_cvref_t<std::invoke_result_t<F&, Arguments...>>;

template <class Result, class... Parameters>
std::integral_constant<size_t, sizeof...(Parameters)> count_parameters(const std::function<Result(Parameters...)>&);

/// Checks that an `F` can be called with these arguments, and returns nothing or a tree.
template <class F, class... Arguments>
constexpr Misuse check_call() {
  if constexpr (std::is_invocable_v<F&, Arguments...>) {
    using Result = ResultOf<F, Arguments...>;
    return std::is_void_v<Result> || is_tree<Result> ? Misuse::none : Misuse::result_not_a_tree;
  } else if constexpr (std::is_invocable_v<std::remove_const_t<F>&, Arguments...>) {
    return Misuse::mutable_function;
  } else if constexpr (requires(F& f) { std::function{f}; }) {  // A generic lambda has no one signature to count.
    constexpr size_t count = decltype(detail::count_parameters(std::function{std::declval<F&>()}))::value;
    return sizeof...(Arguments) < count   ? Misuse::too_few_arguments
           : sizeof...(Arguments) > count ? Misuse::too_many_arguments
                                          : Misuse::wrong_arguments;
  } else {
    return Misuse::wrong_arguments;
  }
}

/// Like check_call, for arguments that must be trees.
template <class F, class... Arguments>
constexpr Misuse check_call_on_trees() {
  if constexpr (are_trees<Arguments...>) {
    return check_call<F, Arguments...>();
  } else {
    return Misuse::not_a_tree;
  }
}

/// Checks the values that a derivative is taken with respect to, and the tangents or output gradients, if any.
template <class Sources, class Derivatives = Tensor>
constexpr Misuse check_sources() {
  return !are_trees<Sources, Derivatives> ? Misuse::not_a_tree
         : tree::Plain<Sources>           ? Misuse::number_as_source
         : tree::Plain<Derivatives>       ? Misuse::number_as_derivative
                                          : Misuse::none;
}

/// Like check_call, for a function whose result is to be differentiated.
template <class F, class... Arguments>
constexpr Misuse check_differentiable() {
  if constexpr (constexpr Misuse found = check_call<const F, const Arguments&...>(); found != Misuse::none) {
    return found;
  } else {
    using Result = ResultOf<const F, const Arguments&...>;
    return std::is_void_v<Result> ? Misuse::no_result : tree::Plain<Result> ? Misuse::number_as_result : Misuse::none;
  }
}

/// Checks the arguments of a transform such as `jvp(f, x, tangent)`, whose function takes one tree.
template <class F, class Tree, class Tangent = Tensor>
constexpr Misuse check_unary() {
  if constexpr (check_sources<Tree, Tangent>() != Misuse::none) {
    return check_sources<Tree, Tangent>();
  } else {
    constexpr Misuse found = check_differentiable<F, Tree>();
    return found == Misuse::too_few_arguments || found == Misuse::too_many_arguments ? Misuse::not_one_parameter
                                                                                     : found;
  }
}

template <size_t Position, size_t... Chosen>
inline constexpr size_t times_chosen = (0 + ... + (Position == Chosen));

/// Checks a call such as `grad<Chosen...>(f)(arguments...)`.
template <class F, class... Arguments, size_t... Chosen>
constexpr Misuse check_chosen(std::index_sequence<Chosen...> /*positions*/) {
  using List = std::tuple<Arguments...>;
  if constexpr (sizeof...(Chosen) == 0) {
    return check_chosen<F, Arguments...>(std::index_sequence<0>());
  } else if constexpr (((Chosen >= sizeof...(Arguments)) || ...)) {
    return Misuse::no_such_argument;
  } else if constexpr (((times_chosen<Chosen, Chosen...> > 1) || ...)) {
    return Misuse::chosen_twice;
  } else if constexpr (!are_trees<std::tuple_element_t<Chosen, List>...>) {
    return Misuse::not_a_tree;
  } else if constexpr ((tree::Plain<std::tuple_element_t<Chosen, List>> || ...)) {
    return Misuse::number_as_source;
  } else {
    return check_differentiable<F, Arguments...>();
  }
}

}  // namespace reel::detail

#pragma GCC visibility pop
