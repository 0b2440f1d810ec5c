#include "reel/ops/scalar_tensor.h"

#include <array>
#include <cstring>
#include <mutex>

#include "reel/core/default_device.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/operand.h"
#include "reel/ops/recipes.h"

namespace reel {
namespace {

template <class T>
Tensor holding(T value, DType dtype = dtype_of<T>()) {
  Tensor tensor = allocate({.dtype = dtype});
  std::memcpy(tensor.node().data, &value, sizeof value);
  return tensor;
}

Tensor on_host(const Scalar& number, DType dtype) {
  switch (dtype) {
    case DType::boolean: return holding(number.real() != 0);
    case DType::f32: return holding(static_cast<float>(number.real()));
    case DType::f64: return holding(number.real());
    case DType::f16:
    case DType::bf16: return copy_as(holding(number.real()), {.dtype = dtype});
    default: return holding(number.integer(), dtype);  // Little-endian: the first bytes are the wrapped value.
  }
}

// The numbers that were last sent to devices, so that the constants of a loop's body are sent once.
class RecentNumbers {
 public:
  Tensor on(Device device, const Tensor& number) {
    const TensorSpec spec{.dtype = number.dtype(), .device = device};
    uint64_t bits = 0;
    std::memcpy(&bits, number.node().data, spec.bytes());
    const std::scoped_lock lock(mutex_);
    Entry& entry = entries_[hash_combine(hash_combine(spec.hash(), bits), bits >> 32) % entries_.size()];
    if (!entry.tensor.defined() || entry.bits != bits || entry.tensor.spec() != spec) {
      entry = {bits, copy_as(number, spec)};
    }
    return make_alias(entry.tensor);
  }

 private:
  struct Entry {
    uint64_t bits = 0;
    Tensor tensor;
  };

  std::mutex mutex_;
  std::array<Entry, 1024> entries_;
};

}  // namespace

Tensor scalar_tensor(const Scalar& number, DType dtype, Device device) {
  if (device == Device::cpu()) return on_host(number, dtype);
  static auto* const recent = new RecentNumbers;  // Never destroyed, so that it works at exit.
  return recent->on(device, on_host(number, dtype));
}

void Operand::replace_with(DType dtype, const Tensor& partner) {
  if (number_) {
    const bool meets_tensor = partner.defined() && partner.dtype() == dtype && !has_recipe(partner);
    const Device device = partner.defined() ? partner.device() : default_device();
    owned_ = (meets_tensor ? scalar_tensor : number_with_recipe)(*number_, dtype, device);
  } else if (tensor().dtype() == DType::boolean && (!partner.defined() || has_recipe(partner))) {
    owned_ = mask_with_recipe(tensor(), dtype);
  } else {
    owned_ = tensor().astype(dtype);
  }
  borrowed_ = nullptr;
  number_.reset();
}

}  // namespace reel
