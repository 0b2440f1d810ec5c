#include "reel/optim/compiled_update.h"

#include <algorithm>

#include "reel/core/autocast.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"
#include "reel/optim/gradient_lists.h"

namespace reel::optim {
namespace {

// One is needed for each set of parameters that take part.
constexpr size_t most_functions = 64;

bool fits(const graph::Function& function, const std::vector<Tensor>& arguments) {
  const auto is_alike = [](const TensorSpec& spec, const Tensor& argument) {
    return spec.shape == argument.shape() && spec.dtype == argument.dtype() && spec.device == argument.device();
  };
  return std::ranges::equal(function.argument_specs(), arguments, is_alike) && !function.moved_variable() &&
         !function.changed_mode();
}

}  // namespace

void CompiledUpdate::run(const Update& update, const Gradients& gradients, const std::vector<Reach>& reaches,
                         const Tensor& factor) {
  const Autocast exact(std::nullopt);
  if (Interceptor::any_active() || inspection::op_checker()) return update(gradients, factor);  // They see each op.

  std::vector<Tensor> arguments = only_reached(gradients, reaches);
  if (factor.defined()) arguments.push_back(factor);
  std::vector<bool> takes_part(reaches.size());
  std::transform(reaches.begin(), reaches.end(), takes_part.begin(), std::mem_fn(&Reach::is_possible));

  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      functions_, [&](const auto& entry) { return entry.first == takes_part && fits(entry.second, arguments); });
  if (found != functions_.end()) {
    functions_.splice(functions_.begin(), functions_, found);
  } else {
    const auto flat = [&](const std::vector<Tensor>& given) {
      update(with_unreached(given, reaches), factor.defined() ? given.back() : Tensor());
      return std::vector<Tensor>();
    };
    functions_.emplace_front(
        std::piecewise_construct, std::forward_as_tuple(std::move(takes_part)),
        std::forward_as_tuple(graph::trace_function(flat, arguments), graph::Function::Launch::one_by_one));
    if (functions_.size() > most_functions) functions_.pop_back();
  }
  functions_.front().second.call(arguments);
}

}  // namespace reel::optim
