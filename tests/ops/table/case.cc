// tools/reference/samples.py describes the format of the files that this reads.
#include "tests/ops/table/case.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"
#include "tests/ops/dtypes.h"

namespace reel::testing {
namespace {

using Json = nlohmann::json;

constexpr const char* kind_names[] = {"ordinary", "non-finite", "empty", "large"};

// The stream of a large input is seeded with its position.
constexpr uint64_t output_gradient_seed = 100;
constexpr uint64_t fingerprint_seed = 101;

// The samples of every family, or of the families that $REEL_TEST_FAMILIES lists, separated by commas.
std::vector<Json> read_samples() {
  const char* chosen = std::getenv("REEL_TEST_FAMILIES");
  const auto is_chosen = [&](const std::string& family) {
    return !chosen || ("," + std::string(chosen) + ",").find("," + family + ",") != std::string::npos;
  };
  std::set<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator("tests/ops/reference")) {
    if (entry.path().extension() == ".jsonl" && is_chosen(entry.path().stem())) files.insert(entry.path());
  }
  std::vector<Json> samples;
  for (const auto& path : files) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) samples.push_back(Json::parse(line));
  }
  return samples;
}

const std::vector<Json>& samples() {
  static const std::vector<Json> all = read_samples();
  return all;
}

Shape shape_of(const Json& tensor) { return tensor.at(0).get<std::vector<int64_t>>(); }

DType dtype_of_input(const Json& tensor, DType under_test) {
  return tensor.size() > 2 ? dtype_named(tensor.at(2).get<std::string>()) : under_test;
}

template <class T>
Tensor decode_as(const Json& tensor) {
  const Json& values = tensor.at(1);
  std::vector<T> numbers;
  for (const Json& value : values) {
    numbers.push_back(value.is_string() ? static_cast<T>(std::stod(value.get<std::string>())) : value.get<T>());
  }
  const Shape shape = shape_of(tensor);
  return values.is_array() ? from_vector(numbers, shape) : contiguous(broadcast_to(from_vector(numbers, {}), shape));
}

// Integers pass through i64, since a double cannot hold them all. A large u64 wraps around, and astype restores it.
Tensor decode(const Json& tensor, DType dtype) {
  return (is_integer(dtype) ? decode_as<int64_t>(tensor) : decode_as<double>(tensor)).astype(dtype);
}

// The first values of a seed's stream. They are kept, since drawing them costs more than most ops.
Tensor noise(uint64_t seed, const Shape& shape) {
  static std::map<uint64_t, Tensor> streams;
  const int64_t count = TensorSpec::row_major("noise", shape, DType::f64).size();
  Tensor& stream = streams[seed];
  if (!stream.defined() || stream.size() < count) {
    random::seed(seed);
    stream = random::uniform({count}, DType::f64);
  }
  return reshape(stream[Slice(0, count)], shape);
}

Tensor draw(const Json& recipe, DType dtype, uint64_t seed) {
  const auto low = recipe.at(1).at(0).get<double>();
  const auto high = recipe.at(1).at(1).get<double>();
  const Tensor offsets = noise(seed, shape_of(recipe)) * (high - low);
  return (is_floating(dtype) ? offsets + low : offsets.astype(DType::i64) + static_cast<int64_t>(low)).astype(dtype);
}

Fingerprint decode_fingerprint(const Json& result) {
  const std::vector<double> numbers =
      decode(Json::array({Json::array({2}), result.at(1)}), DType::f64).to_vector<double>();
  return {.shape = shape_of(result), .sum = numbers[0], .magnitude = numbers[1]};
}

void fill_small(Case& c, const Json& sample) {
  for (const Json& input : sample.at("in")) c.inputs.push_back(decode(input, dtype_of_input(input, c.dtype)));
  c.expected.output = decode(sample.at("out"), c.result_dtype);
  if (!sample.contains("grad")) return;
  c.output_gradient = decode(sample.at("seed"), c.result_dtype);
  for (const Json& gradient : sample.at("grad")) c.expected.gradients.push_back(decode(gradient, c.dtype));
}

void fill_large(Case& c, const Json& sample) {
  for (const Json& input : sample.at("in")) {
    c.inputs.push_back(draw(input, dtype_of_input(input, c.dtype), c.inputs.size()));
  }
  c.fingerprints.push_back(decode_fingerprint(sample.at("out")));
  if (!sample.contains("grad")) return;
  c.output_gradient = (noise(output_gradient_seed, c.fingerprints[0].shape) * 2 - 1).astype(c.result_dtype);
  for (const Json& gradient : sample.at("grad")) c.fingerprints.push_back(decode_fingerprint(gradient));
}

// Every tensor of every check is made here.
Case make_case(const Json& sample, Kind kind, DType dtype) {
  const auto name = sample.at("op").get<std::string>();
  const auto row = std::ranges::find(rows(), name, &Row::name);
  if (row == rows().end()) throw std::runtime_error("tests/ops/table/rows/ has no row " + name);
  Case c = {
      .function = row->function,
      .dtype = dtype,
      .result_dtype = sample.contains("result") ? dtype_named(sample.at("result").get<std::string>()) : dtype,
      .smooth = !sample.contains("rough"),
      .depends_on_data = row->depends_on_data,
  };
  if (kind == Kind::large) {
    fill_large(c, sample);
  } else {
    fill_small(c, sample);
  }
  return c;
}

std::string shapes_of(const Json& sample) {
  std::string shapes;
  for (const Json& input : sample.at("in")) shapes += " " + input.at(0).dump();
  return shapes;
}

}  // namespace

void for_each_case(Kind kind, const std::function<void(const Case&)>& check) {
  for_each_case(kind, {all_dtypes.begin(), all_dtypes.end()}, check);
}

void for_each_case(Kind kind, const std::set<DType>& dtypes, const std::function<void(const Case&)>& check) {
  const std::string kind_name = kind_names[static_cast<size_t>(kind)];
  int count = 0;
  for (const Json& sample : samples()) {
    if (sample.at("kind").get<std::string>() != kind_name) continue;
    std::istringstream names(sample.at("dtypes").get<std::string>());
    for (std::string name; names >> name;) {
      const DType dtype = dtype_named(name);
      if (!dtypes.contains(dtype)) continue;
      INFO("row " << sample.at("op").get<std::string>() << ", " << kind_name << ", " << dtype << shapes_of(sample));
      CHECK_NOTHROW(check(make_case(sample, kind, dtype)));
      ++count;
    }
  }
  CHECK(count > 0);
}

std::set<std::string> referenced_rows() {
  std::set<std::string> names;
  for (const Json& sample : samples()) names.insert(sample.at("op").get<std::string>());
  return names;
}

double weighted_sum(const Tensor& x) {
  return sum(x.astype(DType::f64) * (noise(fingerprint_seed, x.shape()) + 1)).item<double>();
}

}  // namespace reel::testing
