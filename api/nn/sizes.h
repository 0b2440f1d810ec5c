// The sizes, strides and paddings of layers that exist for sequences, images and volumes.
#pragma once

#include <cstdint>
#include <tuple>

#include "reel/ops/size2d.h"
#include "reel/ops/size3d.h"

#pragma GCC visibility push(default)

namespace reel::nn {

/// For the engine: the first, the second or the third of the types, for 1, 2 or 3 spatial axes.
template <int Rank, class... Types>
using OfRank = std::tuple_element_t<Rank - 1, std::tuple<Types...>>;

template <int Rank>
using SizeNd = OfRank<Rank, int64_t, Size2d, Size3d>;

}  // namespace reel::nn

#pragma GCC visibility pop
