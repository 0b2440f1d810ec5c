// What the transforms' templates share: trees as flat lists, so that all the work is done in compiled code.
#pragma once

#include <functional>
#include <optional>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "reel/core/tree.h"

#pragma GCC visibility push(default)

namespace reel::detail {

/// A leaf of an argument. A Variable reaches the function as it is, and counts wherever the function reads it.
using Source = std::variant<Tensor, Variable>;
using Sources = std::vector<Source>;
using SourceFunction = std::function<std::vector<Tensor>(const Sources&)>;

inline const TensorSpec& spec_of(const Source& source) {
  return source.index() == 0 ? std::get<Tensor>(source).spec() : std::get<Variable>(source).spec();
}

template <class Tree>
Sources sources_of(const Tree& tree) {
  Sources sources;
  tree::for_each([&](const auto& leaf) { sources.emplace_back(leaf); }, tree);
  return sources;
}

/// The structure of a tree, with undefined tensors for its leaves.
template <class Tree>
auto skeleton_of(const Tree& tree) {
  return tree::map([](const auto&) { return Tensor(); }, tree);
}

/// A function of a tree like `argument`, as one of that tree's leaves. It remembers the structure of its result.
template <class F, class Tree>
class OverLeaves {
  static_assert(!tree::Plain<Tree>, "a C++ number has no derivative; pass tensor(x)");

 public:
  OverLeaves(const F& function, const Tree& argument) : function_(function), argument_(argument) {}

  SourceFunction flat() {
    return [this](const Sources& sources) {
      auto next = sources.begin();
      const auto argument = tree::map([&]<class Leaf>(const Leaf&) { return std::get<Leaf>(*next++); }, argument_);
      const auto result = tree::call_for_tree(function_, argument);
      result_.emplace(skeleton_of(result));
      return tree::leaves(result);
    };
  }

  /// After a call.
  const auto& structure() const { return result_.value(); }
  auto result(std::vector<Tensor> leaves) const { return tree::unflatten(structure(), std::move(leaves)); }

 private:
  const F& function_;
  const Tree& argument_;
  std::optional<decltype(tree::call_for_tree(std::declval<const F&>(), std::declval<const Tree&>()))> result_;
};

template <size_t Position, size_t... Chosen>
inline constexpr size_t times_chosen = (0 + ... + (Position == Chosen));

/// The arguments at the positions `Chosen` as one tree: the argument itself, or a tuple of several. By default it is
/// the first.
template <size_t... Chosen, class... Arguments>
auto chosen(const Arguments&... arguments) {
  static_assert(sizeof...(Arguments) > 0 && ((Chosen < sizeof...(Arguments)) && ...), "there is no such argument");
  static_assert(((times_chosen<Chosen, Chosen...> == 1) && ...), "an argument is chosen twice");
  static_assert((!tree::Plain<std::tuple_element_t<Chosen, std::tuple<Arguments...>>> && ...),
                "a C++ number has no derivative; pass tensor(x)");
  if constexpr (sizeof...(Chosen) <= 1) {
    return std::get<(0 + ... + Chosen)>(std::tie(arguments...));
  } else {
    return std::make_tuple(std::get<Chosen>(std::tie(arguments...))...);
  }
}

constexpr size_t place_of(size_t position, std::initializer_list<size_t> positions) {
  size_t place = 0;
  while (positions.begin()[place] != position) ++place;
  return place;
}

/// The argument at `Position`: its part of such a tree if it was chosen, and otherwise the one that was given.
template <size_t Position, size_t... Chosen, class Tree, class Given>
const auto& argument_at(const Tree& tree, const Given& given) {
  if constexpr (sizeof...(Chosen) <= 1 && Position == (0 + ... + Chosen)) {
    return tree;
  } else if constexpr (((Position == Chosen) || ...)) {
    return std::get<place_of(Position, {Chosen...})>(tree);
  } else {
    return given;
  }
}

template <size_t... Chosen, size_t... Positions, class F, class Tree, class... Arguments>
auto call_with_chosen(std::index_sequence<Positions...>, const F& function, const Tree& tree,
                      const Arguments&... arguments) {
  return function(argument_at<Positions, Chosen...>(tree, arguments)...);
}

/// `function` as a function of that tree, with the other arguments held as they are.
template <size_t... Chosen, class F, class... Arguments>
auto of_chosen(const F& function, const Arguments&... arguments) {
  return [&](const auto& tree) {
    return call_with_chosen<Chosen...>(std::index_sequence_for<Arguments...>(), function, tree, arguments...);
  };
}

}  // namespace reel::detail

#pragma GCC visibility pop
