#include "reel/distributed/primitives.h"

#include <algorithm>
#include <climits>
#include <map>
#include <mutex>

#include "reel/core/allocator.h"
#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/variable.h"
#include "reel/distributed/transport/job.h"
#include "reel/distributed/world.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/manipulation.h"

namespace reel::distributed {
namespace {

using Kind = Collective::Kind;
using prim::exchange_for;
using prim::on_transport;

Variable token_of(Device device) {
  static auto& mutex = *new std::mutex;
  static auto& tokens = *new std::vector<Variable>;
  const std::scoped_lock lock(mutex);
  if (const auto found = std::ranges::find(tokens, device, &Variable::device); found != tokens.end()) return *found;
  const Interceptor::Bypass bypass;  // The token must not belong to a function that is being traced now.
  return tokens.emplace_back(tensor(0, DType::i64, device));
}

Specs with_token(const Call& call, Shape shape, DType dtype) {
  return {call.result({}, DType::i64), call.result(std::move(shape), dtype)};
}

Specs same_as_input(const Call& call) { return with_token(call, call[1].shape(), call[1].dtype()); }

// Derivative rules reuse the forward op's token, since they may run where no Variable can be written.
Tensor again(const Op& op, const Tensor& token, const Tensor& x, const Attrs& attrs = {}) {
  return dispatch(op, {&token, &x}, attrs)[1];
}

Tensors linear(const Jvp& j) { return {Tensor(), again(j.call.op, j.input(0), j.tangent(1), j.call.attrs)}; }

// The axis of examples goes after the ranks' axis, where the input or the output has one.
template <int64_t InputAxis, int64_t OutputAxis>
Tensors all_examples_at_once(const Batch& b) {
  if (b.has(0))
    fail("{}: under vmap, it cannot be in a branch or a loop that differs between examples", b.call.op.name);
  const Tensor x = moveaxis(b[1], 0, InputAxis);
  Tensors results = dispatch(b.call.op, {&b[0], &x}, b.call.attrs);
  results[1] = moveaxis(results[1], OutputAxis, 0);
  return results;
}

// The dtype that a tensor is converted to for a sum. Transports add only elements of 4 and 8 bytes.
DType summed_as(DType dtype) {
  if (is_floating(dtype)) return compute_dtype(dtype);
  return itemsize(dtype) < itemsize(DType::i32) ? DType::i32 : dtype;
}

// The dtype that a transport is told to add. Integer sums wrap around, so a signed sum has the bits of an unsigned one.
DType added_as(DType dtype) {
  if (is_floating(dtype)) return dtype;
  return itemsize(dtype) == itemsize(DType::i32) ? DType::i32 : DType::i64;
}

template <Kind Which>
Kernel prepare_collective(Backend& /*backend*/, KernelRequest& request) {
  TensorSpec &input = request.inputs[1], &output = request.outputs[1];
  std::string words = message("{} of {}", request.op.name, input);
  Collective collective{Which, input.dtype, std::min(input.size(), output.size())};
  if (Which == Kind::broadcast) {
    collective.root = static_cast<int>(request.attrs.as<prim::RootAttrs>().root);
    words += message(" from rank {}", collective.root);
  }
  if (collective.sums()) {
    input.dtype = output.dtype = summed_as(input.dtype);
    collective.dtype = added_as(input.dtype);
  }
  input.lay_out_row_major();
  return on_transport(request,
                      [exchange = exchange_for(request, collective, words)](Transport& transport, auto& buffers) {
                        transport.run(exchange, buffers.inputs[1], buffers.outputs[1]);
                      });
}

Kernel prepare_barrier(Backend& /*backend*/, KernelRequest& request) {
  const Exchange exchange = exchange_for(request, {Kind::all_reduce, DType::i64, 1}, "barrier");
  return on_transport(request, [exchange](Transport& transport, const Buffers& buffers) {
    transport.run(exchange, buffers.inputs[0], buffers.outputs[0]);
  });
}

// The memory that holds a bucket between start_sum and finish_sum. All kernels for one bucket share it.
class Buckets {
 public:
  static Buckets& get() {
    static auto* const buckets = new Buckets;
    return *buckets;
  }

  std::shared_ptr<Storage> memory_for(const prim::BucketAttrs& bucket, Backend& backend) {
    const size_t bytes = std::max<size_t>(bucket.count * itemsize(bucket.dtype), 1);
    const std::scoped_lock lock(mutex_);
    std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<Storage>& known = known_[{&backend, bucket.index, bytes}];
    std::shared_ptr<Storage> memory = known.lock();
    if (!memory) known = memory = std::make_shared<Storage>(backend.allocator().allocate(bytes));
    return memory;
  }

  // Keeps the memory alive, since start_sum's kernel may be destroyed before finish_sum's has been prepared.
  void hold(int64_t index, std::shared_ptr<Storage> memory) {
    const std::scoped_lock lock(mutex_);
    held_[index] = std::move(memory);
  }

 private:
  std::mutex mutex_;
  std::map<std::tuple<const Backend*, int64_t, size_t>, std::weak_ptr<Storage>> known_;
  std::map<int64_t, std::shared_ptr<Storage>> held_;
};

Kernel prepare_start(Backend& backend, KernelRequest& request) {
  const auto bucket = request.attrs.as<prim::BucketAttrs>();
  const DType dtype = bucket.dtype;
  const std::shared_ptr<Storage> memory = Buckets::get().memory_for(bucket, backend);
  std::string words = message("the sum of bucket {} of the gradients:", bucket.index);
  std::vector<std::pair<Kernel, void*>> copies;
  auto* place = static_cast<std::byte*>(memory->data());
  for (const TensorSpec& input : std::span<const TensorSpec>(request.inputs).subspan(1)) {
    const TensorSpec packed = TensorSpec::row_major(request.op.name, input.shape, dtype, input.device);
    copies.emplace_back(prepare_copy(input, packed), std::exchange(place, place + packed.bytes()));
    words += message(" {}", input);
  }
  const Exchange exchange = exchange_for(request, {Kind::all_reduce, dtype, bucket.count}, words);
  return on_transport(request, [=, copies = std::move(copies)](Transport& transport, const Buffers& buffers) {
    if (bucket.index == 0) transport.wait();  // A step that has thrown may have left sums under way.
    for (size_t i = 0; i < copies.size(); ++i)
      copies[i].first.run({&buffers.inputs[i + 1], &copies[i].second, nullptr});
    Buckets::get().hold(bucket.index, memory);
    transport.start(exchange, memory);
  });
}

Kernel prepare_finish(Backend& backend, KernelRequest& request) {
  const auto bucket = request.attrs.as<prim::BucketAttrs>();
  const std::shared_ptr<Storage> memory = Buckets::get().memory_for(bucket, backend);
  const Kernel copy = prepare_copy(request.outputs[1], request.outputs[1]);
  return on_transport(request, [=](Transport& transport, const Buffers& buffers) {
    transport.wait();
    const void* sums = memory->data();
    copy.run({&sums, &buffers.outputs[1], nullptr});
    Buckets::get().hold(bucket.index, nullptr);
  });
}

Specs only_token(const Call& call) { return {call.result({}, DType::i64)}; }

}  // namespace

constinit const Op prim::all_reduce{
    .name = "all_reduce",
    .arity = 2,
    .infer = same_as_input,
    .checks_values = true,
    .keep = keep::input(0),
    .vjp = {nullptr, [](Vjp& v) { return again(all_reduce, v.input(0), v.grad(1)); }},
    .jvp = linear,
    .batch = all_examples_at_once<0, 0>,
    .prepare = prepare_collective<Kind::all_reduce>,
};

// The gradient uses the all_reduce on every rank, and not only on the root, so that no rank's graph drops that op.
constinit const Op prim::broadcast{
    .name = "broadcast",
    .arity = 2,
    .attributes = layout_of<RootAttrs>(),
    .infer = same_as_input,
    .checks_values = true,
    .keep = keep::input(0),
    .vjp = {nullptr,
            [](Vjp& v) {
              const Tensor total = again(all_reduce, v.input(0), v.grad(1));
              return where(tensor(rank() == v.attrs().as<RootAttrs>().root, DType::boolean, total.device()), total, 0);
            }},
    .jvp = linear,
    .batch = all_examples_at_once<0, 0>,
    .prepare = prepare_collective<Kind::broadcast>,
};

constinit const Op prim::all_gather{
    .name = "all_gather",
    .arity = 2,
    .infer =
        [](const Call& call) {
          return with_token(call, batching::with_examples(world_size(), call[1].shape()), call[1].dtype());
        },
    .checks_values = true,
    .keep = keep::input(0),
    .vjp = {nullptr, [](Vjp& v) { return again(reduce_scatter, v.input(0), v.grad(1)); }},
    .jvp = linear,
    .batch = all_examples_at_once<0, 1>,
    .prepare = prepare_collective<Kind::all_gather>,
};

constinit const Op prim::reduce_scatter{
    .name = "reduce_scatter",
    .arity = 2,
    .infer =
        [](const Call& call) {
          return with_token(call, {call[1].shape().begin() + 1, call[1].shape().end()}, call[1].dtype());
        },
    .checks_values = true,
    .keep = keep::input(0),
    .vjp = {nullptr, [](Vjp& v) { return again(all_gather, v.input(0), v.grad(1)); }},
    .jvp = linear,
    .batch = all_examples_at_once<1, 0>,
    .prepare = prepare_collective<Kind::reduce_scatter>,
};

constinit const Op prim::barrier{
    .name = "barrier", .arity = 1, .infer = only_token, .checks_values = true, .prepare = prepare_barrier};

constinit const Op prim::start_sum{
    .name = "start_sum",
    .arity = Arity::at_least(1),
    .attributes = layout_of<BucketAttrs>(),
    .infer = only_token,
    .checks_values = true,
    .prepare = prepare_start,
};

constinit const Op prim::finish_sum{
    .name = "finish_sum",
    .arity = 1,
    .attributes = layout_of<BucketAttrs>(),
    .infer =
        [](const Call& call) {
          const auto bucket = call.attrs.as<BucketAttrs>();
          return with_token(call, {bucket.count}, bucket.dtype);
        },
    .checks_values = true,
    .prepare = prepare_finish,
};

Exchange prim::exchange_for(const KernelRequest& request, const Collective& collective, const std::string& words) {
  if (collective.count > INT_MAX) fail("{}: a rank's part has more than 2^31 - 1 elements; split it", words);
  const Device device = request.inputs[0].device;
  Job::get().with_transport(device, [](Transport&) {});  // Connects a GPU now, since a CUDA graph cannot do so.
  return {collective, device == Device::cpu() ? words : words + " on a GPU"};
}

Kernel prim::on_transport(const KernelRequest& request, std::function<void(Transport&, const Buffers&)> use) {
  const Device device = request.inputs[0].device;
  auto run = [device, use = std::move(use),
              pass_token = prepare_copy(request.inputs[0], request.outputs[0]).run](const Buffers& buffers) {
    Job::get().with_transport(device, [&](Transport& transport) { use(transport, buffers); });
    pass_token(buffers);
  };
  return {.run = std::move(run), .implementation = device == Device::cpu() ? "MPI" : "NCCL"};
}

Tensor prim::in_turn(const Op& op, Device device, std::vector<Tensor> inputs, const Attrs& attrs) {
  const Variable token = token_of(device);
  inputs.insert(inputs.begin(), token.value());
  const Tensors results = dispatch_all(op, inputs, attrs);
  token.assign(results[0]);
  return results.size() > 1 ? results[1] : Tensor();
}

}  // namespace reel::distributed
