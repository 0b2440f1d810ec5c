// ThreadSanitizer cannot see into libgomp, so this tells it where a parallel region starts and ends.
#ifdef __SANITIZE_THREAD__

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

namespace {

struct Region {
  void (*body)(void*);
  void* argument;
  char start = 0, end = 0;
};

void take_part(void* erased) {
  auto* region = static_cast<Region*>(erased);
  __tsan_acquire(&region->start);
  region->body(region->argument);
  __tsan_release(&region->end);
}

}  // namespace

extern "C" void GOMP_parallel(void (*body)(void*), void* argument, unsigned threads, unsigned flags) {
  static const auto real = reinterpret_cast<decltype(&GOMP_parallel)>(dlsym(RTLD_NEXT, "GOMP_parallel"));
  Region region{body, argument};
  __tsan_release(&region.start);
  real(take_part, &region, threads, flags);
  __tsan_acquire(&region.end);
}

// Nor does it see the atomics of these libraries, but it would see their calls to memcpy and free.
extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libdnnl.so\ncalled_from_lib:libgomp.so\n";
}

#endif
