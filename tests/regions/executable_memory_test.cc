// What generated code asks of the host, and what happens if the host says no.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <reel/reel.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <cerrno>
#include <cstddef>
#include <fstream>
#include <string>

#include "tests/regions/guarded.h"

namespace reel::testing {
namespace {

// 1 + 2 + ... + 100, by a new traced loop.
bool sums_rightly(double unit = 1) {
  const auto f = trace([=](const Tensor& x) {
    const auto step = [&](const Tensor& total, const Tensor& term) { return std::pair{total + term * unit, total}; };
    return scan(step, tensor(0.0), x).first;
  });
  return f(arange(101, DType::f32)).item<double>() == 5050 * unit;
}

// From now on, mmap and mprotect give `verdict` if they are asked for all the rights in `forbidden`.
bool forbid(uint32_t forbidden, uint32_t verdict) {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, forbidden),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, forbidden, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, verdict),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{std::size(filter), filter};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

// A filter cannot be taken off again, so each check has a process of its own.
void expect_in_child(bool (*check)()) {
  const pid_t child = fork();
  if (child == 0) _exit(check() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

size_t count_executable_pages() {
  std::ifstream maps("/proc/self/maps");
  size_t pages = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" r-xp 00000000 00:00 0") == std::string::npos) continue;
    size_t dash = 0;
    const size_t start = std::stoull(line, &dash, 16);
    pages += (std::stoull(line.substr(dash + 1), nullptr, 16) - start) / getpagesize();
  }
  return pages;
}

TEST_CASE("generated code never asks for memory that is both writable and executable") {
  expect_in_child([] {
    const bool had_code = has_machine_code();
    return forbid(PROT_WRITE | PROT_EXEC, SECCOMP_RET_KILL_PROCESS) && sums_rightly() && has_machine_code() == had_code;
  });
}

TEST_CASE("kernels run where the host forbids executable memory") {
  expect_in_child([] {
    return forbid(PROT_EXEC, SECCOMP_RET_ERRNO | EACCES) && sums_rightly() && !has_machine_code() && sums_rightly(2);
  });
}

TEST_CASE("equal code is shared, and is unmapped with its last graph") {
  const size_t before = count_executable_pages();
  {
    std::vector<Program> functions;
    for (int i = 2; i < 30; ++i) {
      functions.emplace_back(trace([=](const List& x) { return List{x[0] * i + 0.5}; }))({ones({100})});
    }
    CHECK(count_executable_pages() == before + (has_machine_code() ? 1 : 0));
  }
  CHECK(count_executable_pages() == before);
}

}  // namespace
}  // namespace reel::testing
