#include "reel/optim/compiled_update.h"

#include <algorithm>

#include "reel/core/autocast.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"
#include "reel/optim/gradient_lists.h"

namespace reel::optim {
namespace {

// Each set of parameters that take part in a step needs its own graph.
constexpr size_t most_graphs = 64;

}  // namespace

void CompiledUpdate::run(const Update& update, const Gradients& gradients, const std::vector<Reach>& reaches,
                         const Tensor& factor) {
  const Autocast exact(std::nullopt);
  // An interceptor or the NaN guard must see each op.
  if (Interceptor::any_active() || inspection::op_checker()) return update(gradients, factor);

  std::vector<Tensor> arguments = only_reached(gradients, reaches);
  if (factor.defined()) arguments.push_back(factor);
  std::vector<bool> takes_part(reaches.size());
  std::transform(reaches.begin(), reaches.end(), takes_part.begin(), std::mem_fn(&Reach::is_possible));

  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      graphs_, [&](const auto& entry) { return entry.first == takes_part && entry.second.accepts(arguments); });
  if (found != graphs_.end()) {
    graphs_.splice(graphs_.begin(), graphs_, found);
  } else {
    const auto flat = [&](const std::vector<Tensor>& given) {
      update(with_unreached(given, reaches), factor.defined() ? given.back() : Tensor());
      return std::vector<Tensor>();
    };
    graphs_.emplace_front(std::move(takes_part), graph::Replay(flat, arguments, graph::Launch::one_by_one));
    if (graphs_.size() > most_graphs) graphs_.pop_back();
  }
  graphs_.front().second(arguments);
}

}  // namespace reel::optim
