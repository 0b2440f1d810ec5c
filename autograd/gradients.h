// Reverse mode as transforms of functions: grad, value_and_grad and vjp. They nest with each other, and with tapes,
// jvp, vmap and trace.
#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "reel/autograd/sources.h"

#pragma GCC visibility push(default)

namespace reel {
namespace detail {

/// Runs a function, and keeps what its derivative needs. Copies share that.
class Linearization {
 public:
  Linearization(std::string_view caller, const SourceFunction& function, const Sources& sources);

  /// Hands over the function's results.
  std::vector<Tensor> take_outputs() { return std::move(outputs_); }

  /// The gradient of each source, from one of each output, which may be undefined.
  std::vector<Tensor> pull_back(const std::vector<Tensor>& output_gradients) const;

  /// The gradients of the first output, which has one element. This frees the saved values as it goes.
  std::vector<Tensor> gradient() &&;

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::vector<Tensor> outputs_;
};

/// A tensor, or a pair of one and auxiliary results.
template <class T>
concept Objective =
    std::same_as<T, Tensor> || (std::tuple_size<T>::value == 2 && std::same_as<std::tuple_element_t<0, T>, Tensor>);

}  // namespace detail

/// `value_and_grad(f)(x, others...)` is the pair of `f(x, others...)` and its gradient for the tree `x`, which has the
/// structure of `x`. `f` gives a tensor of one element; or a pair of that and any tree of auxiliary results.
/// `value_and_grad<1>(f)` differentiates for argument 1, and `value_and_grad<0, 2>(f)` gives a tuple of two gradients.
template <size_t... Chosen, class F>
auto value_and_grad(F function) {
  return [function = std::move(function)](const auto&... arguments) {
    const auto x = detail::chosen<Chosen...>(arguments...);
    const auto of_x = detail::of_chosen<Chosen...>(function, arguments...);
    detail::OverLeaves f(of_x, x);
    detail::Linearization linearization("grad", f.flat(), detail::sources_of(x));
    auto value = f.result(linearization.take_outputs());
    static_assert(detail::Objective<decltype(value)>,
                  "a gradient is of a function that gives a Tensor, or a pair of one and auxiliary results");
    return std::pair{std::move(value), tree::unflatten(x, std::move(linearization).gradient())};
  };
}

/// The same without the value: the gradient; or the pair of it and the auxiliary results, if `f` gives such.
template <size_t... Chosen, class F>
auto grad(F function) {
  return [both = value_and_grad<Chosen...>(std::move(function))](const auto&... arguments) {
    auto result = both(arguments...);
    if constexpr (std::is_same_v<decltype(result.first), Tensor>) {
      return std::move(result.second);
    } else {
      return std::pair{std::move(result.second), std::move(std::get<1>(result.first))};
    }
  };
}

/// The pair of `f(x)` and its pullback: a function from gradients like `f(x)` to the gradient for the tree `x`, which
/// may be called any number of times.
template <class F, class Tree>
auto vjp(const F& function, const Tree& x) {
  detail::OverLeaves f(function, x);
  detail::Linearization linearization("vjp", f.flat(), detail::sources_of(x));
  auto value = f.result(linearization.take_outputs());
  return std::pair{std::move(value), [linearization, like = detail::skeleton_of(x)](const auto& output_gradients) {
                     return tree::unflatten(like, linearization.pull_back(tree::leaves(output_gradients)));
                   }};
}

}  // namespace reel

#pragma GCC visibility pop
