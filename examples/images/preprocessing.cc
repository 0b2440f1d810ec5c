#include "examples/images/preprocessing.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "reel/ops/creation.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/random.h"

namespace reel::examples {
namespace {

// Along one axis, the new pixel i covers the old ones from (first + i) * scale to (first + i + 1) * scale.
struct Window {
  double first;
  double scale;
};

// The resampling filter: a triangle for bilinear, or the Catmull-Rom spline for bicubic.
double kernel(Interpolation interpolation, double distance) {
  const double x = std::abs(distance);
  if (interpolation == Interpolation::bilinear) return std::max(1 - x, 0.0);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

// Resamples each row to `size` pixels, which become a column. Calling it twice resizes the picture.
Image rows_to_columns(const Image& image, const Window& window, int64_t size, Interpolation interpolation) {
  constexpr int fraction_bits = 22;
  const double stretch = std::max(window.scale, 1.0);
  const double reach = (interpolation == Interpolation::bilinear ? 1 : 2) * stretch;
  Image result(image.height, size);
  for (int64_t i = 0; i < size; ++i) {
    const double centre = (window.first + i + 0.5) * window.scale;
    const int64_t begin = std::max<int64_t>(std::llround(centre - reach), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + reach), image.width);
    std::vector<double> shares;
    for (int64_t x = begin; x < end; ++x) shares.push_back(kernel(interpolation, (x - centre + 0.5) / stretch));
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    std::vector<int64_t> weights(shares.size());
    std::ranges::transform(shares, weights.begin(),
                           [&](double share) { return std::llround(std::ldexp(share / total, fraction_bits)); });

    for (int64_t y = 0; y < image.height; ++y) {
      for (int channel = 0; channel < 3; ++channel) {
        int64_t sum = 1 << (fraction_bits - 1);
        for (int64_t x = begin; x < end; ++x) sum += weights[x - begin] * image.at(x, y)[channel];
        result.at(y, i)[channel] = std::clamp<int64_t>(sum >> fraction_bits, 0, 255);
      }
    }
  }
  return result;
}

Tensor cropped(const Image& image, const Window& across, const Window& down, const Preprocessing& how) {
  const Image square =
      rows_to_columns(rows_to_columns(image, across, how.size, how.interpolation), down, how.size, how.interpolation);
  const size_t area = how.size * how.size;
  std::vector<float> planes(3 * area);
  for (size_t i = 0; i < planes.size(); ++i) {
    const size_t channel = i % 3;
    planes[channel * area + i / 3] = (square.pixels[i] / 255.0F - how.mean[channel]) / how.stddev[channel];
  }
  return from_vector(planes, {3, how.size, how.size}, Device::cpu());
}

}  // namespace

Tensor Preprocessing::centre_crop(const Image& image) const {
  const auto shorter = static_cast<int64_t>(size / crop_share);
  const auto centred = [&](int64_t side) {
    const int64_t resized = shorter * side / std::min(image.width, image.height);
    return Window{std::nearbyint((resized - size) / 2.0), static_cast<double>(side) / resized};
  };
  return cropped(image, centred(image.width), centred(image.height), *this);
}

Tensor Preprocessing::random_crop(const Image& image) const {
  const std::vector<double> draws = random::uniform({5}, DType::f64, Device::cpu()).to_vector<double>();
  const double area = std::lerp(0.35, 1.0, draws[0]) * image.width * image.height;
  const double aspect = std::pow(4.0 / 3, 2 * draws[1] - 1);
  const auto placed = [&](int64_t side, double wanted, double place) {
    const double length = std::min<double>(wanted, side), scale = length / size;
    return Window{place * (side - length) / scale, scale};
  };
  const Tensor crop = cropped(image, placed(image.width, std::sqrt(area * aspect), draws[2]),
                              placed(image.height, std::sqrt(area / aspect), draws[3]), *this);
  return draws[4] < 0.5 ? flip(crop, -1) : crop;
}

}  // namespace reel::examples
