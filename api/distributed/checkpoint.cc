#include "reel/distributed/checkpoint.h"

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/distributed/data_parallel.h"
#include "reel/distributed/generators.h"
#include "reel/distributed/transport/job.h"
#include "reel/distributed/world.h"
#include "reel/io/checkpoint/sharded.h"

namespace reel::distributed {
namespace {

// Only rank 0 removes shards, since only it knows for certain whether the new checkpoint has replaced the old one.
void save_in_shards(const std::filesystem::path& path, const std::vector<io::CheckpointPart>& objects) {
  if (Interceptor::any_keeps_ops()) fail("save_checkpoint: it cannot be used in a traced or mapped function");
  Job& job = Job::get();
  const io::ShardSet set{job.text_of(0, "a sharded save_checkpoint", io::ShardSet::new_id()), world_size()};
  bool is_committed = false;
  const auto clean_up = [&] {
    if (rank() == 0) io::remove_shards(path, [&](const std::string& id) { return (id == set.id) != is_committed; });
  };
  try {
    job.together("the end of writing shards", [&] { io::save_own_shards(path, objects, set, rank()); });
    on_first_rank([&] {
      io::commit_shards(path, objects, set);
      is_committed = true;
      clean_up();
    });
  } catch (...) {
    clean_up();
    throw;
  }
}

}  // namespace

void save_checkpoint(const std::filesystem::path& path, const std::vector<io::CheckpointPart>& objects) {
  if (io::has_shards(objects)) return save_in_shards(path, objects);
  on_first_rank([&] { io::save_checkpoint(path, objects); });
}

void load_checkpoint(const std::filesystem::path& path, const std::vector<io::CheckpointPart>& objects) {
  NamedVariables variables;
  for (const io::CheckpointPart& object : objects) {
    for (const auto& [name, variable] : object.variables())
      variables.emplace_back(object.name() + "." + name, variable);
  }
  NamedVariables shared = generators_for(variables);
  if (io::has_shards(objects)) {
    if (Interceptor::any_keeps_ops()) fail("load_checkpoint: it cannot be used in a traced or mapped function");
    std::function<void()> load;
    Job::get().together("the check of a checkpoint", [&] { load = io::prepare_load(path, objects); });
    Job::get().together("the end of loading shards", load);
  } else {
    on_first_rank([&] { io::load_checkpoint(path, objects); });
    for (const auto& entry : variables) shared.push_back(entry);
  }
  broadcast_state(shared);
}

}  // namespace reel::distributed
