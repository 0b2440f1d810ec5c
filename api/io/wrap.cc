#include "reel/io/wrap.h"

#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/creation.h"

namespace reel::io {
namespace {

// Waits for the GPU before releasing the keeper. Queued kernels may still read the memory after its last tensor is
// gone.
class KeeperOnGpu {
 public:
  KeeperOnGpu(std::shared_ptr<const void> keeper, Device device)
      : keeper_(std::move(keeper)), flag_(tensor(false, DType::boolean, device)) {}

  ~KeeperOnGpu() {
    try {
      // Reading a flag waits for earlier kernels. Unlike synchronize, it leaves a kernel's error for the next wait.
      backend_for(flag_.device()).holds(flag_.node().data);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a GPU that has failed runs no more kernels.
    }
  }

 private:
  std::shared_ptr<const void> keeper_;
  Tensor flag_;
};

void set_strides(TensorSpec& spec, const Strides& strides) {
  if (strides.size() != spec.shape.size()) fail("wrap: the strides {} do not match the axes of {}", strides, spec);
  if (spec.size() == 0) return;
  __extension__ using Wide = __int128;
  Wide reach = 0;
  for (int64_t axis = 0; axis < spec.ndim(); ++axis) {
    if (spec.shape[axis] == 1) continue;  // Such an axis never steps, so other libraries give it any stride.
    spec.strides[axis] = strides[axis];
    reach += (strides[axis] < 0 ? -Wide{strides[axis]} : Wide{strides[axis]}) * (spec.shape[axis] - 1);
    if (reach > INT64_MAX / 8) fail("wrap: with the strides {}, {} is larger than any memory", strides, spec);
  }
}

}  // namespace

Tensor wrap(const void* data, DType dtype, const Shape& shape, WrapOptions options) {
  TensorSpec spec = TensorSpec::row_major("wrap", shape, dtype, options.device);
  if (options.strides) set_strides(spec, *options.strides);
  if (spec.size() == 0) return allocate(spec);
  if (data == nullptr) fail("wrap: the address of {} is null", spec);
  if (reinterpret_cast<uintptr_t>(data) % itemsize(dtype) != 0) {
    fail("wrap: the address of {} is not a multiple of {}; copy the elements to aligned memory", spec, itemsize(dtype));
  }
  if (spec.device == Device::cpu()) return borrow_memory(spec, data, std::move(options.keeper));
  return borrow_memory(spec, data, std::make_shared<KeeperOnGpu>(std::move(options.keeper), spec.device));
}

}  // namespace reel::io
