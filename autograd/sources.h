// Flattens trees into lists for the transforms' templates, so that the real work is done in compiled code.
#pragma once

#include <functional>
#include <optional>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "reel/autograd/misuse.h"
#include "reel/core/tree.h"

#pragma GCC visibility push(default)

namespace reel::detail {

/// A leaf of an argument. A Variable is passed to the function unchanged, and is differentiated wherever it is read.
using Source = std::variant<Tensor, Variable>;
using Sources = std::vector<Source>;
using SourceFunction = std::function<std::vector<Tensor>(const Sources&)>;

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

/// The type of a tree after each Variable in it has been read.
template <class Tree>
using AsTensors = decltype(skeleton_of(std::declval<const Tree&>()));

/// Adapts a function of a tree like `argument` to take that tree's leaves. It remembers the structure of the result.
template <class F, class Tree>
class OverLeaves {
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

  /// The structure of the last call's result.
  const auto& structure() const { return result_.value(); }

  /// A tree with that structure and these leaves.
  auto result(std::vector<Tensor> leaves) const { return tree::unflatten(structure(), std::move(leaves)); }

 private:
  const F& function_;
  const Tree& argument_;
  std::optional<decltype(tree::call_for_tree(std::declval<const F&>(), std::declval<const Tree&>()))> result_;
};

/// The arguments at the positions `Chosen` as one tree: a single argument, or a tuple of several. With no position, it
/// is the first argument.
template <size_t... Chosen, class... Arguments>
auto chosen(const Arguments&... arguments) {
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

/// The argument at `Position`. It comes from `tree` if the position was chosen, and is `given` otherwise.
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

/// `function` as a function of the chosen arguments' tree. The other arguments stay fixed.
template <size_t... Chosen, class F, class... Arguments>
auto of_chosen(const F& function, const Arguments&... arguments) {
  return [&](const auto& tree) {
    return call_with_chosen<Chosen...>(std::index_sequence_for<Arguments...>(), function, tree, arguments...);
  };
}

}  // namespace reel::detail

#pragma GCC visibility pop
