#include "reel/distributed/transport/launcher.h"

#include <cstdlib>
#include <string>

#include "reel/core/fail.h"

namespace reel::distributed {
namespace {

constexpr const char* claim_variable = "REEL_TAKEN_RANK";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// It includes the job's name, so a rank may start another job.
std::string offered_rank() { return variable("PMIX_NAMESPACE") + ":" + variable("PMIX_RANK"); }

bool is_several(const std::string& count) { return !count.empty() && count != "1"; }

}  // namespace

bool is_launched_as_rank() {
  if (variable(claim_variable) == offered_rank()) return false;
  if (std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMIX_RANK")) return true;
  if (const std::string size = variable("PMI_SIZE"); is_several(size)) {
    fail("distributed: another MPI than Open MPI has started these {} processes; use Open MPI's mpirun", size);
  }
  const char* tasks = std::getenv("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
  if (is_several(variable(tasks))) {
    fail(
        "distributed: {0} is {1}, but no MPI launcher has started this process, so each task would train alone. Start "
        "it with mpirun, or with srun --mpi=pmix. To run alone, set {0}=1",
        tasks, variable(tasks));
  }
  return false;
}

void claim_rank() { setenv(claim_variable, offered_rank().c_str(), 1); }

}  // namespace reel::distributed
