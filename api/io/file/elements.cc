#include "reel/io/file/elements.h"

#include <algorithm>
#include <bit>

#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"

namespace reel::io {
namespace {

static_assert(std::endian::native == std::endian::little, "little-endian elements are used as they lie");

template <class T>
std::span<T> elements_of(const Tensor& tensor) {
  return {static_cast<T*>(tensor.node().data), static_cast<size_t>(tensor.size())};
}

template <class Narrow, class Wide>
Tensor widen(const Tensor& raw) {
  TensorSpec spec = TensorSpec::row_major("widening", raw.shape(), dtype_of<Wide>());
  spec.strides = raw.strides();
  Tensor wide = allocate(spec);
  std::ranges::copy(elements_of<Narrow>(raw), elements_of<Wide>(wide).begin());
  return wide;
}

}  // namespace

Tensor decode(Tensor raw, Encoding encoding) {
  const std::span bytes = bytes_of(raw);
  if (const size_t size = itemsize(raw.dtype()); encoding.big_endian && size > 1) {
    for (size_t i = 0; i < bytes.size(); i += size) std::ranges::reverse(bytes.subspan(i, size));
  }
  if (raw.dtype() == DType::boolean) {
    for (uint8_t& byte : elements_of<uint8_t>(raw)) byte = byte != 0 ? 1 : 0;
  }
  if (!encoding.is_unsigned) return raw;
  if (raw.dtype() == DType::i16) return widen<uint16_t, int32_t>(raw);
  if (raw.dtype() == DType::i32) return widen<uint32_t, int64_t>(raw);
  for (const uint64_t value : elements_of<uint64_t>(raw)) {
    if (value > INT64_MAX) fail("Reel has no u64, and the value {} does not fit i64", value);
  }
  return raw;
}

Tensor decode(const TensorSpec& spec, Encoding encoding, const InputFile& file, uint64_t offset) {
  Tensor raw = allocate(spec);
  file.read(offset, bytes_of(raw));
  return decode(std::move(raw), encoding);
}

uint64_t decoded_bytes(const TensorSpec& spec, Encoding encoding) {
  return spec.bytes() * (encoding.is_unsigned && spec.dtype != DType::i64 ? 2 : 1);
}

Tensor packed_on_host(const Tensor& tensor) {
  require_readable(tensor);
  if (tensor.device() == Device::cpu() && tensor.spec().is_contiguous()) return tensor;
  return copy_as(tensor, TensorSpec::row_major("packing", tensor.shape(), tensor.dtype()));
}

}  // namespace reel::io
