// A program that knows nothing of Reel. It has its own C++ library and OpenMP, loads the plug-in, and checks that
// nothing of its own has changed.
#include <dlfcn.h>
#include <omp.h>
#include <xmmintrin.h>

#include <cfenv>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <thread>
#include <vector>

namespace {

std::vector<intptr_t> settings() {
  constexpr unsigned exception_flags = 0x3F;
  std::vector<intptr_t> found{_mm_getcsr() & ~exception_flags, std::fegetround(), omp_get_max_threads(),
                              omp_get_dynamic(), omp_get_max_active_levels()};
  sigset_t blocked{};
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    found.push_back(reinterpret_cast<intptr_t>(action.sa_handler));
    found.push_back(sigismember(&blocked, number));
  }
  return found;
}

int failure(const char* what) {
  std::cerr << what << '\n';
  return 1;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  omp_set_num_threads(5);
  const std::vector<intptr_t> before = settings();
  for (const bool in_thread : {true, false}) {
    void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!plugin) return failure(dlerror());
    const auto train = reinterpret_cast<bool (*)()>(dlsym(plugin, "train"));
    bool learnt = false;
    if (in_thread) {
      std::thread([&] { learnt = train(); }).join();
      dlclose(plugin);
    } else {
      learnt = train();
    }
    if (!learnt) return failure("the model has not learnt");
  }
  return settings() == before ? 0 : failure("the host's settings have changed");
}
