// reel-bench: times Reel on a set of standard workloads.
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <stdexcept>
#include <system_error>

#include "benchmarks/export.h"
#include "benchmarks/options.h"
#include "benchmarks/report.h"
#include "benchmarks/workloads.h"
#include "reel/core/default_device.h"
#include "reel/core/math_settings.h"
#include "reel/core/memory.h"
#include "reel/debug/profiler.h"
#include "reel/device/cpu/threads.h"
#include "reel/devices.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"

namespace reel::bench {
namespace {

// Flushes, so that lines from several processes keep their order.
void print_line(const std::string& line) {
  if (std::puts(line.c_str()) == EOF || std::fflush(stdout) == EOF) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

std::vector<Workload> chosen_workloads(const Options& options) {
  if (options.workloads.empty() && options.list) return {workloads().begin(), workloads().end()};
  const bool on_gpu = options.device == "cuda";
  if (options.workloads.empty()) return default_workloads(on_gpu);
  std::vector<Workload> chosen;
  for (const std::string& name : options.workloads) {
    const std::vector<Workload> selected = select_workloads(name, on_gpu);
    chosen.insert(chosen.end(), selected.begin(), selected.end());
  }
  return chosen;
}

Job set_up(const Workload& workload, const Options& options) {
  if (options.threads) set_thread_count(*options.threads);
  if (options.device == "cuda") set_default_device(Device::cuda());
  set_tf32(true);  // As the peers do. The CPU ignores it.
  random::seed(1);
  return workload.set_up(
      {options.mode == "traced" ? Execution::traced : Execution::eager, options.batch, options.width});
}

void profile(const Workload& workload, const Job& job, const Options& options) {
  debug::Profiler profiler;
  job.run(1);  // It prepares the kernels again.
  profiler.reset();
  job.run(10);
  synchronize();
  profiler.stop();
  print_line("\n" + profiler.table());
  if (!options.trace_folder) return;
  const std::filesystem::path folder = *options.trace_folder;
  std::filesystem::create_directories(folder);
  profiler.save_trace(folder / fmt::format("{}.json", workload.name));
}

void measure_here(const Workload& workload, const Options& options) {
  const Job job = set_up(workload, options);
  std::vector<Tensor> results;
  const auto run = [&](int64_t steps) {
    results = job.run(steps);
    synchronize();
  };
  synchronize();
  Measurement measurement = measure(run, options.budget);
  if (options.device == "cuda") measurement.peak_mb = static_cast<double>(memory::stats().peak_bytes_in_use) / 1e6;
  const Report report{.workload = workload.name,
                      .device = options.device,
                      .mode = options.mode,
                      .threads = thread_count(),
                      .measurement = measurement,
                      .loss = sum(results.front().astype(DType::f64)).item<double>()};
  print_line(options.json ? json_line(report) : table_row(report));
  if (options.profile) profile(workload, job, options);
}

// In one process, a later workload would find warm caches and running threads, and inherit the peak memory.
void measure_in_new_process(const Workload& workload, std::span<char*> command_line) {
  std::string only = fmt::format("--only={}", workload.name);
  std::vector<char*> arguments(command_line.begin(), command_line.end());
  arguments.insert(arguments.begin() + 1, only.data());
  arguments.push_back(nullptr);

  pid_t child = 0;
  if (const int error = posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, arguments.data(), environ)) {
    throw std::system_error(error, std::generic_category(), "cannot start a process");
  }
  int status = 0;
  if (waitpid(child, &status, 0) < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot wait for a process");
  }
  if (WIFSIGNALED(status)) {
    throw std::runtime_error(fmt::format("{} ended by signal {}", workload.name, WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) != 0) throw std::runtime_error(fmt::format("{} failed", workload.name));
}

void run(const Options& options, std::span<char*> command_line) {
  const std::vector<Workload> chosen = chosen_workloads(options);
  if (options.only) {
    measure_here(find_workload(*options.only), options);
  } else if (options.devices) {
    std::string lines = describe_devices();
    lines.pop_back();
    print_line(lines);
  } else if (options.list) {
    for (const Workload& workload : chosen) print_line(fmt::format("{:<13}{}", workload.name, workload.description));
  } else if (options.export_folder) {
    const std::filesystem::path folder = *options.export_folder;
    for (const Workload& workload : chosen) export_job(set_up(workload, options), folder / workload.name);
  } else {
    if (options.device == "cuda") synchronize(Device::cuda());  // Without a GPU, its error is all that is printed.
    if (!options.json) print_line(table_header());
    // A single workload stays in this process, where a debugger or a profiler looks for it.
    if (chosen.size() == 1) return measure_here(chosen.front(), options);
    for (const Workload& workload : chosen) measure_in_new_process(workload, command_line);
  }
}

}  // namespace
}  // namespace reel::bench

int main(int argc, char** argv) {
  try {
    if (const auto options = reel::bench::parse_options(argc, argv)) reel::bench::run(*options, {argv, argv + argc});
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "reel-bench: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
