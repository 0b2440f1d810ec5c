// Elements as files hold them, and as tensors do.
#pragma once

#include <cstddef>
#include <span>

#include "reel/core/tensor.h"
#include "reel/io/file/input_file.h"

namespace reel::io {

/// How a file's elements differ from those of Reel's dtype of the same size.
struct Encoding {
  bool is_unsigned = false;
  bool big_endian = false;
};

/// Gives the values of a tensor that was just allocated on the CPU and filled with a file's bytes. Any bool but 0
/// becomes 1. u16 widens to i32 and u32 to i64; u64 becomes i64, and a value of 2^63 or more is an error.
Tensor decode(Tensor raw, Encoding encoding);

/// The same for the elements that start at `offset` in a file.
Tensor decode(const TensorSpec& spec, Encoding encoding, const InputFile& file, uint64_t offset);

/// The size of what `decode` gives.
uint64_t decoded_bytes(const TensorSpec& spec, Encoding encoding);

/// The values in row-major memory on the CPU: the tensor itself if they lie so. No interceptor sees this.
Tensor packed_on_host(const Tensor& tensor);

/// The memory of a dense tensor on the CPU.
inline std::span<std::byte> bytes_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.node().data), tensor.spec().bytes()};
}

}  // namespace reel::io
