// The passes that look inside control flow. graph_after also checks each graph's results against eager code.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>

#include "reel/graph/control_nodes.h"
#include "reel/graph/passes/passes.h"
#include "tests/graph/one_graph.h"

namespace reel::testing {
namespace {

using namespace graph;
using Step = std::function<std::pair<List, List>(const List& carries, const List& x)>;

List run_scan(const Step& step, const List& carries, const List& xs) {
  const auto [last, ys] = scan(step, carries, xs);
  return joined({last, ys});
}

List run_while(const Program& body, const List& carries) {
  return while_loop([](const List& now) { return now[0] < 3; }, body, carries);
}

const Node& control_node(const Graph& graph) {
  return *std::ranges::find_if(graph.nodes, [](const Node& node) { return is_control_flow(*node.op); });
}

std::string ops_in_body(const Graph& graph, size_t body = 0) {
  return ops_of(subgraphs_of(control_node(graph).attrs)[body]);
}

Graph simplified(const Program& program, const List& arguments) {
  return graph_after({prune, remove_identities, fold_constants, simplify_bodies, accumulate_in_place}, program,
                     arguments);
}

TEST_CASE("drop_unused keeps the carries that a result depends on in any number of steps") {
  const Program shifting = [](const List& x) {
    const Step step = [](const List& c, const List& row) {
      return std::pair{List{c[1], sin(c[2]), c[2] + row[0], exp(c[3] * row[1])}, List{cos(c[3])}};
    };
    return List{run_scan(step, {x[0], x[0], x[0], x[0]}, {x[1], -x[1]})[0]};
  };
  const Graph graph = graph_after({drop_unused}, shifting, {number(1), noise({5})});
  CHECK(ops_of(graph) == "scan");
  CHECK(ops_in_body(graph) == "sin add");
  CHECK(control_node(graph).inputs.size() == 4);

  const Program counting = [](const List& x) {
    const Program step = [](const List& c) { return List{c[0] + 1, sin(c[1]), exp(c[2])}; };
    return List{run_while(step, {x[0], x[0], x[0]})[1]};
  };
  CHECK(ops_in_body(graph_after({drop_unused}, counting, {number(0)})) == "add sin less");
}

TEST_CASE("drop_unused looks into branches, and leaves a scan one input") {
  const Program f = [](const List& x) {
    const Step step = [](const List& c, const List& row) {
      const auto changed = [&] { return List{sin(c[0]), exp(c[1])}; };
      return std::pair{cond(row[0] > 0, changed, [&] { return c; }), List{number(2)}};
    };
    return List{run_scan(step, {x[0], x[0]}, {x[1]})[0], run_scan(step, {x[0], x[0]}, {x[1]})[2]};
  };
  const Graph graph = graph_after({drop_unused}, f, {number(1), numbers({1, -1, 1})});
  CHECK(ops_in_body(subgraphs_of(graph.nodes[0].attrs)[0]) == "sin");
  CHECK(graph.nodes[1].inputs.size() == 1);
}

TEST_CASE("invariant work leaves a loop, unless its result is large or it may fail in a loop that never runs") {
  const Program scanned = [](const List& x) {
    const Step step = [&](const List& c, const List&) {
      const Tensor outer = x[1] * expand_dims(x[1], 1);
      return std::pair{List{c[0] * sum(exp(x[1])) + outer}, List{}};
    };
    return run_scan(step, {x[0]}, {x[1]});
  };
  const Graph graph = simplified(scanned, {noise({20, 20}), noise({20})});
  CHECK(ops_of(graph) == "exp sum scan");
  CHECK(ops_in_body(graph) == "reshape multiply multiply add");

  const Program skipped = [](const List& x) {
    return run_while([&](const List& c) { return List{c[0] + exp(x[0]) + x[1][x[2]]}; }, {x[0]});
  };
  CHECK(ops_of(simplified(skipped, {number(5), noise({4}), tensor(9)})) == "less exp while_loop");
}

TEST_CASE("a carry that never changes becomes an invariant, even if it passes through a branch") {
  const Program f = [](const List& x) {
    const Step step = [](const List& c, const List& row) {
      const Tensor next = c[0] * exp(c[1]);
      return std::pair{cond(row[0] > 0, [&] { return List{next, c[1]}; }, [&] { return c; }), List{}};
    };
    return run_scan(step, {x[0], x[1]}, {x[2]});
  };
  const Graph graph = simplified(f, {number(1), number(0.5), numbers({1, -1, 1})});
  CHECK(ops_of(graph) == "exp scan");
  CHECK(LoopLists(control_node(graph)).carries == 1);
}

TEST_CASE("accumulate_in_place starts a sum of small terms from the total") {
  const auto ops_after = [](const std::function<Tensor(const Tensor& total, const Tensor& terms)>& sum, int64_t size) {
    const Program f = [&](const List& x) {
      const Tensor nothing = zeros_like(x[0]);
      return List{sum(x[0], scatter_add(nothing, x[1], x[2], 0))};
    };
    return ops_of(simplified(f, {noise({size}), tensor({3, 3}), noise({2})}));
  };
  const auto plus = [](const Tensor& total, const Tensor& terms) { return terms + total; };
  CHECK(ops_after(plus, 100) == "scatter_add");
  CHECK(ops_after(plus, 64) == "scatter_add add");
  CHECK(ops_after([](const Tensor& total, const Tensor& terms) { return sin(total) + terms; }, 100) ==
        "sin scatter_add");
  CHECK(ops_after([](const Tensor& total, const Tensor& terms) { return total * terms + terms; }, 100) ==
        "scatter_add multiply add");

  const auto padded = [](int64_t width) {
    const Program f = [&](const List& x) { return List{x[0] + pad(x[1], {{5, 95 - width}})}; };
    return ops_of(simplified(f, {noise({100}), noise({width})}));
  };
  CHECK(padded(24) == "scatter_add");
  CHECK(padded(25) == "slice_backward add");
}

TEST_CASE("accumulate_in_place passes a total into a branch, unless the branch computes that total") {
  const auto after = [](bool depends, double sign) {
    const Program f = [&](const List& x) {
      const auto terms = [&] { return List{at(zeros_like(x[0]), 3).add(x[1]), x[1]}; };
      const List found = cond(x[1] > 0, terms, [&] { return List{zeros_like(x[0]), -x[1]}; });
      return List{found[0] + x[0] * (depends ? found[1] : x[1]), found[1]};
    };
    return ops_of(simplified(f, {noise({100}), number(sign)}));
  };
  for (const double sign : {2, -2}) {
    CHECK(after(false, sign) == "less multiply cond");
    CHECK(after(true, sign) == "less cond multiply add");
  }
}

}  // namespace
}  // namespace reel::testing
