#include "reel/prob/mcmc/diagnostics.h"

#include "reel/ops/creation.h"
#include "reel/prob/mcmc/scalar_draws.h"

namespace reel::prob {
namespace {

using mcmc::ScalarDraws;

Tensor of_each_element(std::string_view caller, const Tensor& draws, double (ScalarDraws::*diagnostic)()) {
  const mcmc::DrawTable table(caller, draws);
  std::vector<double> results(table.size());
  table.for_each([&](int64_t element, ScalarDraws& scalar) { results[element] = (scalar.*diagnostic)(); });
  return from_vector(results, table.shape(), draws.device());
}

}  // namespace

Tensor r_hat(const Tensor& draws) { return of_each_element("r_hat", draws, &ScalarDraws::r_hat); }
Tensor ess_bulk(const Tensor& draws) { return of_each_element("ess_bulk", draws, &ScalarDraws::ess_bulk); }
Tensor ess_tail(const Tensor& draws) { return of_each_element("ess_tail", draws, &ScalarDraws::ess_tail); }
Tensor mcse_mean(const Tensor& draws) { return of_each_element("mcse_mean", draws, &ScalarDraws::mcse_mean); }
Tensor mcse_sd(const Tensor& draws) { return of_each_element("mcse_sd", draws, &ScalarDraws::mcse_sd); }

}  // namespace reel::prob
