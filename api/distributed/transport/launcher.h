// What the environment says about how this process was started.
#pragma once

namespace reel::distributed {

/// Whether Open MPI's launcher, or another one with PMIx, has started this process as a rank. A program that a rank
/// starts inherits the rank's variables, but is not a rank.
///
/// Throws if another launcher has started several processes, since each would take itself for the only rank.
bool is_launched_as_rank();

/// Notes in the environment that this process has taken its rank, so that the programs which it starts do not try to.
void claim_rank();

}  // namespace reel::distributed
