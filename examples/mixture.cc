// A Dirichlet-process mixture of Gaussians, cut off at a fixed number of components. Langevin dynamics samples its
// posterior from small batches of points in the plane, and finds the clusters that were planted there.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "examples/support/run_example.h"
#include "reel/reel.h"

using namespace reel;

namespace {

constexpr int64_t point_count = 2000, batch_size = 100, components = 12;
constexpr int64_t burn_in = 1000, steps_between_draws = 20;
constexpr double concentration = 1;  // Of the process. A larger one expects more clusters.

struct Mixture {
  Tensor weights, centres, scales;  // [k], [k, 2] and [k]

  prob::MixtureSameFamily distribution() const {
    return {prob::Categorical({.probs = weights}), prob::Independent(prob::Normal(centres, expand_dims(scales, 1)), 1)};
  }
};

// Picks each point as far as possible from the earlier picks, so that no cluster starts without a component.
Tensor spread_over(const Tensor& points) {
  std::vector<Tensor> chosen{points[0]};
  while (std::ssize(chosen) < components) {
    const Tensor distances = sum(square(expand_dims(points, 1) - stack(chosen)), -1);
    chosen.push_back(points[argmax(min(distances, 1))]);
  }
  return stack(chosen);
}

// The parameters are unconstrained, so the prior includes the log-determinants of the maps onto their supports.
struct Model {
  explicit Model(const Tensor& points) : centres(spread_over(points)) {}

  Mixture mixture() const { return {simplex.forward(breaks), centres, positive.forward(log_scales)}; }

  Tensor log_prior(const Mixture& present) const {
    // Stick-breaking: each weight is a share of what the earlier weights left. That is a second change of variables.
    const Slice broken(0, components - 1);
    const Tensor left = flip(cumsum(flip(present.weights, 0)), 0)[broken];
    return sum(prob::Beta(1, concentration).log_prob(present.weights[broken] / left) - log(left)) +
           simplex.log_det_jacobian(breaks) + sum(prob::Normal(0, 10).log_prob(centres)) +
           sum(prob::LogNormal(0, 0.5).log_prob(present.scales) + positive.log_det_jacobian(log_scales));
  }

  prob::Bijector simplex = prob::Bijector::simplex(), positive = prob::Bijector::positive();
  Variable breaks{zeros({components - 1})}, log_scales{zeros({components})}, centres;
};

struct Cluster {
  double weight, x, y, scale;

  double distance_to(const Cluster& other) const { return std::hypot(x - other.x, y - other.y); }

  void absorb(const Cluster& other) {
    weight += other.weight;
    const double share = other.weight / weight;
    const double between = share * (1 - share) * std::pow(distance_to(other), 2) / 2;  // Along each of the two axes.
    scale = std::sqrt(std::lerp(scale * scale, other.scale * other.scale, share) + between);
    x = std::lerp(x, other.x, share);
    y = std::lerp(y, other.y, share);
  }
};

void append(std::vector<Cluster>& all, const Mixture& mixture) {
  const auto weights = mixture.weights.to_vector<double>(), centres = mixture.centres.to_vector<double>(),
             scales = mixture.scales.to_vector<double>();
  for (size_t k = 0; k < weights.size(); ++k)
    all.push_back({weights[k], centres[2 * k], centres[2 * k + 1], scales[k]});
}

// Pools the components of all draws. Their order means nothing, and two may share a cluster. So a component merges into
// a heavier one if it lies within twice the heavier one's scale. Clusters with under 2% of the weight are dropped.
std::vector<Cluster> pooled(std::vector<Cluster> drawn) {
  const double draws = static_cast<double>(drawn.size()) / components;
  std::ranges::sort(drawn, std::greater(), &Cluster::weight);
  std::vector<Cluster> clusters;
  for (Cluster& next : drawn) {
    next.weight /= draws;
    const auto near =
        std::ranges::find_if(clusters, [&](const Cluster& c) { return c.distance_to(next) < 2 * c.scale; });
    near == clusters.end() ? clusters.push_back(next) : near->absorb(next);
  }
  std::erase_if(clusters, [](const Cluster& cluster) { return cluster.weight < 0.02; });
  return clusters;
}

void compare(const std::vector<Cluster>& planted, const std::vector<Cluster>& found) {
  const auto row = [](const Cluster& c) {
    return fmt::format("{:6.3f} {:6.2f} {:6.2f} {:6.2f}", c.weight, c.x, c.y, c.scale);
  };
  fmt::print("{:<31}{}\n{:<31}{}\n", "planted", "found", "weight      x      y  scale", "weight      x      y  scale");
  double weight_error = 0, centre_error = 0;
  for (const Cluster& cluster : found) {
    const Cluster truth = std::ranges::min(planted, {}, [&](const Cluster& c) { return c.distance_to(cluster); });
    fmt::print("{:<31}{}\n", row(truth), row(cluster));
    weight_error = std::max(weight_error, std::abs(cluster.weight - truth.weight));
    centre_error = std::max(centre_error, cluster.distance_to(truth));
  }
  fmt::print("clusters planted: {}\nclusters found: {}\n", planted.size(), found.size());
  fmt::print("largest error of a weight: {:.3f}\nlargest error of a centre: {:.3f}\n", weight_error, centre_error);
}

void run(int64_t steps, bool eager) {
  const Mixture truth{.weights = tensor({0.35, 0.25, 0.2, 0.12, 0.08}),
                      .centres = tensor({{-4.0, 0.0}, {3.0, 3.0}, {2.0, -4.0}, {-2.0, 5.0}, {7.0, -1.0}}),
                      .scales = tensor({1.0, 0.8, 0.7, 0.6, 0.5})};
  const Tensor points = truth.distribution().sample({point_count});

  const Model model(points);
  optim::SGLD optimizer({model.breaks, model.centres, model.log_scales},
                        {.learning_rate = 1e-5, .data_size = point_count, .burn_in = burn_in});
  std::function<Tensor()> step = [&] {
    return optimizer.minimize([&] {
      const Tensor batch = take(points, random::integers({batch_size}, 0, point_count), 0);
      const Mixture present = model.mixture();
      return -(mean(present.distribution().log_prob(batch)) + model.log_prior(present) / point_count);
    });
  };
  if (!eager) step = trace(step);

  std::vector<Cluster> drawn, planted;
  for (int64_t i = 0; i < steps; ++i) {
    step();
    if (i >= steps / 2 && i % steps_between_draws == 0) append(drawn, model.mixture());
  }
  append(planted, truth);
  compare(planted, pooled(drawn));
}

}  // namespace

int main(int argc, char** argv) {
  int64_t steps = 12000;
  bool eager = false;
  return examples::run_example(
      argc, argv,
      {.description = "Finds planted clusters with a Dirichlet-process mixture.",
       .options = {{"--steps", &steps, "Of which the second half gives the draws", 2 * burn_in},
                   examples::eager_option(eager)},
       .run = [&] { run(steps, eager); }});
}
