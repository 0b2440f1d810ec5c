#include "tests/api/prob/cases.h"

#include <cmath>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "reel/ops/creation.h"
#include "reel/ops/view.h"
#include "reel/prob/continuous.h"
#include "reel/prob/discrete.h"

namespace reel::testing {
namespace {

Tensor tensor_of(const std::vector<double>& numbers, DType dtype) {
  return from_vector(numbers, numbers.size() == 1 ? Shape{} : Shape{-1}).astype(dtype);
}

}  // namespace

std::vector<double> numbers_in(const std::string& text) {
  std::vector<double> numbers;
  std::istringstream in(text);
  for (std::string item; std::getline(in, item, ',');) numbers.push_back(std::stod(item));
  return numbers;
}

Tensor tensor_in(const std::string& text, DType dtype) { return tensor_of(numbers_in(text), dtype); }

Case::Case(const std::string& text) {
  std::istringstream in(text);
  in >> name;
  for (std::string item; in >> item;) parameters.push_back(numbers_in(item));
}

std::vector<Tensor> Case::tensors(DType dtype) const {
  std::vector<Tensor> all;
  all.reserve(parameters.size());
  for (const std::vector<double>& numbers : parameters) all.push_back(tensor_of(numbers, dtype));
  if (name.starts_with("Multivariate")) all[1] = reshape(all[1], {all[0].size(), -1});
  return all;
}

prob::AnyDistribution Case::with(const std::vector<Tensor>& tensors) const {
  using namespace prob;
  const Tensor &first = tensors[0], &last = tensors.back();
  const Chances chances = name.ends_with("/logits") ? Chances{.logits = last} : Chances{.probs = last};
  if (name == "Normal") return Normal(first, last);
  if (name == "LogNormal") return LogNormal(first, last);
  if (name == "HalfNormal") return HalfNormal(first);
  if (name == "Cauchy") return Cauchy(first, last);
  if (name == "HalfCauchy") return HalfCauchy(first);
  if (name == "StudentT") return StudentT(first, tensors[1], last);
  if (name == "Uniform") return Uniform(first, last);
  if (name == "Exponential") return Exponential(first);
  if (name == "Gamma") return Gamma(first, last);
  if (name == "InverseGamma") return InverseGamma(first, last);
  if (name == "Beta") return Beta(first, last);
  if (name == "Dirichlet") return Dirichlet(first);
  if (name.starts_with("Bernoulli")) return Bernoulli(chances);
  if (name.starts_with("Binomial")) return Binomial(first, chances);
  if (name.starts_with("Categorical")) return Categorical(chances);
  if (name == "Poisson") return Poisson(first);
  if (name == "MultivariateNormal") return MultivariateNormal(first, {.covariance_matrix = last});
  if (name == "MultivariateNormal/precision") return MultivariateNormal(first, {.precision_matrix = last});
  if (name == "MultivariateNormal/tril") return MultivariateNormal(first, {.scale_tril = last});
  throw std::invalid_argument(name);
}

std::vector<Fact> facts_about(const std::string& quantity, const std::string& source) {
  std::vector<Fact> facts;
  std::ifstream file("tests/api/prob/" + source);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(quantity + " ;")) continue;
    std::istringstream in(line);
    std::vector<std::string> fields;
    for (std::string field; std::getline(in, field, ';');) fields.push_back(field);
    facts.push_back({line, fields.at(1), fields.at(2), fields.at(3)});
  }
  if (facts.empty()) throw std::invalid_argument(source + " says nothing of " + quantity);
  return facts;
}

}  // namespace reel::testing
