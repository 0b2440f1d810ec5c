// The processes of a job, which are called ranks. Without `mpirun` a program is the only rank, and needs no MPI.
#pragma once

#include <functional>

#pragma GCC visibility push(default)

namespace reel::distributed {

struct Options {
  /// How many seconds a rank waits for the others. If they do not reach a collective in time, that collective and all
  /// later ones throw. Joining the job and exchanging elements cannot be cancelled, so a timeout there ends the job.
  double timeout = 1800;
};

/// Sets the options, and joins the job if necessary. The call is optional: the first use of anything in `distributed`
/// also joins. A rank leaves the job when its program ends. With exit status 0, it waits for the other ranks. With any
/// other status, the whole job ends.
///
/// A program may also initialise MPI itself beforehand. The program must then finalise MPI too. With less than
/// MPI_THREAD_SERIALIZED, only the thread that initialised MPI may join and call collectives.
void init(const Options& options = {});

/// This process's number, from 0 to `world_size() - 1`.
int rank();

/// The number of ranks.
int world_size();

/// This process's number among the ranks on its machine. Give each rank a GPU of its own: `Device::cuda(local_rank())`.
int local_rank();

/// All ranks call this. Rank 0 runs `action`, which must use no collective, while the others wait. If `action` throws,
/// the other ranks throw an Error with the same message.
void on_first_rank(const std::function<void()>& action);

}  // namespace reel::distributed

#pragma GCC visibility pop
