// How a run's chains share graph calls and threads.
#pragma once

#include "reel/prob/mcmc/chain.h"

namespace reel::prob::mcmc {

/// Runs every chain to its end. If one throws the others stop, and the exception reaches the caller.
void run_chains(const Run& run);

}  // namespace reel::prob::mcmc
