// Ops, gradients and graphs on a back end that the library does not know. The expected values are worked out by hand.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "reel/autograd/custom_op.h"
#include "reel/autograd/gradient_tape.h"
#include "reel/autograd/gradients.h"
#include "reel/autograd/jvp.h"
#include "reel/autograd/vmap.h"
#include "reel/core/memory.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/control_flow.h"
#include "reel/graph/replay.h"
#include "reel/graph/trace.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/convolution.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/matmul.h"
#include "reel/ops/normalization.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"
#include "tests/backend/toy_backend.h"

namespace reel {
namespace {

using Catch::Matchers::ContainsSubstring;
using In = const Tensor&;
using List = std::vector<Tensor>;
using Numbers = std::vector<double>;

// Makes the toy the default device, with its usual answers.
struct OnToy {
  OnToy() {
    toy::answers() = {};
    toy::launches().clear();
  }
  DeviceScope scope{toy::device};
};

Numbers values(In x) {
  CHECK(x.device() == toy::device);
  return x.to_vector<double>();
}

bool has_op(const GraphFunction& graph, const std::string& name) {
  return graph.listing().find("= " + name) != std::string::npos;
}

Tensor matrix() { return tensor({{1.0, 2.0}, {3.0, 4.0}}); }

TEST_CASE_METHOD(OnToy, "eager ops run on the back end's kernels") {
  const Tensor x = matrix();
  CHECK(values(x * 2 - tensor({1.0, 10.0})) == Numbers{1, -6, 5, -2});
  CHECK(values(matmul(x, transpose(x))) == Numbers{5, 11, 11, 25});
  CHECK(values(sum(x, 0)) == Numbers{4, 6});
  CHECK(values(x.astype(DType::i64)[1]) == Numbers{3, 4});
  CHECK(toy::launches()["matmul"] == 1);
  CHECK_THROWS_WITH(exp(x), "exp: there is no kernel for f32[2, 2] on toy:0");
}

TEST_CASE_METHOD(OnToy, "tensors take their memory from the back end's allocator") {
  const size_t before = memory::stats().bytes_in_use, on_host = memory::stats(Device::cpu()).bytes_in_use;
  const Tensor x = from_vector(std::vector<float>(1024, 1), {1024});
  CHECK(memory::stats().bytes_in_use == before + 4096);
  CHECK(memory::stats(Device::cpu()).bytes_in_use == on_host);
  CHECK_THROWS_AS(zeros({1 << 20}), OutOfMemory);
}

TEST_CASE_METHOD(OnToy, "to() moves values and gradients between the CPU and the back end") {
  const Tensor host = matrix().to(Device::cpu());
  CHECK(host.device() == Device::cpu());
  CHECK(values(transpose(host).to(toy::device)) == Numbers{1, 3, 2, 4});
  CHECK_THROWS_WITH(host + matrix(), ContainsSubstring("on cpu and toy:0"));

  const auto slope = grad([](In x) { return sum(x.to(toy::device) * matrix()); });
  for (In gradient : {slope(host), trace(slope)(host)}) {
    CHECK(gradient.device() == Device::cpu());
    CHECK(gradient.to_vector<double>() == Numbers{1, 2, 3, 4});
  }
}

TEST_CASE_METHOD(OnToy, "the transforms work on the back end") {
  const auto cubes = [](In x) { return sum(x * x * x); };
  const Tensor x = tensor({1.0, 2.0});
  CHECK(values(grad(cubes)(x)) == Numbers{3, 12});
  CHECK(values(grad([&](In y) { return sum(grad(cubes)(y)); })(x)) == Numbers{6, 12});
  CHECK(values(jvp(cubes, x, tensor({1.0, -1.0})).second) == Numbers{-9});
  CHECK(values(vmap(grad(cubes))(matrix())) == Numbers{3, 12, 27, 48});
}

TEST_CASE_METHOD(OnToy, "a traced training step updates its Variables in place") {
  const Variable weight(tensor({{1.0}, {-1.0}})), bias(tensor({0.0}));
  const auto step = trace([&](In x, In target) {
    GradientTape tape;
    const Tensor error = matmul(x, weight) + bias - target, loss = sum(error * error);
    const auto [for_weight, for_bias] = tape.gradient(loss, std::pair{weight, bias});
    weight.assign_subtract(0.25 * for_weight);
    bias.assign_subtract(0.25 * for_bias);
    return loss;
  });
  const Tensor x = tensor({{1.0, 0.0}, {1.0, 1.0}}), target = tensor({{3.0}, {1.0}});

  // The errors are (-2, -1), so the gradients are (-6, -2) and -6.
  CHECK(values(step(x, target)) == Numbers{5});
  CHECK(values(weight) == Numbers{2.5, -0.5});
  CHECK(values(bias) == Numbers{1.5});

  // The errors are (1, 2.5), so the gradients are (7, 5) and 7.
  const void* const memory = weight.value().node().data;
  CHECK(values(step(x, target)) == Numbers{7.25});
  CHECK(values(weight) == Numbers{0.75, -1.75});
  CHECK(values(bias) == Numbers{-0.25});
  CHECK(weight.value().node().data == memory);
  CHECK(step.trace_count() == 1);
  CHECK(toy::launches()["matmul_add"] == 2);
}

TEST_CASE_METHOD(OnToy, "a kernel that throws in a graph leaves the Variables as they were") {
  const Variable table(tensor({10.0, 20.0, 30.0})), calls(tensor(0));
  const auto step = trace([&](In written, In read) {
    calls.assign_add(1);
    table.assign(scatter_add(table, written, tensor({5.0}), 0));
    return gather(table, read, 0);
  });
  CHECK(values(step(tensor({1}), tensor({1}))) == Numbers{25});

  // The table has been updated in place when the gather throws, so a scatter has to restore it.
  CHECK_THROWS_WITH(step(tensor({2}), tensor({3})), "index 3 is out of range on toy:0");
  CHECK(toy::launches()["scatter"] == 1);
  CHECK(values(table) == Numbers{10, 25, 30});
  CHECK(values(calls) == Numbers{1});

  CHECK(values(step(tensor({2}), tensor({2}))) == Numbers{35});
  CHECK(values(calls) == Numbers{2});
}

TEST_CASE_METHOD(OnToy, "control flow and its gradients run in a graph") {
  const auto branch =
      trace(value_and_grad([](In x) { return cond(x < 0, [&] { return -x; }, [&] { return x * x; }); }));
  // The first power of x that is at least 10.
  const auto power = trace(
      value_and_grad([](In x) { return while_loop([](In y) { return y < 10; }, [&](In y) { return y * x; }, x); }));
  // Horner's rule for x^2 + 2x + 3.
  const auto polynomial = trace(value_and_grad([](In x) {
    const auto step = [&](In total, In coefficient) { return std::pair{total * x + coefficient, std::tuple{}}; };
    return scan(step, tensor(0.0), tensor({1.0, 2.0, 3.0})).first;
  }));
  const auto both = [](const std::pair<Tensor, Tensor>& result) {
    return Numbers{values(result.first)[0], values(result.second)[0]};
  };
  CHECK(both(branch(tensor(-2.0))) == Numbers{2, -1});
  CHECK(both(branch(tensor(3.0))) == Numbers{9, 6});
  CHECK(both(power(tensor(2.0))) == Numbers{16, 32});
  CHECK(both(power(tensor(3.0))) == Numbers{27, 27});
  CHECK(both(polynomial(tensor(4.0))) == Numbers{27, 10});
}

// A function in which the passes could use each fused op. It is only listed, so it needs no kernels.
GraphFunction fusable_graph() {
  const auto block = [](In image, const List& parameters) {
    return conv2d(image, parameters[0], parameters[1]) + image;
  };
  const auto f = trace([&](In x, In image, const List& parameters) {
    const auto [y, pull_back] = vjp([&](const List& given) { return block(image, given); }, parameters);
    return std::tuple{matmul(x, x) + x, -batch_norm(x).output, y, pull_back(image)};
  });
  return f.graph(zeros({2, 2}, DType::f64), zeros({1, 2, 3, 3}, DType::f64),
                 List{zeros({2, 2, 1, 1}, DType::f64), zeros({2}, DType::f64)});
}

TEST_CASE_METHOD(OnToy, "an optimised graph holds only the fused op that the back end prefers") {
  const Op* const preferred =
      GENERATE(&fused::matmul_add, &fused::conv2d_add, &fused::conv2d_backward_parameters, &fused::norm);
  toy::answers() = {.preferred = preferred, .can_fuse = true};
  const GraphFunction graph = fusable_graph();
  INFO(graph.listing());
  for (const Op* op : {&fused::matmul_add, &fused::conv2d_add, &fused::conv2d_backward_parameters, &fused::norm}) {
    CHECK(has_op(graph, std::string(op->name)) == (op == preferred));
  }
}

TEST_CASE_METHOD(OnToy, "loops are fused only for a back end that can fuse them") {
  toy::answers().can_fuse = GENERATE(false, true);
  const std::string listing = trace([](In x) { return x * x - x; }).graph(matrix()).listing();
  CHECK((listing.find("fused loop") != std::string::npos) == toy::answers().can_fuse);
}

TEST_CASE_METHOD(OnToy, "an op that may throw is folded only for a synchronous back end") {
  toy::answers().is_asynchronous = GENERATE(false, true);
  const GraphFunction graph = trace([] { return gather(-tensor({1.0, 2.0}), tensor({1}), 0); }).graph();
  CHECK(has_op(graph, "gather") == toy::answers().is_asynchronous);
  CHECK_FALSE(has_op(graph, "negative"));
  CHECK(values(graph({})[0]) == Numbers{-2});
}

TEST_CASE("tracing needs no back end, but optimising does") {
  const Tensor absent = make_placeholder(TensorSpec::row_major("test", {2, 2}, DType::f32, Device(toy::kind, 1)));
  const GraphFunction graph = trace([](In x) { return matmul(x, x) + x; }).graph(absent);
  CHECK_THAT(graph.listing(GraphStage::traced), ContainsSubstring("matmul(%0, %0)"));
  CHECK_THROWS_WITH(graph.listing(), ContainsSubstring("cannot use toy:1"));
}

TEST_CASE_METHOD(OnToy, "the host's memory and CUDA source are not handed to the back end") {
  const graph::Replay replay([](const List& x) { return List{-x[0]}; }, List{matrix()});
  CHECK_FALSE(replay.in_place(1));
  CHECK(values(replay({matrix()})[0]) == Numbers{-1, -2, -3, -4});

  static const CustomOp op({.name = "mine",
                            .shape_rule = [](auto...) { return std::vector<OutputSpec>{{{}, DType::f32}}; },
                            .cpu = [](const KernelArguments& arguments) { arguments.output<float>()[0] = 1; },
                            .cuda = "template <class X, class Y> __device__ void compute(long long, X, Y) {}"});
  CHECK_THROWS_WITH(op({matrix()}), ContainsSubstring("no kernel for toy:0"));
}

}  // namespace
}  // namespace reel
