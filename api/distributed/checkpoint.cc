#include "reel/distributed/checkpoint.h"

#include "reel/distributed/data_parallel.h"
#include "reel/distributed/ranks_as_replicas.h"
#include "reel/distributed/world.h"

namespace reel::distributed {

void save_checkpoint(const std::filesystem::path& path, const std::vector<io::CheckpointPart>& objects) {
  on_first_rank([&] { io::save_checkpoint(path, objects); });
}

void load_checkpoint(const std::filesystem::path& path, const std::vector<io::CheckpointPart>& objects) {
  on_first_rank([&] { io::load_checkpoint(path, objects); });
  NamedVariables variables;
  for (const io::CheckpointPart& object : objects) {
    for (const auto& [name, variable] : object.variables())
      variables.emplace_back(object.name() + "." + name, variable);
  }
  add_generators(variables);
  broadcast_state(variables);
}

}  // namespace reel::distributed
