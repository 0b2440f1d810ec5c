#include "tests/api/nn/reference.h"

#include <catch2/catch_test_macros.hpp>
#include <filesystem>

#include "reel/autograd/gradient_tape.h"
#include "reel/graph/trace.h"
#include "reel/io/safetensors.h"
#include "reel/ops/creation.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"
#include "tests/support/expect.h"
#include "tests/support/fixtures.h"

namespace reel::testing {
namespace {

// f32 against f64, after some dozens of ops.
constexpr Tolerance tolerance{.relative = 1e-4, .absolute = 1e-5};

StateDict load_all() {
  StateDict all;
  for (const auto& file : std::filesystem::directory_iterator("tests/api/nn/reference")) {
    all.merge(io::load_safetensors(file.path()));
  }
  return all;
}

}  // namespace

void expect_like_pytorch(const std::string& name, const nn::Module& module, const Forward& forward) {
  const StateDict saved = under(name, load_all());
  REQUIRE((saved.contains("train/output") || saved.contains("eval/output")));
  std::vector<Tensor> arguments = tree::leaves(under("input", saved));
  const auto input_count = std::ssize(arguments);
  for (const auto& [key, constant] : under("constant", saved)) arguments.push_back(constant);

  const auto eager = [&](Arguments x) {
    const std::vector<Tensor> inputs(x.begin(), x.begin() + input_count);
    GradientTape tape;
    tape.watch(inputs);
    const Tensor output = forward(x);
    const Tensor seed = reshape(cos(arange(output.size())), output.shape());
    std::vector<Tensor> rest = tree::leaves(tape.gradient(output, std::pair{inputs, module.parameters()}, seed));
    for (const auto& [key, buffer] : module.named_buffers()) rest.push_back(buffer);
    for (Tensor& each : rest) each = flatten(each);
    return std::pair{output, concat(rest)};
  };
  const auto traced = trace(eager);

  for (const bool is_traced : {false, true}) {
    module.load_state_dict(under("state", saved));
    StateDict expected;
    for (const std::string mode : {"train", "eval"}) {
      CAPTURE(name, is_traced, mode);
      if (saved.contains(mode + "/output")) expected = under(mode, saved);
      if (expected.empty()) continue;
      module.train(mode == "train");
      const auto [output, rest] = is_traced ? traced(arguments) : eager(arguments);
      expect_close(output, expected.at("output"), tolerance);
      expect_close(rest, expected.at("rest"), tolerance);
    }
  }
}

}  // namespace reel::testing
