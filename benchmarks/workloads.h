// The programs that reel-bench times. To add one, write a function in workloads.cc, loops.cc, arrays.cc or
// language_model.cc, and give it a row in the table there.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reel/core/tensor.h"

namespace reel::bench {

/// The inputs and the present weights, by name: all that a peer needs to do the same work.
using State = std::map<std::string, Tensor>;

/// Takes one or more steps, and returns the results of the last. The sum of the first result is the loss.
using Run = std::function<std::vector<Tensor>(int64_t steps)>;

/// A workload that is set up, and has taken no step yet.
struct Job {
  std::function<State()> state;
  Run run;
};

/// How a job takes a step: op by op, or by replaying the graph that its first step traces and compiles.
enum class Execution : uint8_t { eager, traced };

struct Settings {
  Execution execution;
  std::optional<int64_t> batch;  ///< In place of the workload's own, if it has one.
  std::optional<int64_t> width;  ///< The same for the features of a network's layers, or the side of a grid.
};

struct Workload {
  std::string_view name;
  std::string_view description;
  Job (*set_up)(const Settings&);
  bool is_for_gpus = false;     ///< It is so large that the CPU runs it only when it is named.
  std::string_view group = {};  ///< A name that selects it with others: networks, loops or dtypes.
};

std::span<const Workload> workloads();

/// The workloads that run if none is named. The group `dtypes` is left out.
std::vector<Workload> default_workloads(bool on_gpu);

/// The members of a group, or the one workload of that name. Throws if there is neither.
std::vector<Workload> select_workloads(std::string_view name, bool on_gpu);

/// Throws if there is none of that name.
const Workload& find_workload(std::string_view name);

}  // namespace reel::bench
