// Listings and drawings.
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "reel/graph/control_flow.h"
#include "reel/graph/trace.h"
#include "reel/ops/activation.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"
#include "tests/api/files.h"
#include "tests/graph_files/programs.h"

using namespace reel;
using namespace reel::testing;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::EndsWith;

namespace {

GraphFunction chain() {
  return trace([](const Tensor& x) { return sum(relu(x * 0.5) - x, 0); }).graph(wave({2, 3}));
}

GraphFunction counter_named(const std::string& name) {
  const Variable count(tensor(0));
  const TemporaryFolder folder;
  trace([&] { count.assign_add(2); }).graph().save(folder.path() / "a.reel", {{name, count}});
  return GraphFunction::load(folder.path() / "a.reel");
}

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace

TEST_CASE("a listing shows the ops before the passes, and the fused loops after them") {
  CHECK(chain().listing(GraphStage::traced) == R"(%0: f32[2, 3] = argument 0
%1: f32[2, 3] = multiply(%0, 0.5)
%2: f32[2, 3] = relu(%1)
%3: f32[2, 3] = subtract(%2, %0)
%4: f32[3] = sum(%3) axes=[0] keepdims=false
result 0 = %4
)");
  CHECK(chain().listing() == R"(%0: f32[2, 3] = argument 0
fused loop over [2, 3]
  %1: f32[2, 3] = multiply(%0, 0.5)
  %2: f32[2, 3] = relu(%1)
  %3: f32[2, 3] = subtract(%2, %0)
  %4: f32[3] = sum(%3) axes=[0]
result 0 = %4
)");
}

TEST_CASE("a listing indents bodies, and gives a repeated constant's value") {
  Tensor pair = broadcast_to(tensor(1.5), {2});
  const auto f = trace([&](const Tensor& p) { return cond(p, [&] { return -pair; }, [&] { return pair; }); });
  CHECK(f.graph(tensor(true)).listing(GraphStage::traced) == R"(%0: bool[] = argument 0
%1: f32[2] = constant 1.5
%2: f32[2] = cond(%0, %1)
  if true
    %3: f32[2] = input 0
    %4: f32[2] = negative(%3)
    output 0 = %4
  if false
    %5: f32[2] = input 0
    output 0 = %5
result 0 = %2
)");
}

TEST_CASE("a listing names every attribute") {
  const std::string listing = all_in_one(programs()).graph().listing(GraphStage::traced);
  for (const char* attributes :
       {"dtype=bf16", "axes=[0, 2] keepdims=true", "shape=[4, -1]", "axes=[1, 2, 0]",
        "axis=2 extent=4 start=3 count=2 step=-2", "axis=2 labels=false",
        "image=5x6 kernel=2x3 stride=2x1 padding=1x3 dilation=1x2 groups=2",
        "image=5x6 kernel=2x3 stride=2x1 padding=0x1 count_include_pad=false", "eps=0.25", "count=3 dtype=f64",
        "beta1=0.5 beta2=0.75 eps=0.125", "xs=1 ys=2 length=5 reverse=true", "read variable 0"}) {
    CHECK_THAT(listing, ContainsSubstring(attributes));
  }
  CHECK_THAT(GraphFunction::load("tests/graph_files/format_1.reel").listing(GraphStage::traced),
             ContainsSubstring("axis=1 labels=true"));
}

TEST_CASE("a drawing has an edge for each use, and a cluster for each fused loop and body") {
  const std::string before = chain().to_dot(GraphStage::traced), after = chain().to_dot();
  CHECK(occurrences(before, "subgraph cluster") == 0);
  CHECK(occurrences(after, "subgraph cluster") == 1);
  CHECK_THAT(after, ContainsSubstring("fused loop over [2, 3]"));
  for (const std::string& dot : {before, after}) {
    CHECK_THAT(dot, ContainsSubstring(R"(n2 [label="relu(%1)\n%2: f32[2, 3]")"));
    CHECK_THAT(dot, EndsWith("  n0 -> n1\n  n1 -> n2\n  n2 -> n3\n  n0 -> n3\n  n3 -> n4\n  n4 -> n5\n}\n"));
  }

  const GraphFunction everything = all_in_one(programs()).graph();
  const std::string listing = everything.listing();
  size_t blocks = 0;
  for (const char* title : {"fused loop", "machine code", "if true\n", "if false\n", "body\n"})
    blocks += occurrences(listing, title);
  CHECK(occurrences(everything.to_dot(), "subgraph cluster") == blocks);
}

TEST_CASE("a Variable's name stays text") {
  const GraphFunction counter = counter_named("a\"b\\N\n<c>&lt;{}\xff");
  CHECK(counter.listing() == R"(%0: i64[] = read "a\"b\\N\n<c>&lt;{}\xff"
%1: i64[] = add(%0, 2)
write "a\"b\\N\n<c>&lt;{}\xff" = %1
)");
  CHECK_THAT(counter.to_dot(), ContainsSubstring(R"([label="write \"a\\\"b\\\\N\\n<c>&amp;lt;{}\\xff\" = %1" )"));
}
