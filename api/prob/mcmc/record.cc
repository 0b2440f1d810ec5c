#include "reel/prob/mcmc/record.h"

#include "reel/core/tensor_memory.h"

namespace reel::prob::mcmc {
namespace {

Tensor on_host(const Shape& shape, DType dtype = DType::f64) {
  return allocate(TensorSpec::row_major("sampler", shape, dtype));
}

template <class T>
T* elements(const Tensor& tensor) {
  return static_cast<T*>(tensor.node().data);
}

}  // namespace

Record::Record(const Target& target, const SamplerOptions& options)
    : target_(target),
      options_(options),
      positions_(on_host({options.chains, options.draws, target.size()}, target.dtype())) {
  const Shape each_draw{options.chains, options.draws};
  Shape masses{options.chains, target.size()};
  if (options.mass_matrix == MassMatrix::dense) masses.push_back(target.size());
  report_ = {.names = target.names(),
             .statistics = {.divergent = on_host(each_draw, DType::boolean),
                            .tree_depth = on_host(each_draw, DType::i64),
                            .leapfrog_steps = on_host(each_draw, DType::i64),
                            .acceptance = on_host(each_draw),
                            .energy = on_host(each_draw),
                            .log_density = on_host(each_draw)},
             .divergences = std::vector<int64_t>(options.chains),
             .step_size = on_host({options.chains}),
             .inverse_mass = on_host(masses)};
}

void Record::add(int64_t chain, int64_t count, const Point& point, const Transition& transition) {
  const DrawStatistics& statistics = report_.statistics;
  const int64_t draw = chain * options_.draws + count / options_.thinning;
  bool& divergent = elements<bool>(statistics.divergent)[draw];
  int64_t& steps = elements<int64_t>(statistics.leapfrog_steps)[draw];
  const bool is_first = count % options_.thinning == 0;
  divergent = transition.divergent || (!is_first && divergent);
  steps = transition.leapfrog_steps + (is_first ? 0 : steps);
  if (transition.divergent) ++report_.divergences[chain];
  if ((count + 1) % options_.thinning != 0) return;

  elements<int64_t>(statistics.tree_depth)[draw] = transition.tree_depth;
  elements<double>(statistics.acceptance)[draw] = transition.acceptance;
  elements<double>(statistics.energy)[draw] = point.energy;
  elements<double>(statistics.log_density)[draw] = point.log_density;
  if (positions_.dtype() == DType::f32) {
    std::ranges::copy(point.position, elements<float>(positions_) + draw * target_.size());
  } else {
    std::ranges::copy(point.position, elements<double>(positions_) + draw * target_.size());
  }
}

void Record::add_adaptation(int64_t chain, double step_size, ConstRow inverse_mass) {
  elements<double>(report_.step_size)[chain] = step_size;
  std::ranges::copy(inverse_mass, elements<double>(report_.inverse_mass) + chain * inverse_mass.size());
}

Posterior<std::vector<Tensor>> Record::posterior() const {
  Posterior<std::vector<Tensor>> result{report_, target_.parameters(positions_.to(target_.device()))};
  auto& [divergent, tree_depth, leapfrog_steps, acceptance, energy, log_density] = result.statistics;
  for (Tensor* tensor : {&divergent, &tree_depth, &leapfrog_steps, &acceptance, &energy, &log_density,
                         &result.step_size, &result.inverse_mass}) {
    *tensor = tensor->to(target_.device());
  }
  return result;
}

}  // namespace reel::prob::mcmc
