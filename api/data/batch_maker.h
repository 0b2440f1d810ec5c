// Making any one batch of an epoch, from either kind of data set.
#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <vector>

#include "reel/data/example.h"
#include "reel/data/loader_options.h"
#include "reel/data/order.h"

namespace reel::data::detail {

/// Any number of threads may call one. If it is told to stop, it may give no tensors.
using BatchMaker = std::function<std::vector<Tensor>(const Order& order, int64_t batch, const LoaderOptions& options,
                                                     const std::stop_token& stop)>;

BatchMaker rows_of(std::vector<Tensor> tensors);
BatchMaker examples_of(ExampleFunction example);

}  // namespace reel::data::detail
