// Prints the time to trace and to compile graphs of 10^3, 10^4 and 10^5 nodes, which should grow only linearly.
#include <fmt/format.h>
#include <reel/reel.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <string_view>
#include <vector>

#include "benchmarks/measure.h"

namespace reel::bench {
namespace {

constexpr int64_t width = 8;
constexpr std::string_view columns = "{:<13}{:>8}{:>12}{:>12}{:>15}{:>17}\n";

// A function of a square matrix of that width.
using Program = std::function<Tensor(const Tensor&)>;

// A chain of elementwise ops, and its gradient.
Program elementwise(int64_t links) {
  return [links](const Tensor& w) {
    GradientTape tape;
    tape.watch(w);
    Tensor x = w;
    for (int64_t link = 0; link < links; ++link) x = tanh(x * w + 0.5);
    return tape.gradient(sum(x), w);
  };
}

// A training step of a chain of small layers, each with Variables and optimizer state of its own.
Program layers(int64_t links) {
  std::vector<nn::Linear> model;
  std::vector<Variable> parameters;
  for (int64_t link = 0; link < links; ++link) {
    for (const Variable& parameter : model.emplace_back(width, width).parameters()) parameters.push_back(parameter);
  }
  return [model, optimizer = optim::AdamW(parameters)](const Tensor& input) mutable {
    return optimizer.minimize([&] {
      Tensor x = input;
      for (const nn::Linear& layer : model) x = tanh(layer(x));
      return mean(square(x));
    });
  };
}

int64_t node_count(const GraphFunction& graph) { return std::ranges::count(graph.listing(GraphStage::traced), '\n'); }

void report(std::string_view name, Program (*make_program)(int64_t links)) {
  const Tensor input = random::normal({width, width});

  // A small graph tells how many nodes a link has. Running it keeps what Reel prepares only once out of the times.
  constexpr int64_t sample_links = 50;
  const auto sample = trace(make_program(sample_links));
  sample(input);
  const int64_t sample_nodes = node_count(sample.graph(input));

  for (const int64_t size : {1'000, 10'000, 100'000}) {
    const auto traced = trace(make_program(size * sample_links / sample_nodes));
    const auto call = [&](int64_t /*steps*/) { traced(input); };
    const double trace_ms = time_ms([&](int64_t /*steps*/) { traced.graph(input); }, 1);
    const double first_call_ms = time_ms(call, 1);
    // The first call compiles and then replays. A busy moment can only lengthen a replay, so the shortest counts.
    const double compile_ms = first_call_ms - std::min({time_ms(call, 1), time_ms(call, 1), time_ms(call, 1)});

    const int64_t nodes = node_count(traced.graph(input));
    const auto total = [](double ms) { return fmt::format("{:.1f} ms", ms); };
    const auto per_node = [&](double ms) { return fmt::format("{:.2f} us", ms * 1e3 / static_cast<double>(nodes)); };
    fmt::print(columns, name, nodes, total(trace_ms), total(compile_ms), per_node(trace_ms), per_node(compile_ms));
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace reel::bench

int main() try {
  using namespace reel::bench;
  fmt::print(columns, "graph", "nodes", "trace", "compile", "trace a node", "compile a node");
  report("elementwise", elementwise);
  report("layers", layers);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "graph_scaling: %s\n", error.what());
  return EXIT_FAILURE;
}
