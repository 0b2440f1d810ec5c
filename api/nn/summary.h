// What a model is made of: `std::cout << nn::summary(model);`
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "reel/nn/module.h"

#pragma GCC visibility push(default)

namespace reel::nn {

/// A Variable that is tied to another counts once, under its first name.
struct Summary {
  struct Total {
    int64_t elements = 0;
    int64_t bytes = 0;
  };

  Total trainable;  ///< The parameters that are not frozen.
  Total frozen;
  Total buffers;

  /// A line for each Variable, under lines for the parts that hold it, and then the totals. It is what is printed.
  std::string table;
};

Summary summary(const Module& model);

inline const std::string& format_as(const Summary& summary) { return summary.table; }
std::ostream& operator<<(std::ostream& out, const Summary& summary);

}  // namespace reel::nn

#pragma GCC visibility pop
