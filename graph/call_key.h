// CallKey: the part of a traced function's arguments that decides which graph serves a call.
#pragma once

#include <bit>
#include <cstdint>
#include <forward_list>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "reel/core/tree.h"

#pragma GCC visibility push(default)

namespace reel::detail {

/// The tensors among a call's arguments, in order. It points to the arguments, since copies would slow each call.
struct ArgumentTensors {
  /// Points the entries from `first` on at copies, for tensors that are about to be destroyed.
  void keep_from(size_t first);

  InlineVector<const Tensor*, 4> list;
  std::forward_list<Tensor> copies;
};

/// Everything about a call's arguments except the values of their tensors: shapes, dtypes, devices, Variables, tree
/// structure and plain values.
class CallKey {
 public:
  /// Also appends the arguments' tensors to `tensors`.
  template <class... Arguments>
  explicit CallKey(ArgumentTensors& tensors, const Arguments&... arguments) : types_(&type_tag<Arguments...>) {
    ((add(tensors, arguments), ++argument_count_), ...);
    if (tensors.list.size() > 1) note_repeats(tensors);
  }

  /// Whether two trees have the same sizes, keys and plain values, whatever their leaves are.
  template <class A, class B>
  static bool same_structure(const A& a, const B& b) {
    const auto skeleton = [](const auto& tree) {
      ArgumentTensors none;
      return CallKey(none, tree::map([](const auto&) { return std::tuple{}; }, tree));
    };
    return tree::leaf_count(a) == tree::leaf_count(b) && skeleton(a).words_ == skeleton(b).words_;
  }

  bool operator==(const CallKey& other) const { return types_ == other.types_ && words_ == other.words_; }

  /// Describes how this key differs from an unequal one: "argument 0 changed from f32[209, 784] to f32[163, 784]".
  std::string difference_from(const CallKey& earlier) const;

 private:
  enum class Kind : uint8_t { tensor, variable, count, integer, large_integer, real, text };
  class Item;

  template <class...>
  static inline char type_tag = 0;

  void add_header(Kind kind, size_t words);
  void add_word(Kind kind, uint64_t word);
  void add_tensor(ArgumentTensors& tensors, const Tensor& tensor);
  void add_variable(const Variable& variable);
  void add_text(std::string_view text);
  void note_repeats(const ArgumentTensors& tensors);
  void mark_repeats(const ArgumentTensors& tensors);
  std::string name_of(const Item& item) const;

  template <class T>
  void add(ArgumentTensors& tensors, const T& tree) {
    using tree::detail::is_instance;
    if constexpr (std::is_same_v<T, Tensor>) {
      add_tensor(tensors, tree);
    } else if constexpr (std::is_same_v<T, Variable>) {
      add_variable(tree);
    } else if constexpr (std::is_floating_point_v<T>) {
      add_word(Kind::real, std::bit_cast<uint64_t>(static_cast<double>(tree)));
    } else if constexpr (std::is_unsigned_v<T>) {  // Equal numbers are equal items, whatever their C++ types.
      add_word(static_cast<int64_t>(tree) < 0 ? Kind::large_integer : Kind::integer, tree);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      add_word(Kind::integer, static_cast<uint64_t>(static_cast<int64_t>(tree)));
    } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      add_text(tree);
    } else if constexpr (tree::Struct<T>) {
      T copy = tree;
      const auto fields = copy.fields();
      const size_t first = tensors.list.size();
      add(tensors, fields);
      tensors.keep_from(first);
    } else if constexpr (is_instance<T, std::optional>) {
      add_word(Kind::count, tree ? 1 : 0);
      if (tree) add(tensors, *tree);
    } else if constexpr (is_instance<T, std::vector> || is_instance<T, std::map> || std::is_same_v<T, Shape>) {
      add_word(Kind::count, tree.size());
      for (const typename T::value_type& element : tree) add(tensors, element);
    } else {
      static_assert(is_instance<T, std::tuple> || is_instance<T, std::pair> || tree::detail::is_array<T>,
                    "a std::map in the arguments of a traced function needs numbers, enums or strings as its keys");
      std::apply([&](const auto&... elements) { (add(tensors, elements), ...); }, tree);
    }
  }

  const void* types_;
  size_t argument_count_ = 0;
  InlineVector<uint64_t, 16> words_;  // The items, one after another. So a short key needs no allocation.
  std::vector<Variable> variables_;   // These keep the ids in `words_` from being reused.
};

}  // namespace reel::detail

#pragma GCC visibility pop
