#include "reel/data/batch_maker.h"

#include "reel/core/autocast.h"
#include "reel/core/default_device.h"
#include "reel/data/padding.h"
#include "reel/data/private_stream.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/slicing.h"

namespace reel::data::detail {

BatchMaker rows_of(std::vector<Tensor> tensors) {
  return [tensors = std::move(tensors)](const Order& order, int64_t number, const LoaderOptions& options,
                                        const std::stop_token& /*stop*/) {
    const std::vector<int64_t> indices = order.indices_of(number);
    Tensor positions = from_vector(indices, {-1}, Device::cpu());
    std::vector<Tensor> batch;
    for (const Tensor& tensor : tensors) {
      if (!order.is_sequential()) positions = positions.to(tensor.device());
      const Tensor rows = order.is_sequential() ? slice(tensor, 0, Slice(indices.front(), indices.back() + 1))
                                                : take(tensor, positions, 0);
      batch.push_back(with_all_rows(rows, batch.size(), options));
    }
    return batch;
  };
}

BatchMaker examples_of(ExampleFunction example) {
  return [example = std::move(example)](const Order& order, int64_t number, const LoaderOptions& options,
                                        const std::stop_token& stop) -> std::vector<Tensor> {
    // The function finds the same on the caller's thread as on a worker's.
    const DeviceScope on_host(Device::cpu());
    const Autocast full_precision(std::nullopt);
    const std::vector<int64_t> indices = order.indices_of(number);
    std::vector<Example> examples;
    for (const int64_t index : indices) {
      if (stop.stop_requested()) return {};
      const uint64_t seed = order.seed_of(index);
      const PrivateStream stream(seed);
      examples.push_back(example(index, seed));
    }
    return collate(examples, indices, options);
  };
}

}  // namespace reel::data::detail
