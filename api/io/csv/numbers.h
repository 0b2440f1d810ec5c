// Numbers as the cells of a CSV file spell them, whatever the program's locale.
#pragma once

#include <optional>
#include <string_view>

#include "reel/core/scalar.h"

namespace reel::io::csv {

/// The number in a cell, if it is one with this decimal mark. Digits alone give an integer, if i64 has room.
std::optional<Scalar> parse_number(std::string_view cell, char decimal_mark);

/// Whether it is one with either mark.
inline bool is_number(std::string_view cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

/// Whether the cell is empty, or says in one of the usual ways that there is no value.
bool is_missing(std::string_view cell);

}  // namespace reel::io::csv
