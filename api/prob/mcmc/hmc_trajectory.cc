// A trajectory of a length that is chosen beforehand, and Metropolis's test of its end.
#include "reel/prob/mcmc/trajectory.h"

namespace reel::prob::mcmc {
namespace {

class HmcTrajectory final : public Trajectory {
 public:
  HmcTrajectory(const Particle& particle, Point& current, Generator& generator, int64_t steps, bool random_steps)
      : particle_(particle), current_(current), generator_(generator), steps_(steps), random_steps_(random_steps) {}

  void begin(double step_size) override {
    transition_ = {};
    length_ = steps_;
    if (random_steps_) length_ = 1 + static_cast<int64_t>(generator_.uniform() * static_cast<double>(2 * steps_ - 1));
    current_.energy = particle_.energy();
    particle_.half_step = step_size / 2;
  }

  bool extend() override {
    ++transition_.leapfrog_steps;
    const double energy_drop = current_.energy - particle_.energy();
    transition_.divergent = is_divergent(energy_drop);
    if (transition_.divergent) return false;
    if (transition_.leapfrog_steps < length_) return true;
    transition_.acceptance = std::exp(std::min(energy_drop, 0.0));
    if (generator_.uniform() < transition_.acceptance) current_.take(particle_);
    return false;
  }

  Transition transition() const override { return transition_; }

 private:
  const Particle& particle_;
  Point& current_;
  Generator& generator_;
  int64_t steps_;
  bool random_steps_;

  int64_t length_ = 0;
  Transition transition_;
};

}  // namespace

std::unique_ptr<Trajectory> hmc_trajectory(const Particle& particle, Point& current, Generator& generator,
                                           int64_t steps, bool random_steps) {
  return std::make_unique<HmcTrajectory>(particle, current, generator, steps, random_steps);
}

}  // namespace reel::prob::mcmc
