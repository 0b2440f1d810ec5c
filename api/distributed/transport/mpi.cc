#include "reel/distributed/transport/mpi.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <string>

#include "reel/core/fail.h"

namespace reel::distributed {
namespace {

// Open MPI has had this binary interface since version 3.
constexpr const char* file = "libmpi.so.40";

// Its plug-ins look for its symbols in the global scope.
constexpr int flags = RTLD_NOW | RTLD_GLOBAL;

void* open_library() {
  if (void* loaded = dlopen(file, flags | RTLD_NOLOAD)) return loaded;
  if (const char* of_launcher = std::getenv("OMPI_LIBDIR_LOC")) {
    if (void* opened = dlopen(message("{}/{}", of_launcher, file).c_str(), flags)) return opened;
  }
  if (void* opened = dlopen(file, flags)) return opened;
  fail("distributed: Open MPI's library is missing ({}); add its folder to LD_LIBRARY_PATH", dlerror());
}

}  // namespace

bool is_mpi_job() {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMIX_RANK")) return true;
  if (const char* size = std::getenv("PMI_SIZE"); size && std::string(size) != "1") {
    fail("distributed: another MPI than Open MPI has started these {} processes; use Open MPI's mpirun", size);
  }
  int initialized = 0;
  if (dlopen(file, RTLD_NOW | RTLD_NOLOAD)) REEL_MPI(MPI_Initialized, &initialized);
  return initialized != 0;
}

void* mpi_symbol(const char* name) {
  static void* const library = open_library();
  // The global scope comes first: a program that links MPI has its own copies of the constants, which the library uses.
  void* address = dlsym(RTLD_DEFAULT, name);
  if (!address) address = dlsym(library, name);
  if (!address) fail("distributed: {} has no {}; install Open MPI 4 or newer", file, name);
  return address;
}

void require_mpi_success(int result, const char* function) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  reinterpret_cast<decltype(&MPI_Error_string)>(mpi_symbol("MPI_Error_string"))(result, text.data(), &length);
  fail("{} failed: {}", function, text.data());
}

}  // namespace reel::distributed
