// How many threads an op on the CPU may use.
#pragma once

#pragma GCC visibility push(default)

namespace reel {

/// By default OMP_NUM_THREADS; or else the cores that the process may run on, as far as its container's CPU quota pays
/// for them.
int thread_count();

/// Applies to ops on every thread, from 1 to 1024. The program's own OpenMP settings stay as they are.
void set_thread_count(int count);

}  // namespace reel

#pragma GCC visibility pop
