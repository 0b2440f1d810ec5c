#include "examples/support/run_example.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <sstream>

#include "examples/support/files.h"
#include "examples/support/interruption.h"
#include "reel/core/default_device.h"
#include "reel/core/error.h"
#include "reel/device/cpu/threads.h"
#include "reel/distributed/world.h"
#include "reel/ops/random.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

template <class Number>
std::string as_text(Number number) {
  return (std::ostringstream() << number).str();
}

// CLI11's own conversions read "010" as octal, take "nan", and answer "two" with a range of floating-point numbers.
template <class Number>
CLI::Option* add_number(CLI::App& app, const std::string& name, Number& value, const std::string& help, Number low,
                        Number high) {
  constexpr bool whole = std::is_integral_v<Number>;
  const auto parse = [=, &value](const std::string& text) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc() && end == text.data() + text.size() && value >= low && value <= high) return;
    throw CLI::ValidationError(name, "'" + text + "' is not a " + (whole ? "whole " : "") + "number from " +
                                         as_text(low) + " to " + as_text(high));
  };
  CLI::Option* added = app.add_option_function<std::string>(name, parse, help)->type_name(whole ? "INT" : "NUMBER");
  return value >= low ? added->default_str(as_text(value)) : added;
}

fs::path users_path(const Option& option, const std::string& text) {
  if (text.empty()) throw CLI::ValidationError(option.name, "the path is empty");
  return from_working_directory(text);
}

CLI::Option* add(CLI::App& app, const Option& option, bool& value) {
  return app.add_flag(option.name, value, option.help);
}

CLI::Option* add(CLI::App& app, const Option& option, int64_t& value) {
  return add_number<int64_t>(app, option.name, value, option.help, option.low.value_or(1), option.high);
}

CLI::Option* add(CLI::App& app, const Option& option, double& value) {
  return add_number(app, option.name, value, option.help, option.low.value_or(0), option.high);
}

CLI::Option* add(CLI::App& app, const Option& option, std::string& value) {
  return app.add_option(option.name, value, option.help)->capture_default_str();
}

CLI::Option* add(CLI::App& app, const Option& option, fs::path& value) {
  const auto set = [=, &value](const std::string& text) { value = users_path(option, text); };
  return app.add_option_function<std::string>(option.name, set, option.help)->type_name("PATH");
}

CLI::Option* add(CLI::App& app, const Option& option, std::vector<fs::path>& values) {
  const auto set = [=, &values](const CLI::results_t& texts) {
    for (const std::string& text : texts) values.push_back(users_path(option, text));
    return true;
  };
  return app.add_option(option.name, set, option.help)->type_name("PATH")->expected(1, -1)->allow_extra_args();
}

void add_options(CLI::App& app, const std::vector<Option>& options) {
  for (const Option& option : options) {
    CLI::Option* added = std::visit([&](auto* value) { return add(app, option, *value); }, option.value);
    added->required(option.required || !option.name.starts_with('-'));
  }
}

void add_own_options(CLI::App& app, const Command& command) {
  add_options(app, command.options);
  if (TrainingOptions* training = command.training) {
    add_options(app, {{"--checkpoint", &training->checkpoint,
                       "The file to resume from and to save to (default: one here, until the run is complete)"},
                      {"--save-every", &training->save_every, "Seconds between checkpoints"},
                      {"--log-dir", &training->log_dir, "A folder for TensorBoard's logs"},
                      {"--print-every", &training->print_every, "Print the loss of every so many steps"}});
  }
}

void run_command(const Command& command) {
  if (!command.data_parallel && distributed::world_size() > 1)
    throw Error("this command is for one process; start it without mpirun");
  command.run();
}

// A command line with the options that all examples have.
class Program : public CLI::App {
 public:
  Program(const std::string& description, const char* path) : CLI::App(description, fs::path(path).filename()) {}

  void add_shared_options(CLI::App& app) {
    app.add_option("--device", device_, "Where to run")->check(CLI::IsMember({"cpu", "cuda"}))->capture_default_str();
    add_number<int64_t>(app, "--threads", threads_, "Threads to use (default: all cores)", 1, 1024);
    add_number<int64_t>(app, "--seed", seed_, "Seed of all random numbers", 0, INT64_MAX);
  }

  int run(int argc, char** argv, const std::function<void()>& action) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);  // So that a log file keeps up.
    try {
      if (distributed::rank() > 0 && !std::freopen("/dev/null", "w", stdout)) throw Error("cannot open /dev/null");
      parse(argc, argv);
      if (threads_ > 0) set_thread_count(static_cast<int>(threads_));
      // Data, models and optimizers are all made there.
      if (device_ == "cuda") set_default_device(Device::cuda(distributed::local_rank()));
      random::seed(seed_);
      action();
      return 0;
    } catch (const CLI::ParseError& error) {
      return exit(error) == 0 ? 0 : 2;
    } catch (const std::exception& error) {
      std::fflush(stdout);
      std::fprintf(stderr, "%s: %s\n", get_name().c_str(), error.what());
      return dynamic_cast<const Interrupted*>(&error) ? 130 : 1;
    }
  }

 private:
  std::string device_ = "cpu";
  int64_t threads_ = 0;
  int64_t seed_ = 0;
};

}  // namespace

int run_example(int argc, char** argv, const Command& command) {
  Program program(command.description, argv[0]);
  add_own_options(program, command);
  program.add_shared_options(program);
  return program.run(argc, argv, [&] { run_command(command); });
}

int run_example(int argc, char** argv, const std::string& description, const std::vector<Command>& subcommands) {
  Program program(description, argv[0]);
  program.require_subcommand(1)->failure_message(CLI::FailureMessage::help);
  program.add_shared_options(program);
  for (const Command& command : subcommands) {
    CLI::App& app = *program.add_subcommand(command.name, command.description);
    add_own_options(app, command);
    program.add_shared_options(app);
  }
  return program.run(argc, argv, [&] {
    for (const Command& command : subcommands) {
      if (program.got_subcommand(command.name)) run_command(command);
    }
  });
}

}  // namespace reel::examples
