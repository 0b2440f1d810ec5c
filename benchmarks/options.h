// The command line of reel-bench.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "benchmarks/measure.h"

namespace reel::bench {

struct Options {
  std::vector<std::string> workloads;  ///< Empty for all of them.
  std::string device = "cpu";
  std::string mode = "eager";
  std::optional<int> threads;
  std::optional<int64_t> batch;
  std::optional<int64_t> width;
  Budget budget;
  bool json = false;
  bool profile = false;
  std::optional<std::string> trace_folder;
  bool list = false;
  bool devices = false;
  std::optional<std::string> export_folder;

  /// Set by reel-bench when it starts itself again: the one workload that this process measures.
  std::optional<std::string> only;
};

/// Gives nothing if the command line asked for help, which is then printed. Throws std::invalid_argument if it is
/// wrong.
std::optional<Options> parse_options(int argc, const char* const* argv);

}  // namespace reel::bench
