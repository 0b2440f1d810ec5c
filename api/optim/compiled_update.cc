#include "reel/optim/compiled_update.h"

#include <algorithm>

#include "reel/core/autocast.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"

namespace reel::optim {
namespace {

// One is needed for each set of frozen parameters.
constexpr size_t most_functions = 8;

bool fits(const graph::Function& function, const std::vector<Tensor>& arguments) {
  const auto is_alike = [](const TensorSpec& spec, const Tensor& argument) {
    return spec.shape == argument.shape() && spec.dtype == argument.dtype() && spec.device == argument.device();
  };
  return std::ranges::equal(function.argument_specs(), arguments, is_alike) && !function.moved_variable() &&
         !function.changed_mode();
}

}  // namespace

void CompiledUpdate::run(const FlatFunction& update, const std::vector<Tensor>& arguments) {
  const Autocast exact(std::nullopt);
  if (Interceptor::any_active() || inspection::op_checker()) {  // They have to see each op.
    update(arguments);
    return;
  }
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(functions_, [&](const auto& function) { return fits(function, arguments); });
  if (found != functions_.end()) {
    functions_.splice(functions_.begin(), functions_, found);
  } else {
    functions_.emplace_front(graph::trace_function(update, arguments), graph::Function::Launch::one_by_one);
    if (functions_.size() > most_functions) functions_.pop_back();
  }
  functions_.front().call(arguments);
}

}  // namespace reel::optim
