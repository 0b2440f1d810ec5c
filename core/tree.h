// Trees of tensors: the nested structures that tapes take sources in and give gradients back in.
//
// A tree is a Tensor or a Variable; a std::vector, array, tuple, pair, map or optional of trees; or a struct that opts
// in by naming its fields:
//
//   struct Line {
//     Tensor slope, offset;
//     auto fields() { return std::tie(slope, offset); }
//   };
//
// A number, an enum, a string or a Shape inside a tree is carried along unchanged.
#pragma once

#include <array>
#include <concepts>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "reel/core/error.h"
#include "reel/core/tensor.h"
#include "reel/core/variable.h"

#pragma GCC visibility push(default)

namespace reel {

/// A function whose arguments and results are flat lists of tensors instead of trees.
using FlatFunction = std::function<std::vector<Tensor>(std::vector<Tensor>)>;

}  // namespace reel

namespace reel::tree {

/// The types at the leaves of a tree.
template <class T>
concept Leaf = std::same_as<T, Tensor> || std::same_as<T, Variable>;

/// A struct that is a tree, since it names its fields.
template <class T>
concept Struct = requires(T value) { value.fields(); };

/// A value that a tree carries along unchanged.
template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::same_as<T, Shape> ||
                std::is_convertible_v<const T&, std::string_view>;

namespace detail {

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Args>
inline constexpr bool is_instance<Template<Args...>, Template> = true;

template <class T>
inline constexpr bool is_array = false;
template <class T, size_t N>
inline constexpr bool is_array<std::array<T, N>> = true;

template <class... Ts>
std::tuple<std::remove_cvref_t<Ts>...> values_of(const std::tuple<Ts...>&);

}  // namespace detail

/// The same structure with `f(leaf)` in the place of each leaf. Leaves are visited in order.
/// A struct stays that struct if its fields keep their types, and otherwise becomes a tuple of its fields.
template <class F, class T>
auto map(F&& f, const T& tree) {
  // The braced lists below are evaluated from left to right.
  if constexpr (Leaf<T>) {
    return f(tree);
  } else if constexpr (Struct<T>) {
    T copy = tree;
    auto mapped = tree::map(f, copy.fields());
    if constexpr (std::is_same_v<decltype(mapped), decltype(detail::values_of(copy.fields()))>) {
      copy.fields() = std::move(mapped);
      return copy;
    } else {
      return mapped;
    }
  } else if constexpr (detail::is_instance<T, std::vector>) {
    std::vector<decltype(tree::map(f, std::declval<const typename T::value_type&>()))> mapped;
    mapped.reserve(tree.size());
    for (const auto& element : tree) mapped.push_back(tree::map(f, element));
    return mapped;
  } else if constexpr (detail::is_instance<T, std::map>) {
    using Mapped = decltype(tree::map(f, tree.begin()->second));
    std::map<typename T::key_type, Mapped, typename T::key_compare> mapped(tree.key_comp());
    for (const auto& [key, element] : tree) mapped.emplace(key, tree::map(f, element));
    return mapped;
  } else if constexpr (detail::is_instance<T, std::optional>) {
    return tree ? std::optional(tree::map(f, *tree)) : std::nullopt;
  } else if constexpr (detail::is_instance<T, std::pair>) {
    return std::pair{tree::map(f, tree.first), tree::map(f, tree.second)};
  } else if constexpr (detail::is_array<T>) {
    using Mapped = std::array<decltype(tree::map(f, tree[0])), std::tuple_size_v<T>>;
    return std::apply([&](const auto&... elements) { return Mapped{tree::map(f, elements)...}; }, tree);
  } else if constexpr (detail::is_instance<T, std::tuple>) {
    return std::apply(
        [&](const auto&... elements) {
          return std::tuple<decltype(tree::map(f, elements))...>{tree::map(f, elements)...};
        },
        tree);
  } else {
    static_assert(
        Plain<T>,
        "this is not a tree of tensors: for a model use its parameters(), and give a struct a fields() member");
    return tree;
  }
}

/// Calls `f` on each Tensor and Variable, in order.
template <class F, class T>
void for_each(F f, const T& tree) {
  tree::map(
      [&](const auto& leaf) {
        f(leaf);
        return true;
      },
      tree);
}

template <class T>
size_t leaf_count(const T& tree) {
  size_t count = 0;
  tree::for_each([&](const auto&) { ++count; }, tree);
  return count;
}

/// The leaves in order, with each Variable read.
template <class T>
std::vector<Tensor> leaves(const T& tree) {
  std::vector<Tensor> tensors;
  tree::for_each([&](const Tensor& leaf) { tensors.push_back(leaf); }, tree);
  return tensors;
}

/// A tree with the structure of `like`, and with `tensors` as its leaves. Throws unless there is one tensor for each
/// leaf.
template <class T>
auto unflatten(const T& like, std::vector<Tensor> tensors) {
  if (tree::leaf_count(like) != tensors.size())
    throw Error("tree::unflatten: the number of tensors is not the number of leaves");
  auto next = tensors.begin();
  return tree::map([&](const auto&) { return std::move(*next++); }, like);
}

/// For the engine: `f(arguments...)` as a tree of tensors. Variables in it are read, and `void` becomes an empty tuple.
template <class F, class... Arguments>
auto call_for_tree(F& f, Arguments&... arguments) {
  if constexpr (std::is_void_v<decltype(f(arguments...))>) {
    f(arguments...);
    return std::tuple{};
  } else {
    return tree::map([](const Tensor& leaf) { return leaf; }, f(arguments...));
  }
}

}  // namespace reel::tree

#pragma GCC visibility pop
