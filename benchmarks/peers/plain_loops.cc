#include "benchmarks/peers/plain_loops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>

#include "benchmarks/peers/exported.h"

namespace reel::bench::plain {
namespace {

using Folder = std::filesystem::path;
using Results = std::vector<Array>;

Array numbers(const Folder& folder, const std::string& name) { return read_array<double>(folder / (name + ".f64")); }
std::vector<int64_t> indices_in(const Folder& folder) { return read_array<int64_t>(folder / "indices.i64"); }
size_t length_in(const Folder& folder) { return read_array<int64_t>(folder / "length.i64").at(0); }

using Shares = std::array<double, 4>;
using Rates = std::array<double, 3>;

constexpr double dt = 0.1;

Shares operator+(const Shares& a, const Shares& b) { return {a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]}; }
Shares operator*(double a, const Shares& b) { return {a * b[0], a * b[1], a * b[2], a * b[3]}; }

struct Epidemic {
  explicit Epidemic(const Folder& folder) : length(length_in(folder)) {
    std::ranges::copy_n(numbers(folder, "rates").begin(), 3, rates.begin());
    std::ranges::copy_n(numbers(folder, "start").begin(), 4, start.begin());
  }

  Shares slope(const Shares& y) const {
    const double infections = rates[0] * y[0] * y[2], onsets = rates[1] * y[1], recoveries = rates[2] * y[2];
    return {-infections, infections - onsets, onsets - recoveries, recoveries};
  }

  // From the gradient `g` of slope(y), returns that of y, and adds to that of the rates.
  Shares slope_adjoint(const Shares& y, const Shares& g, Rates& of_rates) const {
    const double infections = g[1] - g[0], onsets = g[2] - g[1], recoveries = g[3] - g[2];
    of_rates[0] += infections * y[0] * y[2];
    of_rates[1] += onsets * y[1];
    of_rates[2] += recoveries * y[2];
    return {infections * rates[0] * y[2], onsets * rates[1], infections * rates[0] * y[0] + recoveries * rates[2], 0};
  }

  Shares advance(const Shares& y) const {
    const Shares k1 = slope(y), k2 = slope(y + dt / 2 * k1), k3 = slope(y + dt / 2 * k2), k4 = slope(y + dt * k3);
    return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
  }

  Shares advance_adjoint(const Shares& y, const Shares& g, Rates& of_rates) const {
    const Shares y2 = y + dt / 2 * slope(y), y3 = y + dt / 2 * slope(y2), y4 = y + dt * slope(y3);
    const Shares g4 = slope_adjoint(y4, dt / 6 * g, of_rates);
    const Shares g3 = slope_adjoint(y3, dt / 3 * g + dt * g4, of_rates);
    const Shares g2 = slope_adjoint(y2, dt / 3 * g + dt / 2 * g3, of_rates);
    return g + g4 + g3 + g2 + slope_adjoint(y, dt / 6 * g + dt / 2 * g2, of_rates);
  }

  Rates rates{};
  Shares start{};
  size_t length;
};

Step rk4(const Folder& folder) {
  return [given = Epidemic(folder)](Results& results) {
    const Epidemic model = given;  // A local copy cannot alias the results.
    results.resize(1);
    results[0].resize(4 * model.length);
    Shares y = model.start;
    for (size_t t = 0; t < model.length; ++t) {
      y = model.advance(y);
      for (size_t i = 0; i < 4; ++i) results[0][4 * t + i] = y[i];
    }
  };
}

Step rk4_grad(const Folder& folder) {
  return [given = Epidemic(folder), states = std::vector<Shares>(length_in(folder) + 1)](Results& results) mutable {
    const Epidemic model = given;
    double loss = 0;
    Shares y = states[0] = model.start;
    for (size_t t = 1; t <= model.length; ++t) {
      states[t] = y = model.advance(y);
      loss += y[2] * y[2];
    }
    Shares g{};
    Rates of_rates{};
    for (size_t t = model.length; t > 0; --t) {
      g[2] += 2 * states[t][2];
      g = model.advance_adjoint(states[t - 1], g, of_rates);
    }
    results = {{loss}, {of_rates[0], of_rates[1], of_rates[2]}};
  };
}

constexpr double discount = 0.9999;

double discounted_squares(const Array& x, const std::vector<int64_t>& indices) {
  double total = 0;
  for (const int64_t i : indices) total = discount * total + x[i] * x[i];
  return total;
}

Step indexed(const Folder& folder) {
  return [x = numbers(folder, "x"), indices = indices_in(folder)](Results& results) {
    results = {{discounted_squares(x, indices)}};
  };
}

Step indexed_grad(const Folder& folder) {
  return [x = numbers(folder, "x"), indices = indices_in(folder)](Results& results) {
    results.resize(2);
    results[0] = {discounted_squares(x, indices)};
    results[1].assign(x.size(), 0);
    double weight = 1;
    for (auto i = indices.rbegin(); i != indices.rend(); ++i, weight *= discount) results[1][*i] += 2 * weight * x[*i];
  };
}

Step carry_write(const Folder& folder) {
  return [x = numbers(folder, "x"), indices = indices_in(folder)](Results& results) {
    results.resize(1);
    Array& u = results[0] = x;
    for (const int64_t i : indices) u[i] = 0.5 * (u[i == 0 ? u.size() - 1 : i - 1] + u[i]);
  };
}

// A square of values inside a border that is one cell wide.
class Grid {
 public:
  // `values` is the inner square, or with `has_border` all of the grid.
  explicit Grid(const Array& values, bool has_border = false)
      : margin_(has_border ? 0 : 1), side_(std::lround(std::sqrt(values.size())) + 2 * margin_), cells_(side_ * side_) {
    assign(values);
  }

  void assign(const Array& values) {
    const size_t given = side_ - 2 * margin_;
    for (size_t i = 0; i < given; ++i) std::copy_n(&values[i * given], given, &cells_[(i + margin_) * side_ + margin_]);
  }

  void copy_to(Array& values) const {
    const size_t given = side_ - 2 * margin_;
    values.resize(given * given);
    for (size_t i = 0; i < given; ++i) std::copy_n(&cells_[(i + margin_) * side_ + margin_], given, &values[i * given]);
  }

  // Fills the border from the opposite sides.
  void wrap() {
    for (size_t i = 1, last = side_ - 1; i < last; ++i) {
      cells_[i] = cells_[(last - 1) * side_ + i];
      cells_[last * side_ + i] = cells_[side_ + i];
      cells_[i * side_] = cells_[i * side_ + last - 1];
      cells_[i * side_ + last] = cells_[i * side_ + 1];
    }
  }

  // Calls `visit` with the position of each inner cell, and the Laplacian there.
  template <class Visit>
  void for_each_laplacian(Visit visit) const {
    const double* u = cells_.data();
    for (size_t row = 1, side = side_; row + 1 < side; ++row) {
      for (size_t at = row * side + 1; at + 1 < (row + 1) * side; ++at) {
        visit(at, u[at - side] + u[at + side] + u[at - 1] + u[at + 1] - 4 * u[at]);
      }
    }
  }

  void diffuse(double diffusivity, Grid& next) const {
    for_each_laplacian([&](size_t at, double laplacian) { next[at] = cells_[at] + diffusivity * laplacian; });
  }

  double& operator[](size_t at) { return cells_[at]; }

 private:
  size_t margin_, side_;
  Array cells_;
};

enum class Border : uint8_t { zero, periodic, fixed };

template <Border border>
Step heat(const Folder& folder) {
  const Array start = numbers(folder, "start");
  const double diffusivity = numbers(folder, "diffusivity").at(0);
  const Grid grid(start, border == Border::fixed);
  return [=, length = length_in(folder), u = grid, next = grid](Results& results) mutable {
    u.assign(start);
    for (size_t t = 0; t < length; ++t) {
      if (border == Border::periodic) u.wrap();
      u.diffuse(diffusivity, next);
      std::swap(u, next);
    }
    results.resize(1);
    u.copy_to(results[0]);
  };
}

// The stencil is symmetric, so it is its own adjoint.
Step heat_grad(const Folder& folder) {
  const double diffusivity = numbers(folder, "diffusivity").at(0);
  const size_t length = length_in(folder);
  const Grid start(numbers(folder, "start"));
  return [=, states = std::vector(length + 1, start), g = start, next = start](Results& results) mutable {
    for (size_t t = 0; t < length; ++t) states[t].diffuse(diffusivity, states[t + 1]);
    double loss = 0, of_diffusivity = 0;
    states[length].for_each_laplacian([&, &u = states[length]](size_t at, double) {
      loss += u[at] * u[at];
      g[at] = 2 * u[at];
    });
    for (size_t t = length; t-- > 0;) {
      g.for_each_laplacian([&, &u = states[t]](size_t at, double laplacian) {
        of_diffusivity += laplacian * u[at];
        next[at] = g[at] + diffusivity * laplacian;
      });
      std::swap(g, next);
    }
    results.resize(3);
    results[0] = {loss};
    g.copy_to(results[1]);
    results[2] = {of_diffusivity};
  };
}

Step nbody(const Folder& folder) {
  return [x = numbers(folder, "positions"), masses = numbers(folder, "masses")](Results& results) {
    results.resize(1);
    results[0].resize(x.size());
    for (size_t i = 0; i < masses.size(); ++i) {
      double force[3] = {};
      for (size_t j = 0; j < masses.size(); ++j) {
        const double offset[3] = {x[3 * j] - x[3 * i], x[3 * j + 1] - x[3 * i + 1], x[3 * j + 2] - x[3 * i + 2]};
        const double squared_distance = offset[0] * offset[0] + offset[1] * offset[1] + offset[2] * offset[2] + 0.01;
        const double pull = masses[j] / (squared_distance * std::sqrt(squared_distance));
        for (size_t axis = 0; axis < 3; ++axis) force[axis] += pull * offset[axis];
      }
      std::copy_n(force, 3, &results[0][3 * i]);
    }
  };
}

}  // namespace

const std::map<std::string, SetUp>& workloads() {
  static const std::map<std::string, SetUp> table = {
      {"rk4", rk4},
      {"rk4-grad", rk4_grad},
      {"indexed", indexed},
      {"indexed-grad", indexed_grad},
      {"carry-write", carry_write},
      {"heat", heat<Border::zero>},
      {"heat-roll", heat<Border::periodic>},
      {"heat-set", heat<Border::fixed>},
      {"heat-grad", heat_grad},
      {"nbody", nbody},
  };
  return table;
}

}  // namespace reel::bench::plain
