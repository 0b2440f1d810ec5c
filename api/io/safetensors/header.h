// The JSON header of a safetensors file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reel/io/safetensors.h"

namespace reel::io::safetensors {

/// What the header says of one tensor. Only the form has been checked.
struct Entry {
  std::string name;
  std::optional<std::string> dtype;
  std::optional<Shape> shape;
  std::optional<Shape> data_offsets;
};

struct Header {
  std::vector<Entry> entries;
  Metadata metadata;
};

/// Names are distinct, each entry has all its fields, there are two offsets, and no number is negative.
Header parse_header(std::string_view json);

std::string format_header(const Header& header);

}  // namespace reel::io::safetensors
