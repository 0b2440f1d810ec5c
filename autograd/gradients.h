// grad, value_and_grad and vjp: reverse-mode derivatives as transforms of functions. They nest with each other, and
// with tapes, jvp, vmap and trace.
#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "reel/autograd/sources.h"

#pragma GCC visibility push(default)

namespace reel {
namespace detail {

/// Runs a function, and saves what its derivative needs. Copies share the saved values.
class Linearization {
 public:
  Linearization(std::string_view caller, const SourceFunction& function, const Sources& sources);

  /// Hands over the function's results.
  std::vector<Tensor> take_outputs() { return std::move(outputs_); }

  /// Returns the gradient of each source, given the gradient of each output. An undefined output gradient means zero.
  std::vector<Tensor> pull_back(const std::vector<Tensor>& output_gradients) const;

  /// Differentiates the first output, which must have one element. It frees the saved values as it goes.
  std::vector<Tensor> gradient() &&;

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::vector<Tensor> outputs_;
};

/// A pair of a loss and auxiliary results.
template <class T>
concept ObjectiveWithExtras = std::tuple_size<T>::value == 2 && std::same_as<std::tuple_element_t<0, T>, Tensor>;

/// What a function must return to have a gradient.
template <class T>
concept Objective = std::same_as<T, Tensor> || ObjectiveWithExtras<T>;

}  // namespace detail

/// `value_and_grad(f)(x, others...)` returns a pair: `f(x, others...)`, and its gradient with respect to the tree `x`.
/// The gradient has the structure of `x`. `f` returns a tensor of one element, or a pair of such a tensor and any tree
/// of auxiliary results.
///
///   auto [loss, slope] = value_and_grad([](const Tensor& x) { return sum(x * x); })(ones({3}));
///
/// `value_and_grad<1>(f)` differentiates with respect to argument 1. `value_and_grad<0, 2>(f)` returns a tuple of two
/// gradients.
template <size_t... Chosen, class F>
auto value_and_grad(F function) {
  return [function = std::move(function)]<class... Arguments>(const Arguments&... arguments) {
    constexpr detail::Misuse misuse = detail::check_chosen<F, Arguments...>(std::index_sequence<Chosen...>());
    if constexpr (misuse != detail::Misuse::none) {
      return detail::refuse<misuse, std::pair<Tensor, Tensor>>();
    } else {
      const auto x = detail::chosen<Chosen...>(arguments...);
      const auto of_x = detail::of_chosen<Chosen...>(function, arguments...);
      detail::OverLeaves f(of_x, x);
      detail::Linearization linearization("grad", f.flat(), detail::sources_of(x));
      auto value = f.result(linearization.take_outputs());
      static_assert(detail::Objective<decltype(value)>,
                    "the function must return the loss as a Tensor, or `std::pair{loss, other_results}`");
      return std::pair{std::move(value), tree::unflatten(x, std::move(linearization).gradient())};
    }
  };
}

/// Like value_and_grad, but returns only the gradient. If `f` has auxiliary results, it returns a pair of the gradient
/// and those results.
template <size_t... Chosen, class F>
auto grad(F function) {
  return [both = value_and_grad<Chosen...>(std::move(function))](const auto&... arguments) {
    auto result = both(arguments...);
    if constexpr (!detail::ObjectiveWithExtras<decltype(result.first)>) {
      return std::move(result.second);
    } else {
      return std::pair{std::move(result.second), std::move(std::get<1>(result.first))};
    }
  };
}

/// Returns a pair: `function(x)`, and its pullback. The pullback takes gradients with the structure of `function(x)`,
/// and returns the gradient with respect to the tree `x`. It may be called any number of times.
template <class F, class Tree>
auto vjp(const F& function, const Tree& x) {
  constexpr detail::Misuse misuse = detail::check_unary<F, Tree>();
  if constexpr (misuse != detail::Misuse::none) {
    return detail::refuse<misuse, std::pair<Tensor, std::function<Tensor(const Tensor&)>>>();
  } else {
    detail::OverLeaves f(function, x);
    detail::Linearization linearization("vjp", f.flat(), detail::sources_of(x));
    auto value = f.result(linearization.take_outputs());
    return std::pair{std::move(value), [linearization, like = detail::skeleton_of(x)](const auto& output_gradients) {
                       return tree::unflatten(like, linearization.pull_back(tree::leaves(output_gradients)));
                     }};
  }
}

}  // namespace reel

#pragma GCC visibility pop
