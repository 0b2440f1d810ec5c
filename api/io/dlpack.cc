#include "reel/io/dlpack.h"

#include <dlpack/dlpack.h>

#include <algorithm>

#include "reel/core/default_device.h"
#include "reel/core/tensor_memory.h"
#include "reel/io/file/contents.h"
#include "reel/io/wrap.h"

namespace reel::io {
namespace {

DLDataType type_of(DType dtype) { return {detail::info(dtype).dlpack, static_cast<uint8_t>(8 * itemsize(dtype)), 1}; }

DType dtype_for(DLDataType type) {
  for (const DType dtype : detail::all_dtypes) {
    const DLDataType known = type_of(dtype);
    if (known.code == type.code && known.bits == type.bits && known.lanes == type.lanes) return dtype;
  }
  fail("Reel has no dtype of code {}, {} bits and {} lanes; convert the tensor first", type.code, type.bits,
       type.lanes);
}

DLDevice dlpack_device(std::string_view caller, Device device) {
  switch (device.kind()) {
    case Device::Kind::cpu: return {kDLCPU, 0};
    case Device::Kind::cuda: return {kDLCUDA, device.ordinal()};
  }
  fail("{}: DLPack has no device type for {}; move the tensor to the CPU first", caller, device);
}

Device device_for(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged) return Device::cuda(device.device_id);
  fail("its device type {} is neither the CPU nor CUDA", static_cast<int>(device.device_type));
}

// Owns an exported DLPack struct and all that it points to. Holding the tensor also keeps the engine from reusing its
// buffer.
template <class Managed>
struct Loan {
  Managed managed{};  // NOLINT(bugprone-invalid-enum-default-initialization): `lend` sets the device.
  Tensor tensor;
  TensorSpec spec;
};

bool runs_backwards(const Tensor& tensor) {
  return std::ranges::any_of(tensor.strides(), [](int64_t stride) { return stride < 0; });
}

template <class Managed>
Managed* lend(std::string_view caller, const Tensor& tensor) {
  require_values(caller, tensor);
  auto loan = std::make_unique<Loan<Managed>>();
  loan->tensor = runs_backwards(tensor)
                     ? copy_as(tensor, TensorSpec::row_major(caller, tensor.shape(), tensor.dtype(), tensor.device()))
                     : tensor;
  TensorSpec& spec = loan->spec = loan->tensor.spec();
  synchronize(spec.device);
  loan->managed.dl_tensor = {
      .data = spec.size() == 0 ? nullptr : loan->tensor.node().data,
      .device = dlpack_device(caller, spec.device),
      .ndim = static_cast<int32_t>(spec.ndim()),
      .dtype = type_of(spec.dtype),
      .shape = spec.shape.data(),
      .strides = spec.strides.data(),
      .byte_offset = 0,
  };
  loan->managed.manager_ctx = loan.get();
  loan->managed.deleter = [](Managed* self) { delete static_cast<Loan<Managed>*>(self->manager_ctx); };
  return &loan.release()->managed;
}

template <class Managed>
std::shared_ptr<Managed> adopt(Managed* managed) {
  if (managed == nullptr) fail("from_dlpack: the pointer is null");
  return {managed, [](Managed* self) {
            if (self->deleter) self->deleter(self);
          }};
}

Tensor borrow(const DLTensor& given, std::shared_ptr<const void> keeper) {
  return in_context("from_dlpack", [&] {
    if (given.ndim < 0 || given.ndim > max_ndim) fail("a tensor has 0 to {} axes, not {}", max_ndim, given.ndim);
    if (given.ndim > 0 && given.shape == nullptr) fail("it has {} axes, but no shape", given.ndim);
    WrapOptions options{.device = device_for(given.device), .keeper = std::move(keeper)};
    if (given.strides) options.strides = Strides(given.strides, given.strides + given.ndim);
    const void* data = given.data ? static_cast<const std::byte*>(given.data) + given.byte_offset : nullptr;
    return wrap(data, dtype_for(given.dtype), Shape(given.shape, given.shape + given.ndim), std::move(options));
  });
}

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  auto* managed = lend<DLManagedTensorVersioned>("to_dlpack", tensor);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = runs_backwards(tensor) ? DLPACK_FLAG_BITMASK_IS_COPIED : DLPACK_FLAG_BITMASK_READ_ONLY;
  return managed;
}

DLManagedTensor* to_legacy_dlpack(const Tensor& tensor) { return lend<DLManagedTensor>("to_legacy_dlpack", tensor); }

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  const auto keeper = adopt(managed);
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    fail("from_dlpack: it has version {}.{}, and Reel reads {}.x", managed->version.major, managed->version.minor,
         DLPACK_MAJOR_VERSION);
  }
  return borrow(managed->dl_tensor, keeper);
}

Tensor from_dlpack(DLManagedTensor* managed) {
  const auto keeper = adopt(managed);
  return borrow(managed->dl_tensor, keeper);
}

}  // namespace reel::io
