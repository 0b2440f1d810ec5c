// Writes out a workload's start and its first results, so that a peer can prove that it does the same work.
#pragma once

#include <filesystem>

#include "benchmarks/workloads.h"

namespace reel::bench {

/// Writes each tensor of the job's state to `folder`/NAME.DTYPE, and then takes five steps and writes all their
/// results, one after another, to results.f64. The files hold bare row-major elements, and shapes.json has the shape
/// of each tensor of the state. Makes the folder if need be.
void export_job(const Job& job, const std::filesystem::path& folder);

}  // namespace reel::bench
