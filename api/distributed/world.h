// The processes of a job, which are called ranks. Without `mpirun` a program is the only rank, and needs no MPI.
#pragma once

#include <functional>

#pragma GCC visibility push(default)

namespace reel::distributed {

struct Options {
  /// How many seconds a rank waits for the others to reach a collective. After that, it and all later ones throw.
  double timeout = 1800;
};

/// Joins the job, if it has not yet, and sets the options. Everything else in `distributed` joins when it is first
/// called. A rank leaves as its program ends: with status 0 it waits for the others, and with any other the job ends.
///
/// A program may also initialise MPI itself beforehand. It then finalises it too.
void init(const Options& options = {});

/// This process's number, from 0 to `world_size() - 1`.
int rank();
int world_size();

/// Its number among the ranks on its machine. Give each a GPU of its own: `Device::cuda(local_rank())`.
int local_rank();

/// All ranks call this. Rank 0 runs `action`, which must use no collective, while the others wait. If it throws, so do
/// they, with its message.
void on_first_rank(const std::function<void()>& action);

}  // namespace reel::distributed

#pragma GCC visibility pop
