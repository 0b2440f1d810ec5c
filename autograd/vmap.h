// vmap: a function that is written for one example, run on a batch of them with one batched op for each of its ops.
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
  different,  ///< Each example has a stream of its own, which is seeded from the one outside.
  same,       ///< All examples get what one call would have drawn.
  error,
};

struct VmapOptions {
  /// The axis of examples: one for all the arguments, or one for each. `std::nullopt` shares an argument between them.
  std::vector<std::optional<int64_t>> in_axes = {0};

  /// Where that axis goes: in all the result's tensors, or in each. `std::nullopt` is for one that all examples share.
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

/// A function that gives what `function` gives for each example, stacked. Its arguments are trees. What it captures is
/// shared by all examples, and it runs once.
template <class F>
auto vmap(F function, VmapOptions options = {}) {
  return [function = std::move(function), options = std::move(options)](const auto&... arguments) {
    const auto all = std::make_tuple(arguments...);
    const auto of_all = [&](const auto& tuple) { return std::apply(function, tuple); };
    detail::OverLeaves f(of_all, all);
    return f.result(detail::flat_vmap(f.flat(), detail::sources_of(all), {tree::leaf_count(arguments)...}, options));
  };
}

}  // namespace reel

#pragma GCC visibility pop
