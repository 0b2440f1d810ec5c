// Training on several processes, which `mpirun` starts. reel.h does not include it.
#pragma once

// IWYU pragma: begin_exports
#include "reel/distributed/checkpoint.h"
#include "reel/distributed/collectives.h"
#include "reel/distributed/data_parallel.h"
#include "reel/distributed/sharding.h"
#include "reel/distributed/world.h"
// IWYU pragma: end_exports
