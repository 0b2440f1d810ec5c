#include "reel/device/cuda/communicator.h"

#include <utility>

#include "reel/core/fail.h"
#include "reel/device/cuda/dtypes.h"
#include "reel/device/cuda/nccl/interface.h"
#include "reel/device/cuda/runtime/capture.h"
#include "reel/device/cuda/runtime/gpu.h"

#define REEL_NCCL(name, ...) require_success(REEL_FUNCTION_IN(nccl(), name)(__VA_ARGS__), #name)

namespace reel::cuda {
namespace {

const Library& nccl() {
  static const auto* const library = new Library("libnccl.so.2", "NCCL 2");
  return *library;
}

void require_success(ncclResult_t result, const char* function) {
  if (result == ncclSuccess) return;
  fail("{} failed: {}; NCCL_DEBUG=WARN says more", function, REEL_FUNCTION_IN(nccl(), ncclGetErrorString)(result));
}

ncclDataType_t summed_as(DType dtype) {
  if (const auto type = library_types(dtype).nccl) return *type;
  fail("NCCL cannot sum {}; convert it to a dtype of 32 or 64 bits", dtype);
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Device device, const Id& id, int rank, int size) : gpu_(Gpu::of(device)) {
    const Gpu::Scope scope(gpu_);
    REEL_NCCL(ncclCommInitRank, &communicator_, size, ncclUniqueId{id}, rank);
    REEL_DRIVER(cuStreamCreate, &side_stream_, CU_STREAM_NON_BLOCKING);
    REEL_DRIVER(cuEventCreate, &event_, CU_EVENT_DISABLE_TIMING);
  }

  void run(const Collective& collective, const Prelude& prelude, const void* input, void* output) override {
    const Gpu::Scope scope(gpu_);
    require_capturable();
    wait();
    launch(collective, prelude, input, output, gpu_.stream());
  }

  void start(const Collective& collective, const Prelude& prelude, void* data) override {
    const Gpu::Scope scope(gpu_);
    require_capturable();
    order(gpu_.stream(), side_stream_);
    side_stream_is_busy_ = true;
    launch(collective, prelude, data, data, side_stream_);
  }

  void wait() override {
    const Gpu::Scope scope(gpu_);
    if (std::exchange(side_stream_is_busy_, false)) order(side_stream_, gpu_.stream());
  }

 private:
  // Throwing aborts the capture, and the graph then runs kernel by kernel.
  static void require_capturable() {
    if (capturing_conditional()) fail("a branch or a loop of a CUDA graph cannot hold a collective");
  }

  // Makes `second` wait for the work so far on `first`. During a capture, this also forks the side stream into the
  // graph, or joins it back.
  void order(CUstream first, CUstream second) const {
    REEL_DRIVER(cuEventRecord, event_, first);
    REEL_DRIVER(cuStreamWaitEvent, second, event_, CU_EVENT_WAIT_DEFAULT);
  }

  void launch(const Collective& collective, const Prelude& prelude, const void* input, void* output,
              CUstream stream) const {
    if (prelude.function) REEL_DRIVER(cuLaunchHostFunc, stream, prelude.function, prelude.argument);
    const auto [kind, dtype, count, root] = collective;
    if (count == 0) return;
    const size_t bytes = count * itemsize(dtype);
    switch (kind) {
      case Collective::Kind::all_reduce:
        return REEL_NCCL(ncclAllReduce, input, output, count, summed_as(dtype), ncclSum, communicator_, stream);
      case Collective::Kind::reduce_scatter:
        return REEL_NCCL(ncclReduceScatter, input, output, count, summed_as(dtype), ncclSum, communicator_, stream);
      case Collective::Kind::all_gather:
        return REEL_NCCL(ncclAllGather, input, output, bytes, ncclUint8, communicator_, stream);
      case Collective::Kind::broadcast:
        return REEL_NCCL(ncclBroadcast, input, output, bytes, ncclUint8, root, communicator_, stream);
    }
  }

  const Gpu& gpu_;
  ncclComm* communicator_ = nullptr;
  CUstream side_stream_ = nullptr;
  CUevent event_ = nullptr;
  bool side_stream_is_busy_ = false;
};

}  // namespace

Communicator::Id Communicator::make_id() {
  ncclUniqueId id{};
  REEL_NCCL(ncclGetUniqueId, &id);
  return id.bytes;
}

Communicator& Communicator::join(Device device, const Id& id, int rank, int size) {
  return *new NcclCommunicator(device, id, rank, size);
}

}  // namespace reel::cuda
