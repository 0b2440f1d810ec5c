#include "reel/io/file/elements.h"

#include <algorithm>

#include "reel/core/tensor_memory.h"

namespace reel::io {

static_assert(std::endian::native == std::endian::little, "files are written from memory without swapping bytes");

Tensor decode(Tensor raw, std::endian order) {
  const std::span bytes = bytes_of(raw);
  if (const size_t size = itemsize(raw.dtype()); order != std::endian::native && size > 1) {
    for (size_t i = 0; i < bytes.size(); i += size) std::ranges::reverse(bytes.subspan(i, size));
  }
  if (raw.dtype() == DType::boolean) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(byte != std::byte{0});
  }
  return raw;
}

Tensor decode(const TensorSpec& spec, std::endian order, const InputFile& file, uint64_t offset) {
  Tensor raw = allocate(spec);
  file.read(offset, bytes_of(raw));
  return decode(std::move(raw), order);
}

Tensor packed_on_host(const Tensor& tensor) {
  require_readable(tensor);
  if (tensor.device() == Device::cpu() && tensor.spec().is_contiguous()) return tensor;
  return copy_as(tensor, TensorSpec::row_major("packing", tensor.shape(), tensor.dtype()));
}

}  // namespace reel::io
