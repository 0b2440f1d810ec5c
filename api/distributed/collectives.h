// Collective ops, such as all_reduce, which all ranks call together. The ranks must call them in the same order, with
// the same shapes and dtypes. Otherwise all ranks throw. Collectives work inside a trace and under every transform.
// Their gradients are those of the sum of all ranks' losses.
#pragma once

#include <cstdint>

#include "reel/core/default_device.h"
#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::distributed {

enum class Reduce : uint8_t { sum, mean, max, min };

/// Combines the ranks' tensors element by element. A sum keeps the dtype, so a sum of integers may wrap around. Bools
/// are counted in i64. A mean of integers has the default floating-point dtype, and never wraps around.
Tensor all_reduce(const Tensor& x, Reduce how = Reduce::sum);

/// Returns the `x` of the rank `root`, on every rank.
Tensor broadcast(const Tensor& x, int root = 0);

/// Concatenates the ranks' tensors in the order of the ranks. 0-d tensors give a vector.
Tensor all_gather(const Tensor& x, int64_t axis = 0);

/// This rank's part of `all_reduce(x, how)`, which is split evenly along the axis.
Tensor reduce_scatter(const Tensor& x, int64_t axis = 0, Reduce how = Reduce::sum);

/// Returns when all ranks have reached the barrier. In a traced function, it holds back only the device's later work.
void barrier(Device device = default_device());

}  // namespace reel::distributed

#pragma GCC visibility pop
