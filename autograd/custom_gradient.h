// custom_gradient: a function whose derivative is the user's own.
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

/// The outputs of `function`, with the rules for their derivatives.
std::vector<Tensor> flat_custom_gradient(const FlatFunction& function, const Sources& sources,
                                         const std::function<DerivativeRule(bool forward)>& make_rule);

/// The one argument, or the tuple of several.
template <class... Arguments>
auto as_one_tree(const std::tuple<Arguments...>& arguments) {
  if constexpr (sizeof...(Arguments) == 1) {
    return std::get<0>(arguments);
  } else {
    return arguments;
  }
}

/// `rule(arguments..., result, derivative)` on flat lists. The three trees only give their structures.
template <class Rule, class Arguments, class Result, class Derivative>
DerivativeRule flat_rule(const Rule& rule, const Arguments& arguments, const Result& result, const Derivative& like) {
  if constexpr (std::is_null_pointer_v<Rule>) {
    return {};
  } else {
    return [=](const RuleArguments& call) {
      const auto last = std::make_tuple(tree::unflatten(result, call.outputs), tree::unflatten(like, call.derivatives));
      return tree::leaves(std::apply(rule, std::tuple_cat(tree::unflatten(arguments, call.inputs), last)));
    };
  }
}

}  // namespace detail

/// `function`, with these derivatives for its arguments:
///
///   vjp_rule(arguments..., result, result_gradient)  gives the gradient of the argument, or a tuple of them
///   jvp_rule(arguments..., result, tangent)          gives the result's tangent, from such a tangent or tuple
///
/// Without `jvp_rule`, forward mode transposes `vjp_rule`. The rules are like a DerivativeRule in what they may
/// capture. A derivative for anything that `function` uses but that is not among its arguments is an error.
template <class F, class VjpRule, class JvpRule = std::nullptr_t>
auto custom_gradient(F function, VjpRule vjp_rule, JvpRule jvp_rule = nullptr) {
  return [function = std::move(function), vjp_rule = std::move(vjp_rule),
          jvp_rule = std::move(jvp_rule)](const auto&... arguments) {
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
  };
}

}  // namespace reel

#pragma GCC visibility pop
