// A user's machine in a folder, on which an example runs. Its PATH holds only stand-ins, so it has no network.
#pragma once

#include <csignal>
#include <filesystem>
#include <initializer_list>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "examples/support/program.h"
#include "tests/api/files.h"

namespace reel::testing {

using Arguments = std::vector<std::string>;
Arguments operator+(Arguments first, const Arguments& more);

/// What goes before a command, to start it as a job.
Arguments mpirun(int ranks);

/// The user works in the folder itself, which has `home`, `share` for installed data, and `bin` for programs.
class Machine : public TemporaryFolder {
 public:
  explicit Machine(const std::string& example) : program_("examples/" + example) {}

  /// Puts a shell script on the PATH.
  void install(const std::string& program, const std::string& script) const;

  /// As under `bazel run`, the example starts in another folder than the user's.
  examples::ProgramResult run(const Arguments& arguments) const;

  /// Sends the signal once the example has printed from 150 to 400 bytes: with --print-every 1, by step 17.
  examples::ProgramResult interrupt(const Arguments& arguments, int signal = SIGINT) const;

  /// The bytes of a file.
  std::string read(const std::filesystem::path& name) const;

  /// Replaces the first occurrence of a text in a file.
  void edit(const std::filesystem::path& file, const std::string& old_text, const std::string& new_text) const;

  /// Copies the files of a folder of test data to the folder `name`.
  void copy(const std::filesystem::path& folder, const std::filesystem::path& name) const;

  /// The checkpoints that runs without --checkpoint have left.
  size_t checkpoint_count() const;

  Arguments variables;  ///< More of the environment, as "NAME=value".
  std::string input;    ///< If it is not empty, the example reads it from its standard input.
  int ranks = 0;        ///< If it is not 0, `mpirun` starts so many.

 private:
  Arguments command(const Arguments& arguments) const;

  std::string program_;
};

/// The run ended with this status, and printed each of the parts.
void expect(const examples::ProgramResult& result, int status, std::initializer_list<std::string_view> parts = {},
            std::source_location caller = std::source_location::current());

/// The number after each occurrence of `word`.
std::vector<double> figures(const examples::ProgramResult& result, std::string_view word);

/// Ctrl-C in a run of 20 to 25 steps, and then the same command, gives the checkpoint of an undisturbed run.
void expect_exact_resumption(const Machine& machine, const Arguments& arguments);

}  // namespace reel::testing
