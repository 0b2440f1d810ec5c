// Moves elements between a file's bytes and a tensor's memory.
#pragma once

#include <bit>
#include <cstddef>
#include <span>

#include "reel/core/tensor.h"
#include "reel/io/file/input_file.h"

namespace reel::io {

/// Makes valid elements of the file's bytes that a new CPU tensor was filled with, in place. Big-endian elements are
/// swapped, and any bool byte other than 0 becomes 1.
Tensor decode(Tensor raw, std::endian order);

/// Reads and decodes the elements that start at `offset` in a file. `spec` is dense and on the CPU.
Tensor decode(const TensorSpec& spec, std::endian order, const InputFile& file, uint64_t offset);

/// Returns the tensor if it is contiguous and on the CPU, and otherwise such a copy. No interceptor sees the copy.
Tensor packed_on_host(const Tensor& tensor);

/// The memory of a dense tensor on the CPU.
inline std::span<std::byte> bytes_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.node().data), tensor.spec().bytes()};
}

}  // namespace reel::io
