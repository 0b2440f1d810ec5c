// CallKey: the part of a traced function's arguments that decides which graph serves a call.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "reel/core/tree.h"

#pragma GCC visibility push(default)

namespace reel::detail {

/// Everything about a call's arguments except the values of their tensors: shapes, dtypes, devices, Variables, tree
/// structure and plain values.
class CallKey {
 public:
  /// Also appends the arguments' tensors to `tensors`.
  template <class... Arguments>
  explicit CallKey(std::vector<Tensor>& tensors, const Arguments&... arguments) : types_(&type_tag<Arguments...>) {
    tensors.reserve(sizeof...(Arguments));
    items_.reserve(sizeof...(Arguments));
    ((add(tensors, arguments), ++argument_count_), ...);
    note_repeats(tensors);
  }

  /// Whether two trees have the same sizes, keys and plain values, whatever their leaves are.
  template <class A, class B>
  static bool same_structure(const A& a, const B& b) {
    const auto skeleton = [](const auto& tree) {
      std::vector<Tensor> none;
      return CallKey(none, tree::map([](const auto&) { return std::tuple{}; }, tree));
    };
    return tree::leaf_count(a) == tree::leaf_count(b) && skeleton(a).same_items(skeleton(b));
  }

  bool operator==(const CallKey& other) const;

  /// Describes how this key differs from an unequal one: "argument 0 changed from f32[209, 784] to f32[163, 784]".
  std::string difference_from(const CallKey& earlier) const;

 private:
  struct Count {
    size_t elements;
  };
  struct SameAs {
    size_t tensor;
  };
  using Value = std::variant<TensorSpec, SameAs, Variable, Count, int64_t, uint64_t, double, std::string>;
  struct Item {
    size_t argument;
    Value value;
  };
  friend struct ItemFacts;

  template <class...>
  static inline char type_tag = 0;

  bool same_items(const CallKey& other) const;
  void add_value(Value value);
  void add_unsigned(uint64_t number);
  void add_tensor(std::vector<Tensor>& tensors, const Tensor& tensor);
  void note_repeats(const std::vector<Tensor>& tensors);

  template <class T>
  void add(std::vector<Tensor>& tensors, const T& tree) {
    using tree::detail::is_instance;
    if constexpr (std::is_same_v<T, Tensor>) {
      add_tensor(tensors, tree);
    } else if constexpr (std::is_same_v<T, Variable>) {
      add_value(tree);
    } else if constexpr (std::is_floating_point_v<T>) {
      add_value(static_cast<double>(tree));
    } else if constexpr (std::is_unsigned_v<T>) {
      add_unsigned(tree);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      add_value(static_cast<int64_t>(tree));
    } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      add_value(std::string(std::string_view(tree)));
    } else if constexpr (tree::Struct<T>) {
      T copy = tree;
      add(tensors, copy.fields());
    } else if constexpr (is_instance<T, std::optional>) {
      add_value(Count{tree ? 1U : 0U});
      if (tree) add(tensors, *tree);
    } else if constexpr (is_instance<T, std::vector> || is_instance<T, std::map> || std::is_same_v<T, Shape>) {
      add_value(Count{tree.size()});
      for (const typename T::value_type& element : tree) add(tensors, element);
    } else {
      static_assert(is_instance<T, std::tuple> || is_instance<T, std::pair> || tree::detail::is_array<T>,
                    "a std::map in the arguments of a traced function needs numbers, enums or strings as its keys");
      std::apply([&](const auto&... elements) { (add(tensors, elements), ...); }, tree);
    }
  }

  const void* types_;
  size_t argument_count_ = 0;
  std::vector<Item> items_;
};

}  // namespace reel::detail

#pragma GCC visibility pop
