#include "reel/prob/rejection.h"

#include "reel/graph/control_flow.h"
#include "reel/prob/terms.h"

namespace reel::prob::detail {

Tensor first_accepted(const Tensor& wanted, const std::function<Proposal()>& propose) {
  using State = std::pair<Tensor, Tensor>;  // The values, and which are still wanted.
  const auto round = [&](const State& state) {
    const auto& [values, pending] = state;
    const Proposal proposal = propose();
    return State{where(pending, proposal.value, values), logical_and(pending, proposal.rejected)};
  };
  const State initial{zeros_like(wanted, DType::f64), wanted};
  return while_loop([](const State& state) { return any(state.second); }, round, initial).first;
}

Tensor log_uniform_noise(const Shape& shape, Device device) {
  return log1p(-random::uniform(shape, DType::f64, device));
}

}  // namespace reel::prob::detail
