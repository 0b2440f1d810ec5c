// Labels and lengths: the dtypes that they may have, and how a bad one is reported.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

// Each takes two integers, of which 0, 1 and 2 are valid, and 5 is not.
std::vector<Function> users_of_labels() {
  const Tensor scores = log_softmax(reshape(sin(arange(18, DType::f32)), {3, 2, 3}));
  const auto ctc = [=](const Tensor& targets, const Tensor& frames, const Tensor& lengths) {
    return nn::ctc_loss(pad(scores, {{0, 0}, {0, 0}, {0, 1}}), reshape(targets, {2, -1}), frames, lengths,
                        {.blank = 3, .zero_infinity = true});
  };
  return {
      nn::Embedding(3, 2, {.padding_idx = 1}),
      [=](const Tensor& labels) { return nn::cross_entropy(scores[0], labels); },
      [=](const Tensor& labels) { return nn::nll_loss(scores[0], labels); },
      [=](const Tensor& targets) { return ctc(targets, tensor({3, 3}), tensor({1, 1})); },
      [=](const Tensor& frames) { return ctc(tensor({0, 1}), frames, tensor({1, 1})); },
      [=](const Tensor& lengths) { return ctc(tensor({0, 1, 2, 0}), tensor({3, 3}), lengths); },
      [=, gru = nn::GRU(3, 2)](const Tensor& lengths) { return gru(scores, {}, lengths).output; },
  };
}

TEST_CASE("labels and lengths of an unsigned dtype give what i64 gives") {
  const DType dtype = GENERATE(DType::u16, DType::u32, DType::u64);
  for (const Function& f : users_of_labels()) {
    expect_equal(f(tensor({1, 2}, dtype)), f(tensor({1, 2})));
    expect_close(trace(f)(tensor({1, 2}, dtype)), f(tensor({1, 2})));
  }
}

TEST_CASE("a u64 label does not wrap around, even to the ignored label") {
  const Tensor huge = from_vector(std::vector<uint64_t>{1, UINT64_MAX - 99}, {2});  // As an i64, it is -100.
  for (const Function& f : users_of_labels()) {
    expect_error([&] { f(huge); }, {"out of range"});
    expect_error([&] { trace(f)(huge); }, {"out of range"});
  }
  // Beyond a target's length, it is only padding. The one alignment has the probability 1 / 2.
  expect_close(nn::ctc_loss(full({1, 2}, std::log(0.5)), huge, tensor(1), tensor(1)), tensor(std::log(2.0)));
}

TEST_CASE("an error shows the label that was given, also under trace and vmap") {
  for (const Function& f : users_of_labels()) {
    for (const int bad : {-1, 5}) {
      const std::string shown = "label " + std::to_string(bad) + " is out of range";
      expect_error([&] { trace(f)(tensor({1, bad})); }, {shown});
      expect_error([&] { vmap(f)(tensor({{1, 2}, {1, bad}})); }, {shown});
    }
  }
}

}  // namespace
}  // namespace reel::testing
