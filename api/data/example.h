// The types that a Loader's example function may return.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::data {

/// A field whose first size differs between examples. It becomes two tensors in the batch. The first holds the values,
/// [batch, bucket, ...], padded at the end. The second holds the true lengths, i64[batch].
struct Sequence {
  Tensor values;
};

namespace detail {

struct Field {
  Field(Tensor tensor) : values(std::move(tensor)) {}
  Field(Sequence sequence) : values(std::move(sequence.values)), is_sequence(true) {}

  Tensor values;
  bool is_sequence = false;
};

using Example = std::vector<Field>;
using ExampleFunction = std::function<Example(int64_t index, uint64_t seed)>;

/// Calls the example function, and wraps a single field in a tuple.
template <class Function>
auto fields_of(Function& function, int64_t index, uint64_t seed) {
  auto example = [&] {
    if constexpr (std::invocable<Function&, int64_t>) {
      return function(index);
    } else {
      return function(index, seed);
    }
  }();
  if constexpr (requires { std::tuple_size<decltype(example)>::value; }) {
    return example;
  } else {
    return std::tuple{example};
  }
}

template <class Function>
ExampleFunction erased(Function function) {
  return [function = std::move(function)](int64_t index, uint64_t seed) mutable {
    return std::apply([](const auto&... fields) { return Example{Field(fields)...}; },
                      fields_of(function, index, seed));
  };
}

template <class Fields, size_t... positions>
constexpr size_t width_of(std::index_sequence<positions...> /*all*/) {
  return ((std::same_as<std::remove_cvref_t<std::tuple_element_t<positions, Fields>>, Sequence> ? 2 : 1) + ...);
}

/// The number of tensors in a batch of the function's examples.
template <class Function, class Fields = decltype(fields_of(std::declval<Function&>(), 0, 0))>
inline constexpr size_t batch_width = width_of<Fields>(std::make_index_sequence<std::tuple_size_v<Fields>>());

}  // namespace detail
}  // namespace reel::data

#pragma GCC visibility pop
