// Makes one batch of an epoch, with its padding, from tensors in memory or from an example function.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <vector>

#include "reel/data/example.h"
#include "reel/data/loader_options.h"
#include "reel/data/order.h"

namespace reel::data::detail {

/// Any number of threads may call a BatchMaker at once. If it is told to stop, it may return no tensors.
using BatchMaker = std::function<std::vector<Tensor>(const Order& order, int64_t batch, const LoaderOptions& options,
                                                     const std::stop_token& stop)>;

/// Makes batches of the tensors' rows.
BatchMaker rows_of(std::vector<Tensor> tensors);

/// Makes batches of the function's examples.
BatchMaker examples_of(ExampleFunction example);

/// Throws if the options have padding values for more than `count` fields.
void require_fields(size_t count, const LoaderOptions& options);

}  // namespace reel::data::detail
