// A transport needs a part of the same length from each rank, and shards differ. So the elements travel in rounds,
// through a buffer with one row for each rank. The rounds also bound the memory that MPI takes for itself.

#include "reel/distributed/shards/exchange.h"

#include <algorithm>
#include <array>
#include <map>

#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/distributed/primitives.h"
#include "reel/distributed/world.h"
#include "reel/ops/view.h"

namespace reel::distributed {
namespace {

// A CPU's buffer fits its cache. A GPU's is larger, since each round takes several launches.
int64_t buffer_bytes(Device device) { return device == Device::cpu() ? 2 << 20 : 16 << 20; }

struct ShardAttrs {
  int64_t parameter;
  int64_t size;

  static constexpr auto fields() { return std::array{REEL_FIELD(ShardAttrs, parameter), REEL_FIELD(ShardAttrs, size)}; }
};

sharding::Split split_of(const Attrs& attrs) { return {attrs.as<ShardAttrs>().size, world_size()}; }

// Copies a run of elements between two vectors.
struct Copy {
  void operator()(const void* from, void* to) const {
    const void* source = static_cast<const std::byte*>(from) + from_offset;
    void* destination = static_cast<std::byte*>(to) + to_offset;
    kernel->run({&source, &destination, nullptr});
  }

  std::shared_ptr<const Kernel> kernel;
  size_t from_offset, to_offset;
};

// Prepares the copies from one dtype to another. Copies of the same length share a kernel.
struct Copies {
  Copy between(int64_t from_position, int64_t to_position, int64_t length) {
    const auto vector_of = [&](DType dtype) { return TensorSpec::row_major("shard", {length}, dtype, device); };
    std::shared_ptr<const Kernel>& kernel = kernels[length];
    if (!kernel) kernel = std::make_shared<Kernel>(prepare_copy(vector_of(from), vector_of(to)));
    return {kernel, from_position * itemsize(from), to_position * itemsize(to)};
  }

  DType from, to;
  Device device;
  std::map<int64_t, std::shared_ptr<const Kernel>> kernels = {};
};

struct Round {
  Exchange exchange;
  std::vector<Copy> packing = {}, unpacking = {};
};

template <bool Gathers>
Kernel prepare(Backend& /*backend*/, KernelRequest& request) {
  TensorSpec& input = request.inputs[1];
  input.lay_out_row_major();
  const sharding::Split split = split_of(request.attrs);
  const DType sent = Gathers ? input.dtype : compute_dtype(input.dtype);
  const auto element_bytes = static_cast<int64_t>(itemsize(sent));
  const int64_t row =
      std::min(split.longest(), std::max<int64_t>(buffer_bytes(input.device) / element_bytes / split.ranks, 4096));
  const std::string words = message("the {} sharded parameter {}, with {} elements of {}",
                                    Gathers ? "gathering of" : "sum of the gradient of",
                                    request.attrs.as<ShardAttrs>().parameter, split.size, input.dtype);

  Copies packing{input.dtype, sent, input.device}, unpacking{sent, input.dtype, input.device};
  std::vector<Round> rounds;
  for (int64_t done = 0; done < split.longest(); done += row) {
    const int64_t count = std::min(row, split.longest() - done);
    const auto kind = Gathers ? Collective::Kind::all_gather : Collective::Kind::reduce_scatter;
    Round& round = rounds.emplace_back(prim::exchange_for(request, {kind, sent, count}, words));
    if (done > 0) round.exchange.intent.clear();
    for (int other = 0; other < split.ranks; ++other) {
      const int64_t length = std::min(split.length(other) - done, count), in_whole = split.begin(other) + done;
      if (length <= 0) continue;
      if (Gathers) round.unpacking.push_back(unpacking.between(other * count, in_whole, length));
      if (Gathers && other == rank()) round.packing.push_back(packing.between(done, 0, length));
      if (!Gathers) round.packing.push_back(packing.between(in_whole, other * count, length));
      if (!Gathers && other == rank()) round.unpacking.push_back(unpacking.between(0, done, length));
    }
  }

  // The end of a short shard's row holds whatever was there before. It is sent, but never unpacked.
  size_t scratch_bytes = 0;
  const size_t one_row = reserve_scratch(scratch_bytes, row * element_bytes);
  const size_t all_rows = reserve_scratch(scratch_bytes, row * split.ranks * element_bytes);
  Kernel kernel = prim::on_transport(request, [=, rounds = std::move(rounds)](Transport& transport, auto& buffers) {
    std::byte* outgoing = static_cast<std::byte*>(buffers.scratch) + (Gathers ? one_row : all_rows);
    std::byte* incoming = static_cast<std::byte*>(buffers.scratch) + (Gathers ? all_rows : one_row);
    for (const Round& round : rounds) {
      for (const Copy& copy : round.packing) copy(buffers.inputs[1], outgoing);
      transport.run(round.exchange, outgoing, incoming);
      for (const Copy& copy : round.unpacking) copy(incoming, buffers.outputs[1]);
    }
  });
  kernel.scratch_bytes = scratch_bytes;
  return kernel;
}

Specs token_and_vector(const Call& call, int64_t length) {
  return {call.result({}, DType::i64), call.result({length}, call[1].dtype())};
}

// It follows an optimizer's update. If it counted as an op that may fail, a graph would keep a second copy of the
// parameters and the optimizer's state until then. So `checks_values` is not set.
constinit const Op gather_op{
    .name = "gather_shards",
    .arity = 2,
    .attributes = layout_of<ShardAttrs>(),
    .infer = [](const Call& call) { return token_and_vector(call, split_of(call.attrs).size); },
    .prepare = prepare<true>,
};

constinit const Op sum_op{
    .name = "sum_to_shard",
    .arity = 2,
    .attributes = layout_of<ShardAttrs>(),
    .infer = [](const Call& call) { return token_and_vector(call, split_of(call.attrs).length(rank())); },
    .checks_values = true,
    .prepare = prepare<false>,
};

Tensor exchanged(const Op& op, const sharding::Parameter& parameter, const Tensor& x) {
  return prim::in_turn(op, x.device(), {x}, ShardAttrs{parameter.number, parameter.layout.split.size});
}

}  // namespace

Tensor gather_shards(const sharding::Parameter& parameter, const Tensor& shard) {
  return reshape(exchanged(gather_op, parameter, shard), parameter.layout.shape);
}

Tensor sum_to_shard(const sharding::Parameter& parameter, const Tensor& gradient) {
  return exchanged(sum_op, parameter, gradient);
}

}  // namespace reel::distributed
