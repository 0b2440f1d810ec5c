// The workloads of benchmarks/loops.cc as plain C++ loops, with gradients derived by hand. They use nothing of Reel.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace reel::bench::plain {

using Array = std::vector<double>;

/// Takes one step. It reuses the memory that `results` holds from the step before.
using Step = std::function<void(std::vector<Array>& results)>;

/// Makes a Step from the folder that `reel-bench --export` wrote.
using SetUp = Step (*)(const std::filesystem::path&);

/// By name. kalman-grad is not among them, since its adjoint is no short program.
const std::map<std::string, SetUp>& workloads();

}  // namespace reel::bench::plain
