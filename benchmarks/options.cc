#include "benchmarks/options.h"

#include <CLI/CLI.hpp>
#include <limits>
#include <stdexcept>

namespace reel::bench {
namespace {

void declare(CLI::App& app, Options& options) {
  app.add_option("WORKLOAD", options.workloads,
                 "Names from --list, or the groups networks, loops and dtypes (default: networks and loops)")
      ->option_text("...");
  app.add_flag("--list", options.list, "Describe the workloads");
  app.add_flag("--devices", options.devices, "List the devices, instruction sets and library versions");
  app.add_option("--device", options.device, "cpu (the default), or cuda, where TF32 is allowed")
      ->check(CLI::IsMember({"cpu", "cuda"}))
      ->option_text("NAME");
  app.add_option("--mode", options.mode, "eager (the default) or traced")
      ->check(CLI::IsMember({"eager", "traced"}))
      ->option_text("NAME");
  app.add_option("--threads", options.threads, "CPU threads (default: OMP_NUM_THREADS, or every core)")
      ->check(CLI::Range(1, 1024))
      ->option_text("N");
  app.add_option("--batch", options.batch,
                 "Examples, steps of a loop, bodies or tokens, in place of each workload's own")
      ->check(CLI::Range(int64_t{1}, int64_t{1'000'000'000}))
      ->option_text("N");
  app.add_option("--width", options.width,
                 "Features in the perceptrons, lstm and gpt-small, or the side of a grid or a matrix")
      ->check(CLI::Range(int64_t{1}, int64_t{1'000'000}))
      ->option_text("N");
  CLI::Option* seconds = app.add_option("--seconds", options.budget.seconds)
                             ->description("How long to time each workload, after a warm-up (default: 1)")
                             ->option_text("S");
  CLI::Option* steps = app.add_option("--steps", options.budget.steps, "Time exactly this many steps after the first")
                           ->check(CLI::Range(int64_t{1}, int64_t{1'000'000'000'000}))
                           ->option_text("N")
                           ->excludes(seconds);
  CLI::Option* json = app.add_flag("--json", options.json, "Print one JSON object a line, instead of a table");
  CLI::Option* profile = app.add_flag("--profile", options.profile,
                                      "After timing a workload, profile 10 more steps, and print a table of ops")
                             ->excludes(json);
  const auto not_empty = [](const std::string& name) { return name.empty() ? "the folder's name is empty" : ""; };
  app.add_option("--traces", options.trace_folder, "Also write each profile to FOLDER/WORKLOAD.json, for Perfetto")
      ->check(not_empty)
      ->option_text("FOLDER")
      ->needs(profile);
  app.add_option("--export", options.export_folder,
                 "Time nothing: write each workload's inputs, starting weights and first five results to "
                 "FOLDER/WORKLOAD/, as raw arrays")
      ->check(not_empty)
      ->option_text("FOLDER")
      ->excludes(seconds, steps, json, profile);
  app.add_option("--only", options.only)->group("");
  app.footer(
      "Each workload runs in a process of its own. The step time is the median over short blocks of steps, or with "
      "--steps the mean. The first step includes what Reel prepares on first use, and with --mode traced the "
      "tracing and compiling. The peak is the resident memory of the whole process, or on a GPU the most that tensors "
      "held there. The loss is that of the last "
      "step.");
}

void check(const Options& options) {
  // Written so that NaN fails too.
  if (!(options.budget.seconds > 0 && options.budget.seconds <= std::numeric_limits<double>::max())) {
    throw std::invalid_argument("--seconds: give a finite number above 0");
  }
}

}  // namespace

std::optional<Options> parse_options(int argc, const char* const* argv) {
  CLI::App app("Times Reel on a set of standard workloads.", "reel-bench");
  Options options;
  declare(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw std::invalid_argument(std::string(error.what()) + " (see --help)");
  }
  check(options);
  return options;
}

}  // namespace reel::bench
