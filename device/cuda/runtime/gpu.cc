#include "reel/device/cuda/runtime/gpu.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "reel/core/fail.h"
#include "reel/device/cuda/host/fallbacks.h"
#include "reel/device/cuda/host/task_queue.h"
#include "reel/device/cuda/runtime/capture.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::cuda {
namespace {

constexpr int oldest_architecture = 75;  // The oldest that CUDA 13 compiles for.

CUdevice handle_of(int ordinal) {
  if (const int count = gpu_count(); ordinal < 0 || ordinal >= count) {
    fail("this machine has {} GPU{}, counted from 0", count, count == 1 ? "" : "s");
  }
  CUdevice handle = 0;
  REEL_DRIVER(cuDeviceGet, &handle, ordinal);
  return handle;
}

int attribute(CUdevice handle, CUdevice_attribute which) {
  int value = 0;
  REEL_DRIVER(cuDeviceGetAttribute, &value, which, handle);
  return value;
}

std::string describe(const Fault& fault) {
  const auto bad_index = [&](std::string_view op) {
    return message("{}: index {} is out of range for axis {}, which has size {}", op, fault.index, fault.axis,
                   fault.size);
  };
  const auto misfit = [](auto value) {
    return message(
        "check_fit: {} does not fit the dtype of the other operand; convert that operand to a wider dtype with astype",
        value);
  };
  switch (fault.kind) {
    case FaultKind::none: break;
    case FaultKind::gather_index: return bad_index("gather");
    case FaultKind::scatter_index: return bad_index("scatter");
    case FaultKind::scatter_add_index: return bad_index("scatter_add");
    case FaultKind::scatter_max_index: return bad_index("scatter_max");
    case FaultKind::label:
      return message("cross_entropy: label {} is out of range for {} classes", fault.index, fault.size);
    case FaultKind::gather_label:
      return message("gather: label {} is out of range for {} classes or embeddings", fault.index, fault.size);
    case FaultKind::floor_divide: return "floor_divide: integer division by zero";
    case FaultKind::remainder: return "remainder: integer division by zero";
    case FaultKind::power: return "pow: an integer cannot be raised to a negative power; convert it with astype";
    case FaultKind::fit: return misfit(fault.index);
    case FaultKind::unsigned_fit: return misfit(static_cast<uint64_t>(fault.index));
    case FaultKind::matrix: return refusal(static_cast<linalg::Caller>(fault.axis), fault.index, fault.size);
    case FaultKind::other_rank:
      return "distributed: a kernel of another rank has met a bad value; see that rank's error";
  }
  return "";
}

}  // namespace

GpuProperties::GpuProperties(int ordinal) {
  const CUdevice handle = handle_of(ordinal);
  std::array<char, 256> text{};
  REEL_DRIVER(cuDeviceGetName, text.data(), text.size() - 1, handle);
  name = text.data();
  architecture = 10 * attribute(handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                 attribute(handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  multiprocessors = attribute(handle, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  REEL_DRIVER(cuDeviceTotalMem, &memory, handle);
}

Gpu& Gpu::of(Device device) {
  static auto* const mutex = new std::mutex;
  static auto* const started = new std::map<int, Gpu*>;
  const std::scoped_lock lock(*mutex);
  Gpu*& gpu = (*started)[device.ordinal()];
  if (!gpu) gpu = new Gpu(device);
  return *gpu;
}

Gpu::Gpu(Device device) : CachingAllocator(device, SIZE_MAX), properties_(device.ordinal()), tasks_(new TaskQueue) {
  if (properties_.architecture < oldest_architecture) {
    fail("{} has compute capability {}, and Reel needs {}", properties_.name, properties_.architecture / 10.0,
         oldest_architecture / 10.0);
  }
  // Freeing a GPU's memory waits for its kernels, so the cache keeps all that it can.
  set_limit(properties_.memory);
  set_cache_limit(properties_.memory);
  REEL_DRIVER(cuDevicePrimaryCtxRetain, &context_, handle_of(device.ordinal()));
  const Scope scope(*this);
  REEL_DRIVER(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
  void* memory = nullptr;
  REEL_DRIVER(cuMemHostAlloc, &memory, sizeof(Fault), CU_MEMHOSTALLOC_DEVICEMAP);
  fault_ = new (memory) Fault{};
  REEL_DRIVER(cuMemHostGetDevicePointer, &fault_address_, memory, 0);
  REEL_DRIVER(cuMemAlloc, &alarm_address_, sizeof(unsigned));
  REEL_DRIVER(cuMemsetD8Async, alarm_address_, 0, sizeof(unsigned), stream_);
}

// Errors are ignored here and reported by later calls, so that destructors can open a scope even while the process
// exits.
Gpu::Scope::Scope(const Gpu& gpu) {
  REEL_TRY_DRIVER(cuCtxGetCurrent, &displaced_);
  if (displaced_ == gpu.context_) {
    displaced_ = nullptr;
  } else {
    REEL_TRY_DRIVER(cuCtxSetCurrent, gpu.context_);
  }
}

Gpu::Scope::~Scope() {
  if (displaced_) REEL_TRY_DRIVER(cuCtxSetCurrent, displaced_);
}

CUstream Gpu::stream() const { return capturing_stream() ? capturing_stream() : stream_; }

void Gpu::run_aside(std::function<void()> task) const {
  capturing_stream() ? capture_task(std::move(task)) : tasks_->add(std::move(task));
}

void Gpu::wait() const {
  if (capturing_stream()) throw Uncapturable("the host has to wait for a result, as in the gradient of a while_loop");
  REEL_DRIVER(cuStreamSynchronize, stream_);
  tasks_->wait();
}

bool Gpu::has_fault() const { return std::atomic_ref(fault_->kind).load() != FaultKind::none; }

// No kernel writes the record again before the alarm has been cleared.
void Gpu::throw_fault() {
  if (!has_fault()) return;
  Fault fault = *fault_;
  fault.kind = std::atomic_ref(fault_->kind).exchange(FaultKind::none);
  if (fault.kind == FaultKind::none) return;  // Another thread has thrown it.
  REEL_DRIVER(cuMemsetD8Async, alarm_address_, 0, sizeof(unsigned), stream_);
  const std::string text = message("{} (in an earlier kernel on the GPU, whose result is not valid)", describe(fault));
  if (fault.kind == FaultKind::matrix) throw linalg::BadMatrix(text);
  throw Error(text);
}

void* Gpu::system_allocate(size_t bytes) noexcept {
  const Scope scope(*this);
  CUdeviceptr address = 0;
  const CUresult result = REEL_TRY_DRIVER(cuMemAlloc, &address, std::max<size_t>(bytes, 1));
  return result == CUDA_SUCCESS ? pointer_to(address) : nullptr;
}

void Gpu::system_free(void* data, size_t /*bytes*/) noexcept {
  const Scope scope(*this);
  REEL_TRY_DRIVER(cuStreamSynchronize, stream_);
  REEL_TRY_DRIVER(cuMemFree, address_of(data));
}

}  // namespace reel::cuda
