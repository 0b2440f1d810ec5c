// Open MPI is never linked. It is opened when a job first needs it, so one binary runs with and without it, and with
// the installation that launched it.
#pragma once

#define OMPI_SKIP_MPICXX
#include <mpi.h>

namespace reel::distributed {

/// Whether `mpirun` or its like started this process, or the program has initialised MPI itself. Throws if the launcher
/// is another MPI's, under which every process would take itself for the only one.
bool is_mpi_job();

/// Throws if the library, or the symbol, is missing.
void* mpi_symbol(const char* name);

void require_mpi_success(int result, const char* function);

}  // namespace reel::distributed

/// Calls a function of MPI, and throws if it fails.
#define REEL_MPI(name, ...)                                                                                    \
  ::reel::distributed::require_mpi_success(                                                                    \
      [] {                                                                                                     \
        static const auto found = reinterpret_cast<decltype(&(name))>(::reel::distributed::mpi_symbol(#name)); \
        return found;                                                                                          \
      }()(__VA_ARGS__),                                                                                        \
      #name)

// Constants such as MPI_SUM are the addresses of objects in the library, so they have to be looked up too.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global)                                               \
  [] {                                                                                     \
    static const auto found = static_cast<type>(::reel::distributed::mpi_symbol(#global)); \
    return found;                                                                          \
  }()
