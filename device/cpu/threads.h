// How many threads an op on the CPU may use.
#pragma once

#pragma GCC visibility push(default)

namespace reel {

/// Returns the number of threads that an op may use. The default is OMP_NUM_THREADS. If that is not set, it is the
/// number of cores that the process may run on, limited by the container's CPU quota.
int thread_count();

/// Sets the thread count, from 1 to 1024, for ops called from any thread. The program's own OpenMP settings do not
/// change.
void set_thread_count(int count);

}  // namespace reel

#pragma GCC visibility pop
