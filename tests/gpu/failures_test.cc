// A GPU is still usable after each way in which it can fail.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "reel/core/allocator.h"
#include "reel/core/backend.h"
#include "reel/reel.h"
#include "tests/support/expect.h"
#include "tests/support/switched.h"

namespace reel::testing {
namespace {

TEST_CASE("a kernel's error comes once, at the next synchronisation, and names the first bad value") {
  const Tensor x = tensor({1.0, 2.0});
  const Tensor gathered = take(x, tensor({1, 7}), 0);
  tensor({1}) % tensor({0});
  expect_error([&] { gathered.to(Device::cpu()); }, {"gather", "index 7", "size 2", "earlier kernel"});
  CHECK_NOTHROW(synchronize());
  expect_equal(gathered, tensor({2.0, 0.0}));
}

using List = std::vector<Tensor>;
using Step = std::function<void(const Tensor&)>;

List values_of(const std::vector<Variable>& variables) {
  List values;
  for (const Variable& variable : variables) values.push_back(variable.value().to(Device::cpu()));
  return values;
}

// Takes bad steps and good ones in turn, so that a traced step fails in its rehearsal and in both forms of its graph.
// A good step after the bad one, before the error has been thrown, must change nothing either.
void expect_bad_steps_change_nothing(const Step& step, const std::vector<Variable>& variables) {
  const Tensor good = tensor({0, 1}), bad = tensor({0, 9});
  for (int round = 0; round < 3; ++round) {
    const List before = values_of(variables);
    expect_error([&] { step(bad), step(good); }, {"9 is out of range"});
    const List after = values_of(variables);
    step(good);
    const List later = values_of(variables);
    for (size_t i = 0; i < variables.size(); ++i) {
      CAPTURE(round, i);
      expect_equal(after[i], before[i]);
      CHECK(any(later[i] != before[i]).item<bool>());
    }
  }
}

TEST_CASE("a bad label changes neither the weights nor the optimizer's state") {
  const nn::Linear model(20, 4);
  optim::AdamW optimizer(model.parameters());
  const optim::LossScaler scaler;
  const Tensor x = random::normal({2, 20});
  const auto [is_traced, is_scaled] = GENERATE(std::pair{false, false}, std::pair{true, false}, std::pair{true, true});
  CAPTURE(is_traced, is_scaled);
  Step step = [&, is_scaled = is_scaled](const Tensor& labels) {
    const auto loss = [&] { return nn::cross_entropy(model(x), labels); };
    is_scaled ? scaler.minimize(optimizer, loss) : optimizer.minimize(loss);
  };
  if (is_traced) step = trace(step);
  std::vector<Variable> variables = model.parameters();
  for (const auto& [name, variable] : optimizer.state()) {
    if (!name.ends_with(".lr")) variables.push_back(variable);
  }
  expect_bad_steps_change_nothing(step, variables);
}

TEST_CASE("no kind of write to a Variable happens after a bad index") {
  const Variable source(ones({100})), copied(zeros({100})), product(zeros({10, 10})), indexed(zeros({100})),
      narrow(zeros({100}, DType::bf16)), branched(zeros({100})), counted(zeros({100})), small(zeros({}));
  Step step = [&](const Tensor& indices) {
    small.assign_add(sum(take(ones({2}), indices, 0)));
    // None of these depends on the index, so only the guard orders them after it.
    source.assign_add(1);
    copied.assign(source * 1);
    product.assign(matmul(reshape(source, {10, 10}), ones({10, 10})));
    at(indexed, tensor({3, 4})).assign_add(1);
    at(narrow, tensor({3, 4})).assign_add(1);
  };
  std::vector variables{source, copied, product, indexed, narrow, small};
  if (GENERATE(false, true)) {
    step = trace([&, plain = step](const Tensor& indices) {
      plain(indices);
      cond(small > -1, [&] { branched.assign(cumsum(source, 0)); }, [] {});
      // The guard stops this loop's counter, and the loop must end all the same.
      const Tensor end = counted.value()[0] + 3;
      while_loop([&](const Tensor&) { return counted.value()[0] < end; },
                 [&](const Tensor& carry) { return counted.assign_add(1), carry; }, tensor(0));
    });
    variables.insert(variables.end(), {branched, counted});
  }
  expect_bad_steps_change_nothing(step, variables);
}

TEST_CASE("a write with one bad index writes none of the others") {
  const int64_t count = GENERATE(2, 50);
  const Tensor indices = concat({arange(count - 1), tensor({100})});
  const Variable table(zeros({100}));
  const auto check = [&](const std::function<void()>& write) {
    expect_error(write, {"index 100"});
    expect_equal(table, zeros({100}));
  };
  check([&] { at(table, indices).assign(1); });
  check([&] { at(table, indices).assign_add(1); });
  check([&] { at(table, indices).assign_max(1); });
  const Switched deterministic(set_deterministic);
  check([&] { at(table, indices).assign_add(1); });
}

TEST_CASE("weights that were swapped out come back, even before an error has been thrown") {
  const Variable weight(ones({50}));
  const optim::WeightAverage average({weight});
  average.update();
  weight.assign(full({50}, 2.0));
  {
    const auto swapped = average.swap_in();
    take(weight, tensor({50}), 0);
  }
  expect_error([] {}, {"index 50"});
  expect_equal(weight, full({50}, 2.0));
}

// The limit stands in for a card of that size.
TEST_CASE("a block may take nearly all the memory that is left") {
  memory::release_cache();
  const size_t limit = memory::set_limit(memory::stats().bytes_in_use + (size_t{70} << 20));
  CHECK_NOTHROW(backend_for(default_device()).allocator().allocate(size_t{65} << 20));
  memory::set_limit(limit);
}

TEST_CASE("running out of memory empties the cache, and then says the sizes", "[alone]") {
  // The limit is lifted, so that it is the driver that refuses.
  const size_t capacity = memory::set_limit(SIZE_MAX);
  CachingAllocator& allocator = backend_for(default_device()).allocator();
  std::vector<Storage> blocks;
  const auto fill = [&] {
    while (true) blocks.push_back(allocator.allocate(capacity / 16));
  };
  expect_error(fill, {"out of memory on cuda:0", std::to_string(capacity / 16), "in use"});
  REQUIRE(blocks.size() >= 4);
  blocks.clear();
  CHECK(memory::stats().bytes_cached >= capacity / 4);
  CHECK(allocator.allocate(capacity / 5).data() != nullptr);  // No cached block has that size.
  CHECK(memory::stats().bytes_cached < capacity / 4 + capacity / 100);
  memory::set_limit(capacity);
  CHECK_THROWS_AS(ones({static_cast<int64_t>(capacity)}), OutOfMemory);
  memory::release_cache();
  expect_equal(sum(ones({1000})), tensor(1000.0));
}

}  // namespace
}  // namespace reel::testing
