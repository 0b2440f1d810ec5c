// The type of a kernel size, a stride or a padding, for layers with 1, 2 or 3 spatial axes.
#pragma once

#include <cstdint>
#include <tuple>

#include "reel/ops/size2d.h"
#include "reel/ops/size3d.h"

#pragma GCC visibility push(default)

namespace reel::nn {

/// For the engine: picks the first, second or third of `Types`, for a `Rank` of 1, 2 or 3.
template <int Rank, class... Types>
using OfRank = std::tuple_element_t<Rank - 1, std::tuple<Types...>>;

/// One integer for each spatial axis. A single integer stands for all axes.
template <int Rank>
using SizeNd = OfRank<Rank, int64_t, Size2d, Size3d>;

}  // namespace reel::nn

#pragma GCC visibility pop
