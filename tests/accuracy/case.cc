#include "tests/accuracy/case.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "reel/ops/creation.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/view.h"

namespace reel::testing {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NoiseSpec, shape, scale, shift, relu, channels_last)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PyTorchResult, norm, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AccuracyCase, function, inputs, options, quick, results)

Tensor noise(const NoiseSpec& spec, uint64_t seed) {
  uint64_t count = 1;
  for (const int64_t size : spec.shape) count *= size;
  std::vector<float> values(count);
  float* next = values.data();
  for (uint64_t i = 0; i < count; ++i) {
    uint64_t word = (i + (seed << 40)) * 0x9E3779B97F4A7C15;
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
    word = (word ^ word >> 27) * 0x94D049BB133111EB;
    const uint64_t total = (word & 0xFFFF) + (word >> 16 & 0xFFFF) + (word >> 32 & 0xFFFF) + (word >> 48);
    const double value = (static_cast<double>(total) - 131070) / 37837 * spec.scale + spec.shift;
    *next++ = spec.relu && value < 0 ? 0 : static_cast<float>(value);
  }
  const Tensor x = from_vector(values, Shape(spec.shape.begin(), spec.shape.end()));
  return spec.channels_last ? moveaxis(contiguous(moveaxis(x, 1, -1)), -1, 1) : x;
}

std::string AccuracyCase::name() const {
  std::string text = function;
  for (size_t i = 0; i < inputs.size() && i < 2; ++i) text += fmt::format(" {}", inputs[i].shape);
  if (inputs[0].relu) text += " relu";
  if (inputs[0].channels_last) text += " channels-last";
  for (const auto& [option, value] : options) text += fmt::format(" {}={}", option, value);
  return text;
}

std::vector<AccuracyCase> accuracy_cases() {
  std::vector<AccuracyCase> cases;
  std::ifstream file("tests/accuracy/pytorch.jsonl");
  for (std::string line; std::getline(file, line);) cases.push_back(nlohmann::json::parse(line).get<AccuracyCase>());
  return cases;
}

}  // namespace reel::testing
