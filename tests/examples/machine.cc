#include "tests/examples/machine.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <catch2/catch_test_macros.hpp>

namespace reel::testing {

namespace fs = std::filesystem;
using examples::ProgramResult;

Arguments operator+(Arguments first, const Arguments& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

Arguments mpirun(int ranks) { return {"tests/api/distributed/mpirun", std::to_string(ranks)}; }

void Machine::install(const std::string& program, const std::string& script) const {
  const fs::path file = write("bin/" + program, "#!/bin/sh\nPATH=/usr/bin:/bin\n" + script);
  fs::permissions(file, fs::perms::owner_exec, fs::perm_options::add);
}

Arguments Machine::command(const Arguments& arguments) const {
  const std::string root = path();
  return Arguments{"env",
                   "-i",
                   "HOME=" + root + "/home",
                   "PATH=" + root + "/bin",
                   "XDG_DATA_DIRS=" + root + "/nothing:" + root + "/share",
                   "BUILD_WORKING_DIRECTORY=" + root,
                   "OMP_NUM_THREADS=1",
                   "OMP_WAIT_POLICY=passive"} +
         variables + (ranks > 0 ? mpirun(ranks) : Arguments{}) + Arguments{program_} + arguments;
}

ProgramResult Machine::run(const Arguments& arguments) const {
  const Arguments shell =
      input.empty() ? Arguments{} : Arguments{"sh", "-c", R"(exec "$@" <"$0")", write("input", input)};
  return examples::run_program(shell + command(arguments), ".");
}

ProgramResult Machine::interrupt(const Arguments& arguments, int signal) const {
  Arguments words = command(arguments);
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();

  // A pipe that is nearly full keeps the example from running ahead, however the two are scheduled.
  std::array<int, 2> ends{};
  REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
  REQUIRE(fcntl(ends[0], F_SETPIPE_SZ, 4096) == 4096);
  const std::string filler(4096 - 400, ' ');
  REQUIRE(::write(ends[1], filler.data(), filler.size()) == std::ssize(filler));
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  pid_t child = 0;
  REQUIRE(posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ) == 0);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  ProgramResult result;
  pollfd hangup{.fd = ends[0]};
  for (int held = 0; held < std::ssize(filler) + 150 && poll(&hangup, 1, 1) == 0;) ioctl(ends[0], FIONREAD, &held);
  kill(child, signal);
  for (char byte = 0; ::read(ends[0], &byte, 1) == 1;) result.output += byte;
  result.output.erase(0, filler.size());
  close(ends[0]);
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return result;
}

std::string Machine::read(const fs::path& name) const {
  CAPTURE(name);
  REQUIRE(fs::is_regular_file(path() / name));
  return contents_of(path() / name);
}

void Machine::edit(const fs::path& file, const std::string& old_text, const std::string& new_text) const {
  std::string text = read(file);
  write(file, text.replace(text.find(old_text), old_text.size(), new_text));
}

void Machine::copy(const fs::path& folder, const fs::path& name) const {
  for (const fs::path& file : fs::directory_iterator(folder)) write(name / file.filename(), contents_of(file));
}

size_t Machine::checkpoint_count() const {
  size_t count = 0;
  for (const fs::path& file : fs::directory_iterator(path()))
    count += file.string().ends_with(".checkpoint.safetensors");
  return count;
}

void expect(const ProgramResult& result, int status, std::initializer_list<std::string_view> parts,
            std::source_location caller) {
  INFO(caller.file_name() << ':' << caller.line() << '\n' << result.output);
  CHECK(result.status == status);
  for (const std::string_view part : parts) {
    CAPTURE(part);
    CHECK(result.output.find(part) != std::string::npos);
  }
}

std::vector<double> figures(const ProgramResult& result, std::string_view word) {
  std::vector<double> found;
  for (size_t at = 0; (at = result.output.find(word, at)) != std::string::npos;) {
    at += word.size();
    found.push_back(std::stod(result.output.substr(at)));
  }
  return found;
}

void expect_exact_resumption(const Machine& machine, const Arguments& arguments) {
  const Arguments command = arguments + Arguments{"--threads", "2", "--print-every", "1", "--checkpoint"};
  expect(machine.run(command + Arguments{"undisturbed"}), 0);
  expect(machine.interrupt(command + Arguments{"resumed"}), 130, {"/resumed'", "same command again"});
  const ProgramResult rest = machine.run(command + Arguments{"resumed"});
  expect(rest, 0, {"Resuming from", "step 20/"});
  CHECK(rest.output.find("step 3/") == std::string::npos);
  CHECK((machine.read("resumed") == machine.read("undisturbed")));
}

}  // namespace reel::testing
