// Reel's side of benchmarks/compare-table. It answers each line of JSON on its standard input with one line:
//
//   {"ask": "load", "row": NAME, "file": PATH}    Takes the row's inputs "0", "1", ... from a safetensors file, and the
//                                                 gradient of its output from "seed", if the file has that.
//   {"ask": "results", "backward": B, "count": N} About N elements of the output, or of each gradient.
//   {"ask": "time", "backward": B, "ms": T}       The milliseconds of the fastest call among those that fill T.
//   {"ask": "profile", "backward": B}             The profiler's table of ten calls.
//
// A reply is {"answer": ...} or {"error": MESSAGE}.
#include <reel/reel.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <iostream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "benchmarks/measure.h"
#include "tests/ops/table/rows.h"

namespace reel::bench {
namespace {

using Json = nlohmann::json;

struct Call {
  const testing::Row* row = nullptr;
  std::vector<Tensor> inputs;
  std::vector<Tensor> sources;
  Tensor output_gradient;

  // The inputs stay alive, so no op can write its result over one.
  std::vector<Tensor> operator()(bool backward) const {
    if (!row) throw std::invalid_argument("no row is loaded");
    testing::Inputs arguments(inputs);
    if (!backward) return {row->function(arguments)};
    GradientTape tape;
    tape.watch(sources);
    return tape.gradient(row->function(arguments), sources, output_gradient);
  }
};

Call load(const std::string& name, const std::string& file) {
  const auto row = std::ranges::find(testing::rows(), name, &testing::Row::name);
  if (row == testing::rows().end()) throw std::invalid_argument("tests/ops/table/rows/ has no row " + name);
  const StateDict tensors = io::load_safetensors(file);
  Call call{.row = &*row};
  while (tensors.contains(std::to_string(call.inputs.size()))) {
    const Tensor& input = call.inputs.emplace_back(tensors.at(std::to_string(call.inputs.size())));
    if (is_floating(input.dtype())) call.sources.push_back(input);
  }
  if (tensors.contains("seed")) call.output_gradient = tensors.at("seed");
  return call;
}

Json sampled(const std::vector<Tensor>& results, int64_t count) {
  Json samples = Json::array();
  for (const Tensor& result : results) {
    const Tensor sample = flatten(result)[Slice({}, {}, result.size() / count | 1)];
    samples.push_back(sample.astype(DType::f64).to_vector<double>());
  }
  return samples;
}

double fastest_ms(const Call& call, bool backward, double budget_ms) {
  double fastest = HUGE_VAL, spent = 0;
  do {
    const double ms = time_ms([&](int64_t) { call(backward); }, 1);
    fastest = std::min(fastest, ms);
    spent += ms;
  } while (spent < budget_ms);
  return fastest;
}

std::string profile(const Call& call, bool backward) {
  const debug::Profiler profiler({.by_shape = true});
  for (int i = 0; i < 10; ++i) call(backward);
  return profiler.table();
}

Json answer(const Json& request, Call& call) {
  const auto ask = request.at("ask").get<std::string>();
  if (ask == "load") {
    call = {};
    call = load(request.at("row").get<std::string>(), request.at("file").get<std::string>());
    return nullptr;
  }
  const auto backward = request.at("backward").get<bool>();
  if (ask == "results") return sampled(call(backward), std::max<int64_t>(request.at("count").get<int64_t>(), 1));
  if (ask == "time") return fastest_ms(call, backward, request.at("ms").get<double>());
  if (ask == "profile") return profile(call, backward);
  throw std::invalid_argument("there is no request called " + ask);
}

void serve() {
  Call call;
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply["answer"] = answer(Json::parse(line), call);
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace reel::bench

int main() try { reel::bench::serve(); } catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
