#include "tests/regions/guarded.h"

#include <reel/reel.h>
#include <sys/mman.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <cstring>
#include <deque>
#include <set>

#include "reel/graph/function.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/regions/region.h"
#include "reel/graph/schedule.h"
#include "tests/ops/instruction_sets.h"

namespace reel::testing {
namespace {

// Memory between two pages that cannot be touched. It starts as 0xff, which is NaN in each float type.
class Guarded {
 public:
  Guarded(size_t bytes, bool at_end) : page_(getpagesize()), inside_((bytes + page_ - 1) / page_ * page_) {
    pages_ = static_cast<std::byte*>(mmap(nullptr, inside_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    allow(PROT_READ | PROT_WRITE);
    std::memset(pages_ + page_, 0xff, inside_);
    data = pages_ + page_ + (at_end ? inside_ - bytes : 0);
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(pages_, inside_ + 2 * page_); }

  void allow(int access) const { REQUIRE(mprotect(pages_ + page_, inside_, access) == 0); }

  std::byte* data;

 private:
  size_t page_, inside_;
  std::byte* pages_;
};

List run_guarded(const graph::Graph& graph, const Kernel& kernel, const List& arguments, bool at_end) {
  std::deque<Guarded> memory;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const Tensor& x : arguments) {
    const Guarded& input = memory.emplace_back(x.spec().bytes(), at_end);
    if (x.size() > 0) std::memcpy(input.data, contiguous(x).node().data, x.spec().bytes());
    input.allow(PROT_READ);
    inputs.push_back(input.data);
  }
  outputs.reserve(graph.outputs.size());
  for (const graph::Value y : graph.outputs)
    outputs.push_back(memory.emplace_back(graph.values[y].bytes(), at_end).data);
  kernel.run({inputs.data(), outputs.data(), memory.emplace_back((kernel.scratch_bytes + 63) / 64 * 64, at_end).data});
  List results;
  for (const graph::Value y : graph.outputs) {
    const TensorSpec& spec = graph.values[y];
    results.push_back(from_buffer(outputs[results.size()], spec.size(), spec.dtype, spec.shape));
  }
  return results;
}

Tensor has_minus(const Tensor& x) { return logical_and(copysign(1, x) < 0, x == x); }

void require_ordered(const graph::Graph& graph) {
  std::set<graph::Value> defined(graph.inputs.begin(), graph.inputs.end());
  for (const graph::Constant& constant : graph.constants) defined.insert(constant.value);
  for (const graph::Node& node : graph.nodes) {
    for (const graph::Value input : node.inputs) {
      if (!defined.contains(input)) FAIL(node.op->name << " reads " << graph.values[input] << " before it is defined");
    }
    defined.insert(node.outputs.begin(), node.outputs.end());
    if (node.op == &graph::region_op) require_ordered(node.attrs.object<graph::Region>().graph);
    if (graph::is_control_flow(*node.op)) std::ranges::for_each(graph::subgraphs_of(node.attrs), require_ordered);
  }
}

}  // namespace

graph::Graph optimized(const Program& program, const List& arguments) {
  graph::Graph graph = graph::Function(graph::trace_function(program, arguments)).bound();
  graph::optimize(graph);
  require_ordered(graph);
  return graph;
}

bool has_machine_code() { return backend_for(Device::cpu()).vector_bytes() > 0; }

size_t count_regions(const graph::Graph& graph) {
  size_t count = 0;
  for (const graph::Node& node : graph.nodes) {
    count += node.op == &graph::region_op ? 1 : 0;
    if (!graph::is_control_flow(*node.op)) continue;
    for (const graph::Graph& body : graph::subgraphs_of(node.attrs)) count += count_regions(body);
  }
  return count;
}

// The graph is optimised once, so on SSE2 its regions fall back to kernels.
graph::Graph expect_as_eager(const Program& program, const List& arguments, std::optional<Tolerance> tolerance,
                             std::source_location caller) {
  const graph::Graph graph = optimized(program, arguments);
  for_each_instruction_set([&] {
    const List expected = program(arguments);
    const Kernel kernel = graph::compile(graph);
    for (const bool at_end : {false, true}) {
      const List actual = run_guarded(graph, kernel, arguments, at_end);
      for (size_t i = 0; i < expected.size(); ++i) {
        INFO("result " << i);
        expect_close(actual[i], expected[i], tolerance.value_or(Tolerance()), caller);
        if (!tolerance && is_floating(expected[i].dtype()))
          expect_equal(has_minus(actual[i]), has_minus(expected[i]), caller);
      }
    }
  });
  return graph;
}

}  // namespace reel::testing
