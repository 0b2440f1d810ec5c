#include "reel/prob/mcmc/trajectory.h"

#include <utility>

namespace reel::prob::mcmc {
namespace {

// A trajectory whose length is chosen in advance. A Metropolis test accepts or rejects its end.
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

struct Motion {
  Vector momentum, velocity;

  void take(const Particle& particle) {
    copy(particle.momentum, momentum);
    copy(particle.velocity, velocity);
  }
};

// Consecutive points of a trajectory. `last` is the point nearest to the particle. On the stack, a segment of one point
// sets only its `first`.
struct Segment {
  Vector total_momentum;
  Motion first, last;
};

// A segment whose last point is the particle itself.
struct OpenSegment {
  ConstRow total_momentum, first_momentum, first_velocity;
};

// Appends `b` to `a`, and returns whether the two ends still move apart. It also checks each part extended by the
// nearest point of the other, or a U-turn that falls between the parts could be missed.
bool join(Segment& a, const OpenSegment& b, ConstRow last_velocity) {
  double whole_first = 0, whole_last = 0, a_first = 0, a_last = 0, b_first = 0, b_last = 0;
#pragma omp simd reduction(+ : whole_first, whole_last, a_first, a_last, b_first, b_last)
  for (size_t i = 0; i < last_velocity.size(); ++i) {
    const double extended_a = a.total_momentum[i] + b.first_momentum[i];
    const double extended_b = b.total_momentum[i] + a.last.momentum[i];
    const double whole = a.total_momentum[i] += b.total_momentum[i];
    whole_first += whole * a.first.velocity[i];
    whole_last += whole * last_velocity[i];
    a_first += extended_a * a.first.velocity[i];
    a_last += extended_a * b.first_velocity[i];
    b_first += extended_b * a.last.velocity[i];
    b_last += extended_b * last_velocity[i];
  }
  return whole_first > 0 && whole_last > 0 && a_first > 0 && a_last > 0 && b_first > 0 && b_last > 0;
}

// Like `join`, for two single points. Half of all joins are of this kind, and need only one of the three checks.
bool join_points(Segment& a, const Particle& b) {
  a.total_momentum.resize(b.momentum.size());
  double first = 0, last = 0;
#pragma omp simd reduction(+ : first, last)
  for (size_t i = 0; i < b.momentum.size(); ++i) {
    const double whole = a.total_momentum[i] = a.first.momentum[i] + b.momentum[i];
    first += whole * a.first.velocity[i];
    last += whole * b.velocity[i];
  }
  return first > 0 && last > 0;
}

// The No-U-Turn trajectory, with multinomial sampling. It doubles, forwards or backwards in time, until the whole
// trajectory or one of its halves, quarters and so on has turned back.
//
// There is no recursion. The steps of a doubling are counted in binary: a stack has a finished segment for each 1 in
// the count, and each carry joins two segments of the same length.
class NutsTrajectory final : public Trajectory {
 public:
  NutsTrajectory(const Particle& particle, Point& current, Generator& generator, int64_t max_depth)
      : particle_(particle), current_(current), generator_(generator), stack_(max_depth) {}

  void begin(double step_size) override {
    transition_ = {};
    initial_energy_ = reference_energy_ = current_.energy = particle_.energy();
    whole_weight_ = 1;
    far_end_.take(particle_);
    copy(particle_.momentum, whole_.total_momentum);
    whole_.first.take(particle_);
    particle_.half_step = step_size / 2;
    begin_doubling();
  }

  bool extend() override {
    ++transition_.leapfrog_steps;
    const double energy_drop = initial_energy_ - particle_.energy();
    transition_.divergent = is_divergent(energy_drop);
    if (transition_.divergent) return false;
    transition_.acceptance += energy_drop < 0 ? std::exp(energy_drop) : 1;
    offer_particle();

    OpenSegment open{particle_.momentum, particle_.momentum, particle_.velocity};
    for (int64_t carries = steps_; carries % 2 == 1; carries /= 2) {
      Segment& earlier = stack_[--height_];
      if (!(carries == steps_ ? join_points(earlier, particle_) : join(earlier, open, particle_.velocity)))
        return false;
      open = {earlier.total_momentum, earlier.first.momentum, earlier.first.velocity};
    }
    if (++steps_ == int64_t{1} << transition_.tree_depth) return end_doubling(open);

    // After a carry, the rest of the joined segment is in this place already.
    Segment& top = stack_[height_++];
    (steps_ % 2 == 1 ? top.first : top.last).take(particle_);
    return true;
  }

  Transition transition() const override {
    Transition averaged = transition_;
    averaged.acceptance /= static_cast<double>(averaged.leapfrog_steps);
    return averaged;
  }

 private:
  void begin_doubling() {
    steps_ = height_ = 0;
    doubling_weight_ = 0;
    if (generator_.uniform() < 0.5) {
      std::ranges::swap_ranges(particle_.position, far_end_.position);
      std::ranges::swap_ranges(particle_.gradient, far_end_.gradient);
      std::ranges::swap_ranges(particle_.momentum, whole_.first.momentum);
      std::ranges::swap_ranges(particle_.velocity, whole_.first.velocity);
      particle_.half_step = -particle_.half_step;
    }
    whole_.last.take(particle_);
  }

  // Each point of a doubling ends up as its candidate with a probability that is proportional to exp(-energy).
  void offer_particle() {
    const double energy = particle_.energy();
    if (energy < reference_energy_ - 100) {  // So that no weight overflows.
      const double factor = std::exp(energy - std::exchange(reference_energy_, energy));
      whole_weight_ *= factor;
      doubling_weight_ *= factor;
    }
    const double weight = std::exp(reference_energy_ - energy);
    doubling_weight_ += weight;
    if (generator_.uniform() * doubling_weight_ < weight) candidate_.take(particle_);
  }

  bool end_doubling(const OpenSegment& doubling) {
    // This favours the new half more than its share of the weight would, so that the chain moves further.
    if (generator_.uniform() * whole_weight_ < doubling_weight_) std::swap(current_, candidate_);
    whole_weight_ += doubling_weight_;
    if (++transition_.tree_depth == std::ssize(stack_) || !join(whole_, doubling, particle_.velocity)) return false;
    begin_doubling();
    return true;
  }

  const Particle& particle_;
  Point& current_;
  Generator& generator_;
  Transition transition_;  // Its `acceptance` holds the sum, and not yet the mean.
  double initial_energy_ = 0;
  double reference_energy_ = 0;  // The energy of a point whose weight is 1.

  // The trajectory before this doubling.
  Segment whole_;
  Point far_end_;
  double whole_weight_ = 0;

  // This doubling.
  std::vector<Segment> stack_;
  int64_t height_ = 0;
  int64_t steps_ = 0;
  Point candidate_;
  double doubling_weight_ = 0;
};

}  // namespace

std::unique_ptr<Trajectory> hmc_trajectory(const Particle& particle, Point& current, Generator& generator,
                                           int64_t steps, bool random_steps) {
  return std::make_unique<HmcTrajectory>(particle, current, generator, steps, random_steps);
}

std::unique_ptr<Trajectory> nuts_trajectory(const Particle& particle, Point& current, Generator& generator,
                                            int64_t max_depth) {
  return std::make_unique<NutsTrajectory>(particle, current, generator, max_depth);
}

}  // namespace reel::prob::mcmc
