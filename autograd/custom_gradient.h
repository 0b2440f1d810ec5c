// custom_gradient: gives a function a derivative rule that you write yourself.
#pragma once

#include <cstddef>
#include <tuple>
#include <utility>
#include <vector>

#include "reel/autograd/custom_rules.h"
#include "reel/autograd/sources.h"

#pragma GCC visibility push(default)

namespace reel {
namespace detail {

/// Runs `function`, and attaches the derivative rules to its outputs.
std::vector<Tensor> flat_custom_gradient(const FlatFunction& function, const Sources& sources,
                                         const std::function<DerivativeRule(bool forward)>& make_rule);

/// Returns the only argument, or else the whole tuple.
template <class... Arguments>
auto as_one_tree(const std::tuple<Arguments...>& arguments) {
  if constexpr (sizeof...(Arguments) == 1) {
    return std::get<0>(arguments);
  } else {
    return arguments;
  }
}

/// Like check_call_on_trees, for a function that gets the value of each Variable among the arguments.
template <class F, class... Arguments>
constexpr Misuse check_call_on_values() {
  if constexpr (are_trees<Arguments...>) {
    return check_call<const F, const AsTensors<Arguments>&...>();
  } else {
    return Misuse::not_a_tree;
  }
}

/// Whether `Rule` takes the elements of a tuple as its arguments, and returns a tree.
template <class Rule, class Tuple>
inline constexpr bool is_rule_for = false;
template <class Rule, class... Arguments>
  requires std::is_invocable_v<const Rule&, Arguments...>
inline constexpr bool is_rule_for<Rule, std::tuple<Arguments...>> = is_tree<ResultOf<const Rule, Arguments...>>;

/// Turns `rule(arguments..., result, derivative)` into a rule on flat lists. The three trees only supply their
/// structures.
template <class Rule, class Arguments, class Result, class Derivative>
DerivativeRule flat_rule(const Rule& rule, const Arguments& arguments, const Result& result, const Derivative& like) {
  constexpr bool fits = is_rule_for<Rule, decltype(std::tuple_cat(arguments, std::make_tuple(result, like)))>;
  static_assert(fits || std::is_null_pointer_v<Rule>,
                "custom_gradient: a rule takes the function's arguments, its result and a derivative: write "
                "`[](const Tensor& x, const Tensor& y, const Tensor& gradient) { return ...; }`");
  if constexpr (!fits) {
    return {};
  } else {
    return [=](const RuleArguments& call) {
      const auto last = std::make_tuple(tree::unflatten(result, call.outputs), tree::unflatten(like, call.derivatives));
      return tree::leaves(std::apply(rule, std::tuple_cat(tree::unflatten(arguments, call.inputs), last)));
    };
  }
}

}  // namespace detail

/// Wraps `function` so that its derivatives come from these rules:
///
///   vjp_rule(arguments..., result, result_gradient)  returns the argument's gradient, or a tuple for several arguments
///   jvp_rule(arguments..., result, tangent)          returns the result's tangent; several arguments have a tuple
///
/// Without `jvp_rule`, forward mode transposes `vjp_rule`. Like a DerivativeRule, a rule must not capture tensors or
/// references. It is an error to ask for the derivative with respect to anything that `function` captures.
template <class F, class VjpRule, class JvpRule = std::nullptr_t>
auto custom_gradient(F function, VjpRule vjp_rule, JvpRule jvp_rule = nullptr) {
  return [function = std::move(function), vjp_rule = std::move(vjp_rule),
          jvp_rule = std::move(jvp_rule)]<class... Arguments>(const Arguments&... arguments) {
    constexpr detail::Misuse misuse = detail::check_call_on_values<F, Arguments...>();
    if constexpr (misuse != detail::Misuse::none) {
      return detail::refuse<misuse>();
    } else {
      const auto all = detail::skeleton_of(std::make_tuple(arguments...));
      const auto call = [&](const auto&... constants) { return tree::call_for_tree(function, constants...); };
      std::optional<decltype(std::apply(call, all))> result;  // Its structure.
      const auto flat = [&](std::vector<Tensor> constants) {
        const auto value = std::apply(call, tree::unflatten(all, std::move(constants)));
        result.emplace(detail::skeleton_of(value));
        return tree::leaves(value);
      };
      const auto make_rule = [&](bool forward) {
        return forward ? detail::flat_rule(jvp_rule, all, *result, detail::as_one_tree(all))
                       : detail::flat_rule(vjp_rule, all, *result, *result);
      };
      std::vector<Tensor> outputs =
          detail::flat_custom_gradient(flat, detail::sources_of(std::tie(arguments...)), make_rule);
      return tree::unflatten(*result, std::move(outputs));
    }
  };
}

}  // namespace reel

#pragma GCC visibility pop
