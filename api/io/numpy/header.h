// What opens a .npy file: a magic string, a version, and a Python dict that describes the array.
#pragma once

#include <string>
#include <string_view>

#include "reel/io/file/elements.h"

namespace reel::io::numpy {

inline constexpr std::string_view magic = "\x93NUMPY";

/// NumPy's own limit for the dict; and so the most that a whole header takes.
inline constexpr size_t max_dict_bytes = 10'000;
inline constexpr size_t max_header_bytes = magic.size() + 2 + 4 + max_dict_bytes;

struct Header {
  TensorSpec spec;  ///< Dense, in the file's order, and on the CPU.
  Encoding encoding;
  size_t bytes = 0;  ///< Where the elements start.
};

/// Reads the header at the start of `bytes`.
Header parse_header(std::string_view bytes);

/// The header for the tensor's elements in row-major order.
std::string format_header(const Tensor& tensor);

}  // namespace reel::io::numpy
