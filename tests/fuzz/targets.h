// A fuzz target for each of Reel's parsers.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reel::testing {

struct FuzzTarget {
  std::string_view name;

  /// Sound inputs to start from.
  std::vector<std::string> (*seeds)();

  /// Makes a file of the input, and reads it by the public interface.
  void (*load)(const std::string& input);

  /// Whether the input loads. Only an Error that names the file is a refusal: any other exception, or memory out of
  /// all proportion to the input, is a fault, and is thrown.
  bool accepts(std::string_view input) const;
};

std::span<const FuzzTarget> fuzz_targets();

}  // namespace reel::testing
