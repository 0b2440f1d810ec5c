// Ops that all ranks call together, in the same order and with the same shapes and dtypes. Where they do not, all
// throw. They work inside a trace and under every transform. A gradient is that of the sum of all ranks' losses.
#pragma once

#include <cstdint>

#include "reel/core/default_device.h"
#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::distributed {

enum class Reduce : uint8_t { sum, mean, max, min };

/// Combines the ranks' tensors element by element. A sum keeps the dtype, except that bools are counted in i64.
Tensor all_reduce(const Tensor& x, Reduce how = Reduce::sum);

/// The tensor of the rank `root`.
Tensor broadcast(const Tensor& x, int root = 0);

/// The ranks' tensors, concatenated in their order. Those with no axis make a vector.
Tensor all_gather(const Tensor& x, int64_t axis = 0);

/// This rank's part of `all_reduce(x, how)`, which is split evenly along the axis.
Tensor reduce_scatter(const Tensor& x, int64_t axis = 0, Reduce how = Reduce::sum);

/// Returns when all ranks have come to it. In a traced function, it holds back only the device's later work.
void barrier(Device device = default_device());

}  // namespace reel::distributed

#pragma GCC visibility pop
