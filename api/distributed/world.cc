#include "reel/distributed/world.h"

#include <cmath>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/distributed/transport/job.h"

namespace reel::distributed {

void init(const Options& options) {
  if (std::isnan(options.timeout) || options.timeout <= 0) {
    fail("init: the timeout is {}, but must be above 0 seconds", options.timeout);
  }
  Channel::timeout = options.timeout;
  Job::get();
}

int rank() { return Job::get().rank(); }

int world_size() { return Job::get().size(); }

int local_rank() { return Job::get().local_rank(); }

void on_first_rank(const std::function<void()>& action) {
  if (Interceptor::any_keeps_ops()) fail("on_first_rank: it cannot be used in a traced or mapped function");
  Job::get().together("on_first_rank", [&] {
    if (rank() == 0) action();
  });
}

}  // namespace reel::distributed
