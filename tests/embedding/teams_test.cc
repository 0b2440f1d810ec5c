// Ops are right whatever team of threads OpenMP grants, and in a child process, which has lost its parent's team.
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <functional>
#include <memory>
#include <vector>

#include "reel/reel.h"

namespace reel::testing {
namespace {

// Ops of every kind that has a way of its own to divide its work. Each result is one number throughout.
std::vector<Tensor> results_of(const Tensor& one) {
  const auto all_ones = [&](const Shape& shape) { return contiguous(broadcast_to(one, shape)); };
  const Tensor images = all_ones({8, 16, 18, 18}), kernel = all_ones({16, 16, 3, 3}), wide = all_ones({8, 48, 18, 18});
  const Tensor heads = all_ones({2, 4, 64, 16});
  GradientTape tape;
  tape.watch(kernel);
  const Tensor convolved = conv2d(images, kernel);
  return {matmul(all_ones({128, 128}), all_ones({128, 128})),
          matmul(all_ones({64, 1000}), all_ones({1000, 64})),
          convolved,
          tape.gradient(convolved, kernel),
          conv2d(wide, all_ones({48, 48, 3, 3})),
          conv2d(wide, all_ones({48, 48, 5, 5})),
          avg_pool2d(wide, 2),
          max_pool2d(wide, 2),
          batch_norm(wide).mean,
          scaled_dot_product_attention(heads, heads, heads),
          sum(wide * 2 + 1),
          sort(flatten(wide))};
}

bool are_right(const std::vector<Tensor>& results) {
  const std::vector<double> expected{128, 1000, 144, 8 * 16 * 16, 48 * 9, 48 * 25, 1, 1, 1, 1, 3 * 8 * 48 * 18 * 18, 1};
  return std::ranges::equal(results, expected,
                            [](const Tensor& x, double value) { return all(x == value).item<bool>(); });
}

// More threads than cores, of which OpenMP grants fewer when it may choose.
struct ManyThreads {
  ManyThreads() { set_thread_count(omp_get_num_procs() + 1); }
};

// Whether `check` holds in a child process, and does not hang there.
bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

TEST_CASE_METHOD(ManyThreads,
                 "the host may restrict OpenMP before or after kernels are prepared, and keeps its settings") {
  auto traced = trace(results_of);
  if (GENERATE(false, true)) {
    CHECK(are_right(results_of(tensor(1.0))));
    CHECK(are_right(traced(tensor(1.0))));
  }
  const auto [dynamic, levels] = GENERATE(std::pair{1, 1}, std::pair{0, 0});
  omp_set_dynamic(dynamic);
  omp_set_max_active_levels(levels);
  // The reused memory holds other values, so a result that is left unwritten shows.
  for (const auto& function : {std::function(results_of), std::function<decltype(results_of)>(traced)}) {
    function(tensor(2.0));
    CHECK(are_right(function(tensor(1.0))));
  }
  CHECK(omp_get_dynamic() == dynamic);
  CHECK(omp_get_max_active_levels() == levels);

  omp_set_dynamic(0);
  omp_set_max_active_levels(1);
  CHECK(are_right(traced(tensor(1.0))));
}

TEST_CASE_METHOD(ManyThreads, "ops are right in the host's parallel region, where it allows nested ones too") {
  auto traced = trace(results_of);
  CHECK(are_right(traced(tensor(1.0))));
  omp_set_max_active_levels(GENERATE(1, 2));
  bool right = true;
#pragma omp parallel num_threads(2) reduction(&& : right)
  right = are_right(traced(tensor(1.0))) && are_right(results_of(tensor(1.0)));
  omp_set_max_active_levels(1);
  CHECK(right);
}

TEST_CASE_METHOD(ManyThreads, "a child and a grandchild run ops, and functions that the parent has traced") {
  auto traced = trace(results_of);
  const auto both_are_right = [&] { return are_right(results_of(tensor(1.0))) && are_right(traced(tensor(1.0))); };
  REQUIRE(both_are_right());
  CHECK(holds_in_child([&] {
    if (!both_are_right()) return false;
    set_thread_count(2);
    return both_are_right() && holds_in_child(both_are_right);
  }));
  CHECK(both_are_right());
}

TEST_CASE("a child goes on with a loader whose workers it has lost, and can destroy one") {
  const auto make = [] {
    return std::make_unique<data::Loader<1>>(
        100, [](int64_t i) { return tensor(i); },
        data::LoaderOptions{.batch_size = 10, .shuffle = false, .workers = 2});
  };
  auto used = make(), dropped = make();
  used->next(), dropped->next();
  const auto goes_on = [&] {
    dropped.reset();
    int64_t total = 0;
    for (int batch = 1; batch < 10; ++batch) total += sum(used->next()[0]).item<int64_t>();
    return total == 4950 - 45;
  };
  CHECK(holds_in_child(goes_on));
  CHECK(goes_on());
}

}  // namespace reel::testing
