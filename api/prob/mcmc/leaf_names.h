// Names for the tensors of a tree, as the samplers and their summary use them.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "reel/core/tree.h"

#pragma GCC visibility push(default)

namespace reel::prob {
namespace detail {

template <class T>
void collect_names(const T& node, const std::string& path, std::vector<std::string>& names) {
  const std::string prefix = path.empty() ? "" : path + ".";
  size_t position = 0;
  [[maybe_unused]] const auto next = [&](const auto& part) {
    collect_names(part, prefix + std::to_string(position++), names);
  };
  if constexpr (tree::Leaf<T>) {
    names.push_back(path.empty() ? "x" : path);
  } else if constexpr (tree::Struct<T>) {
    T copy = node;
    collect_names(copy.fields(), path, names);
  } else if constexpr (tree::detail::is_instance<T, std::map>) {
    for (const auto& [key, part] : node) {
      if constexpr (std::is_convertible_v<typename T::key_type, std::string_view>) {
        collect_names(part, prefix + std::string(key), names);
      } else if constexpr (std::is_integral_v<typename T::key_type>) {
        collect_names(part, prefix + std::to_string(key), names);
      } else {
        next(part);
      }
    }
  } else if constexpr (tree::detail::is_instance<T, std::optional>) {
    if (node) collect_names(*node, path, names);
  } else if constexpr (tree::detail::is_instance<T, std::vector>) {
    for (const auto& part : node) next(part);
  } else if constexpr (!tree::Plain<T>) {
    std::apply([&](const auto&... parts) { (next(parts), ...); }, node);
  }
}

}  // namespace detail

/// Names each leaf by the map keys and positions that lead to it, such as "layers.0.bias". A lone tensor is named "x".
template <class Tree>
std::vector<std::string> leaf_names(const Tree& tree) {
  std::vector<std::string> names;
  detail::collect_names(tree, "", names);
  return names;
}

}  // namespace reel::prob

#pragma GCC visibility pop
