#include "reel/device/cuda/communicator.h"

#include <array>
#include <utility>

#include "reel/core/fail.h"
#include "reel/device/cuda/dtypes.h"
#include "reel/device/cuda/host/fallbacks.h"
#include "reel/device/cuda/jit/function.h"
#include "reel/device/cuda/nccl/interface.h"
#include "reel/device/cuda/runtime/capture.h"
#include "reel/device/cuda/runtime/gpu.h"

#define REEL_NCCL(name, ...) require_success(REEL_FUNCTION_IN(nccl_library(), name)(__VA_ARGS__), #name)

namespace reel::cuda {
namespace {

constexpr const char* source = R"(#include "formulas.cuh"
#include "loop.cuh"
using namespace reel::cuda;
extern "C" __global__ void reel_hear_alarms(const Words<3> p) {
  if (*(const u32*)p.w[0]) report({(u32*)p.w[1], (Fault*)p.w[2]}, FaultKind::other_rank);
}
)";

void require_success(ncclResult_t result, const char* function) {
  if (result == ncclSuccess) return;
  fail("{} failed: {}; NCCL_DEBUG=WARN says more", function,
       REEL_FUNCTION_IN(nccl_library(), ncclGetErrorString)(result));
}

ncclDataType_t summed_as(DType dtype) {
  if (const auto type = library_types(dtype).nccl) return *type;
  fail("NCCL cannot sum {}; convert it to a dtype of 32 or 64 bits", dtype);
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Gpu& gpu, const Id& id, int rank, int size)
      : gpu_(gpu), hear_alarms_(gpu, "reel_hear_alarms", source) {
    REEL_DRIVER(cuMemAlloc, &alarms_, sizeof(uint32_t));
    REEL_DRIVER(cuMemsetD8Async, alarms_, 0, sizeof(uint32_t), gpu_.stream());
    REEL_NCCL(ncclCommInitRank, &communicator_, size, ncclUniqueId{id}, rank);
    REEL_DRIVER(cuStreamCreate, &side_stream_, CU_STREAM_NON_BLOCKING);
    REEL_DRIVER(cuEventCreate, &event_, CU_EVENT_DISABLE_TIMING);
  }

  void run(const Collective& collective, const Prelude& prelude, const void* input, void* output) override {
    const Gpu::Scope scope(gpu_);
    require_capturable();
    wait();
    launch(collective, prelude, input, output, gpu_.stream());
    hear_alarms();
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
    if (!std::exchange(side_stream_is_busy_, false)) return;
    order(side_stream_, gpu_.stream());
    hear_alarms();
  }

 private:
  // Throwing aborts the capture, and the graph then runs kernel by kernel.
  static void require_capturable() {
    if (capturing_conditional()) throw Uncapturable("a branch or a loop has a collective");
  }

  // Makes `second` wait for the work so far on `first`. During a capture, this also forks the side stream into the
  // graph, or joins it back.
  void order(CUstream first, CUstream second) const {
    REEL_DRIVER(cuEventRecord, event_, first);
    REEL_DRIVER(cuStreamWaitEvent, second, event_, CU_EVENT_WAIT_DEFAULT);
  }

  void launch(const Collective& collective, const Prelude& prelude, const void* input, void* output,
              CUstream stream) const {
    if (prelude.function) gpu_.run_aside([prelude] { prelude.function(prelude.argument); });
    // NCCL launches the operations of a group together.
    REEL_NCCL(ncclGroupStart);
    try {
      if (collective.count > 0) exchange(collective, input, output, stream);
      REEL_NCCL(ncclAllReduce, pointer_to(gpu_.alarm_address()), pointer_to(alarms_), 1, ncclUint32, ncclSum,
                communicator_, stream);
    } catch (...) {
      REEL_FUNCTION_IN(nccl_library(), ncclGroupEnd)();
      throw;
    }
    REEL_NCCL(ncclGroupEnd);
  }

  // What a rank has computed after a failure is not valid, so a rank that has received it has failed too.
  void hear_alarms() const {
    const std::array<uint64_t, 3> words{alarms_, gpu_.alarm_address(), gpu_.fault_address()};
    hear_alarms_.launch({}, words.data());
  }

  void exchange(const Collective& collective, const void* input, void* output, CUstream stream) const {
    const auto [kind, dtype, count, root] = collective;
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
  Function hear_alarms_;
  CUdeviceptr alarms_ = 0;  // How many ranks' alarms were set at the last collective.
  ncclComm* communicator_ = nullptr;
  CUstream side_stream_ = nullptr;
  CUevent event_ = nullptr;
  bool side_stream_is_busy_ = false;
};

}  // namespace

const Library& nccl_library() {
  static const auto* const library = new Library("libnccl.so.2", "NCCL 2", "nvidia-nccl-cu13");
  return *library;
}

std::string nccl_version() {
  int number = 0;
  REEL_NCCL(ncclGetVersion, &number);
  return message("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

Communicator::Id Communicator::make_id() {
  ncclUniqueId id{};
  REEL_NCCL(ncclGetUniqueId, &id);
  return id.bytes;
}

Communicator& Communicator::join(Device device, const Id& id, int rank, int size) {
  Gpu& gpu = Gpu::of(device);
  const Gpu::Scope scope(gpu);
  return *new NcclCommunicator(gpu, id, rank, size);
}

}  // namespace reel::cuda
