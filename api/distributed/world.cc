#include "reel/distributed/world.h"

#include <cmath>
#include <exception>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/distributed/transport/job.h"

namespace reel::distributed {

void init(const Options& options) {
  if (std::isnan(options.timeout) || options.timeout <= 0) {
    fail("init: the timeout is {}, but must be above 0 seconds", options.timeout);
  }
  Job::get().set_timeout(options.timeout);
}

int rank() { return Job::get().rank(); }

int world_size() { return Job::get().size(); }

int local_rank() { return Job::get().local_rank(); }

void on_first_rank(const std::function<void()>& action) {
  if (Interceptor::any_keeps_ops()) fail("on_first_rank: it cannot be used in a traced or mapped function");
  std::exception_ptr failure;
  std::string complaint;
  try {
    if (rank() == 0) action();
  } catch (const std::exception& error) {
    failure = std::current_exception();
    complaint = message("on rank 0: {}", error.what());
  } catch (...) {
    failure = std::current_exception();
    complaint = "on rank 0: an exception that is not a std::exception";
  }
  complaint = Job::get().text_of_first_rank("on_first_rank", complaint);
  if (failure) std::rethrow_exception(failure);
  if (!complaint.empty()) throw Error(complaint);
}

}  // namespace reel::distributed
