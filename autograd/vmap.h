// vmap: runs a function that is written for one example on a whole batch, with one batched op for each of its ops.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "reel/autograd/sources.h"

#pragma GCC visibility push(default)

namespace reel {

/// What a random draw gives under vmap.
enum class Randomness : uint8_t {
  different,  ///< Each example has its own stream, which is seeded from the outer stream.
  same,       ///< All examples get what one call would have drawn.
  error,
};

struct VmapOptions {
  /// The axis of examples: one entry for all arguments, or one for each. `std::nullopt` marks an argument that all
  /// examples share.
  std::vector<std::optional<int64_t>> in_axes = {0};

  /// Where the axis of examples goes: one entry for all the result's tensors, or one for each. `std::nullopt` marks a
  /// result that is the same for all examples.
  std::vector<std::optional<int64_t>> out_axes = {0};

  Randomness randomness = Randomness::different;

  /// The number of examples. It is needed only if no tensor is mapped.
  std::optional<int64_t> size = {};
};

namespace detail {

/// `leaf_counts` says how many of the sources each argument has.
std::vector<Tensor> flat_vmap(const SourceFunction& function, const Sources& sources,
                              const std::vector<size_t>& leaf_counts, const VmapOptions& options);

}  // namespace detail

/// Returns a function that applies `function` to each example, and stacks the results. The arguments are trees.
/// `function` runs only once, and all examples share what it captures.
///
///   Tensor norms = vmap([](const Tensor& row) { return sqrt(sum(row * row)); })(matrix);
template <class F>
auto vmap(F function, VmapOptions options = {}) {
  return [function = std::move(function),
          options = std::move(options)]<class... Arguments>(const Arguments&... arguments) {
    constexpr detail::Misuse misuse = detail::check_call_on_trees<const F, const std::decay_t<const Arguments>&...>();
    if constexpr (misuse != detail::Misuse::none) {
      return detail::refuse<misuse>();
    } else {
      const auto all = std::make_tuple(arguments...);
      const auto of_all = [&](const auto& tuple) { return std::apply(function, tuple); };
      detail::OverLeaves f(of_all, all);
      return f.result(detail::flat_vmap(f.flat(), detail::sources_of(all), {tree::leaf_count(arguments)...}, options));
    }
  };
}

}  // namespace reel

#pragma GCC visibility pop
