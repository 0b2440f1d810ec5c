// A table of a model's parameters and their sizes: `std::cout << nn::summary(model);`
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "reel/nn/module.h"

#pragma GCC visibility push(default)

namespace reel::nn {

/// A model's sizes. A tied Variable counts once, under its first name.
struct Summary {
  struct Total {
    int64_t elements = 0;
    int64_t bytes = 0;
  };

  Total trainable;  ///< The parameters that are not frozen.
  Total frozen;
  Total buffers;

  /// The text that is printed. It has a line for each submodule and each Variable, and then the totals.
  std::string table;
};

Summary summary(const Module& model);

inline const std::string& format_as(const Summary& summary) { return summary.table; }
std::ostream& operator<<(std::ostream& out, const Summary& summary);

/// Prints `summary(model)`.
std::ostream& operator<<(std::ostream& out, const Module& model);

}  // namespace reel::nn

#pragma GCC visibility pop
