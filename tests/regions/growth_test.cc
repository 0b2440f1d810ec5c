// The work and the memory of generated loops at n and 10n. The work is the builder's own count of its instructions,
// each times the trips of its loops, plus the bytes that the kernels write.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "reel/core/inspection.h"
#include "reel/graph/regions/lowering.h"
#include "reel/graph/regions/region.h"
#include "tests/regions/guarded.h"

namespace reel::testing {
namespace {

using Loss = std::function<Tensor(const Tensor&)>;

double work_of_region(const KernelRequest& request) {
  code::Builder builder(32);
  const auto arrays = [&](const Specs& specs) {
    std::vector<code::Array> all;
    for (const TensorSpec& spec : specs) {
      all.push_back({{builder.add_buffer({code::Buffer::Kind::input, 0})}, spec.dtype, spec.strides});
    }
    return all;
  };
  graph::Lowering(builder, request.attrs.object<graph::Region>().graph, arrays(request.inputs), arrays(request.outputs))
      .run();
  return builder.cost();
}

struct Cost {
  double work = 0;
  size_t bytes = 0;
};

Cost cost_of(const Loss& f, int64_t n) {
  Cost cost;
  std::vector<std::pair<std::shared_ptr<int64_t>, std::function<double()>>> kernels;
  {
    const auto counting = inspection::switch_on([&](Kernel& kernel, const KernelRequest& request) {
      const auto work = [&op = request.op, attrs = request.attrs, inputs = request.inputs, outputs = request.outputs] {
        if (&op == &graph::region_op) return work_of_region({op, attrs, inputs, outputs});
        return static_cast<double>((op.updates_first_input ? inputs[1] : outputs[0]).size());
      };
      kernel.run = [runs = kernels.emplace_back(std::make_shared<int64_t>(), work).first,
                    run = kernel.run](const Buffers& buffers) {
        ++*runs;
        run(buffers);
      };
    });
    const Tensor x = full({n}, 0.5, DType::f64);
    const size_t before = memory::stats().bytes_in_use;
    memory::reset_peak();
    trace(f)(x);
    cost.bytes = memory::stats().peak_bytes_in_use - before;
  }
  for (const auto& [runs, work] : kernels) cost.work += static_cast<double>(*runs) * work();
  return cost;
}

Loss scanning(const std::function<Tensor(const Tensor& u, const Tensor& x, const Tensor& i)>& update) {
  return [=](const Tensor& x) {
    const auto step = [&](const Tensor& u, const Tensor& i) { return std::pair{update(u, x, i), std::tuple{}}; };
    return sum(sin(scan(step, x, arange(x.size())).first));
  };
}

TEST_CASE("generated loops that read and update single elements, and their gradients, grow linearly") {
  const std::vector<Loss> losses{
      scanning([](const Tensor& u, const Tensor& x, const Tensor& i) { return at(u, i).set(sin(u[i - 1]) * x[i]); }),
      scanning([](const Tensor& u, const Tensor&, const Tensor& i) { return at(u, i).add(u[0] * u[i - 1]); }),
      scanning([](const Tensor& u, const Tensor& x, const Tensor& i) {
        return cond(u[i] > 0, [&] { return at(u, i - 1).set(u[i] * x[i]); }, [&] { return u; });
      }),
      scanning([](const Tensor& u, const Tensor& x, const Tensor& i) {
        const auto inner = [&](const Tensor& v, const Tensor& j) {
          return std::pair{at(v, i - j).set(v[i] * x[j]), std::tuple{}};
        };
        return scan(inner, u, arange(3)).first;
      }),
  };
  const int64_t n = GENERATE(300, 5000);
  for (size_t i = 0; i < losses.size(); ++i) {
    std::vector<Loss> functions{losses[i], grad(losses[i])};
    // Forward mode runs an inner loop twice from the same carry, and so copies that carry.
    if (i < 3) functions.emplace_back([&](const Tensor& x) { return jvp(losses[i], x, ones_like(x)).second; });
    for (const Loss& f : functions) {
      const Cost small = cost_of(f, n), large = cost_of(f, 10 * n);
      CAPTURE(n, i);
      CHECK(large.work <= 12 * small.work);
      CHECK(large.bytes <= 20 * small.bytes);  // Small buffers are rounded up to a power of 2.
    }
  }
}

}  // namespace
}  // namespace reel::testing
