// Rubin's eight schools: each measured the effect of coaching on test scores, and a hierarchical model pools them.
// NUTS samples it in the non-centred form, in which school j has the effect theta[j] = mu + tau * eta[j].
#include <fmt/format.h>

#include <chrono>

#include "examples/support/run_example.h"
#include "reel/reel.h"

using namespace reel;

namespace {

struct Parameters {
  Tensor mu, tau, eta;
  auto fields() { return std::tie(mu, tau, eta); }
};

void run(prob::SamplerOptions options, const std::filesystem::path& output) {
  const Tensor effects = tensor({28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0});
  const Tensor errors = tensor({15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0});
  const auto log_density = [&](const Parameters& p) {
    const Tensor schools =
        prob::Normal(0, 1).log_prob(p.eta) + prob::Normal(p.mu + p.tau * p.eta, errors).log_prob(effects);
    return prob::Normal(0, 5).log_prob(p.mu) + prob::HalfCauchy(5).log_prob(p.tau) + sum(schools);
  };
  options.names = {"mu", "tau", "eta"};
  options.constraints = {{"tau", prob::Bijector::positive()}};

  const auto began = std::chrono::steady_clock::now();
  const auto posterior = prob::nuts(log_density, Parameters{tensor(0.0), tensor(1.0), zeros({8})}, options);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;

  const auto& [mu, tau, eta] = posterior.draws;
  const Tensor theta = expand_dims(mu, -1) + expand_dims(tau, -1) * eta;
  fmt::print("{}\n", format_as(prob::summary(std::tuple{mu, tau, eta, theta}, {"mu", "tau", "eta", "theta"})));
  fmt::print("divergent transitions: {} of {}\n", posterior.divergence_count(), mu.size());
  fmt::print("leapfrog steps after warm-up: {}\n", sum(posterior.statistics.leapfrog_steps).item<int64_t>());
  fmt::print("seconds to trace, warm up and sample: {:.5f}\n", took.count());
  if (!output.empty()) io::save_npz(output, {{"mu", mu}, {"tau", tau}, {"eta", eta}});
}

}  // namespace

int main(int argc, char** argv) {
  prob::SamplerOptions options;
  std::filesystem::path output;
  return examples::run_example(
      argc, argv,
      {.description = "Samples the posterior of the eight-schools model by NUTS.",
       .options = {{"--chains", &options.chains, "Markov chains"},
                   {"--warmup", &options.warmup, "Transitions of each chain that adapt it", 0},
                   {"--draws", &options.draws, "Draws of each chain"},
                   {"--target-acceptance", &options.target_acceptance, "A higher one gives smaller steps", 0.01, 0.999},
                   {"--output", &output, "An .npz file for the draws"},
                   examples::eager_option(options.eager)},
       .run = [&] { run(options, output); }});
}
