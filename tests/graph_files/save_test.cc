// Saving and loading sound files. What a loaded function must give comes from eager code.
#include <sys/resource.h>

#include <catch2/catch_test_macros.hpp>
#include <csignal>
#include <fstream>

#include "examples/support/program.h"
#include "reel/core/dispatch.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/file/encoding.h"
#include "reel/ops/internal/primitives.h"
#include "reel/reel.h"
#include "tests/api/files.h"
#include "tests/graph_files/programs.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;
namespace fs = std::filesystem;

namespace {

struct Files {
  GraphFunction reloaded(const GraphFunction& function, const NamedVariables& names = {}) const {
    function.save(path, names);
    return GraphFunction::load(path);
  }
  std::ptrdiff_t file_count() const { return std::distance(fs::directory_iterator(folder.path()), {}); }

  TemporaryFolder folder;
  fs::path path = folder.path() / "step.reel";
};

// Over several calls, so that the Variables and the random stream count too.
void expect_like_eager(const GraphFunction& loaded, const Program& program) {
  for (int call = 0; call < 3; ++call) {
    const TensorList actual = loaded(program.arguments), expected = program.run(program.arguments);
    REQUIRE(actual.size() == expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      INFO(program.name << ", call " << call << ", result " << i);
      expect_close(actual[i], expected[i]);
    }
  }
  for (const auto& [name, variable] : program.names) expect_close(loaded.variable(name), variable);
}

GraphFunction scaling_by(const Variable& factor) {
  return trace([=](const Tensor& x) { return x * factor; }).graph(tensor(1.0));
}

// While it lives, a write past the limit fails, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

// A step on one of a few captured batches, with dropout and AdamW.
struct Training {
  Training() { names.emplace_back("learning rate", optimizer.learning_rate_variable()); }
  double loss(int batch) const { return step({tensor(batch)})[0].item<double>(); }

  nn::Sequential model{nn::Linear(8, 64), relu, nn::Dropout(0.25), nn::Linear(64, 3)};
  optim::AdamW optimizer{model.parameters(), {.learning_rate = 0.01}};
  Tensor images = wave({5, 16, 8}), labels = random::integers({5, 16}, 0, 3);
  GraphFunction step = trace([this](const Tensor& batch) {
                         return optimizer.minimize(
                             [&] { return nn::cross_entropy(model(take(images, batch, 0)), take(labels, batch, 0)); });
                       }).graph(tensor(0));
  NamedVariables names = model.named_parameters();
};

// Takes five steps at a learning rate of 0.002 in another process, after the shell commands `before`.
int continue_training(const fs::path& in, const fs::path& out, const fs::path& losses, const std::string& before = "") {
  const std::string script = before + R"(exec tests/graph_files/continue_training "$1" "$2" 5 0.002 >"$3")";
  const auto result = examples::run_program({"sh", "-c", script, "sh", in, out, losses}, ".");
  UNSCOPED_INFO(result.output);
  return result.status;
}

}  // namespace

TEST_CASE("a file can name every primitive, and a program uses it") {
  const std::string listing = all_in_one(programs()).graph().listing(GraphStage::traced);
  std::vector<std::string> names{
      "overwrite",         "cond",       "scan",      "while_loop",     "while_loop_backward",
      "while_loop_sweeps", "checkpoint", "recompute", "custom_gradient"};
  for (const Op* op : prim::all()) {
    INFO(op->name);
    CHECK(graph::find_stored_op(op->name) == op);
    names.emplace_back(op->name);
  }
  for (const std::string& name : names) {
    INFO(name);
    CHECK(listing.find("= " + name + "(") != std::string::npos);
  }
}

TEST_CASE_METHOD(Files, "a loaded program gives what eager code gives, and saves to the same bytes") {
  for (const Program& program : programs()) {
    const GraphFunction loaded = reloaded(program.graph(), program.names);
    loaded.save(folder.path() / "again.reel");
    CHECK(contents_of(folder.path() / "again.reel") == contents_of(path));
    expect_like_eager(loaded, program);
  }
}

TEST_CASE("the file of format 1 still loads, and gives what eager code gives") {
  const GraphFunction loaded = GraphFunction::load("tests/graph_files/format_1.reel");
  expect_like_eager(loaded, all_in_one(format_1_programs()));
}

TEST_CASE_METHOD(Files, "another process goes on training with the same bits") {
  random::seed(3);
  Training training;
  for (int batch = 0; batch < 5; ++batch) training.loss(batch);
  training.step.save(path, training.names);
  REQUIRE(continue_training(path, folder.path() / "later.reel", folder.path() / "losses") == 0);

  training.optimizer.set_learning_rate(0.002);
  std::ifstream losses(folder.path() / "losses");
  for (int batch = 0; batch < 5; ++batch) {
    double loss = 0;
    REQUIRE(losses >> loss);
    CHECK(loss == training.loss(batch));
  }
  const GraphFunction later = GraphFunction::load(folder.path() / "later.reel");
  REQUIRE(later.variables().size() == training.step.variables().size());
  for (size_t i = 0; i < later.variables().size(); ++i) {
    expect_equal(later.variables()[i], training.step.variables()[i]);
  }
  for (const auto& [name, variable] : training.names) expect_equal(later.variable(name), variable);
}

TEST_CASE_METHOD(Files, "a loaded function has Variables of its own, and gradients") {
  const Variable weight(tensor(3.0)), frozen(tensor(5.0), {.trainable = false}), unused(tensor(0.0));
  const auto f = trace([&](const Tensor& x) { return square(x * weight) + frozen; });
  const GraphFunction loaded =
      reloaded(f.graph(tensor(1.0)), {{"w", weight}, {"tied", weight}, {"frozen", frozen}, {"unused", unused}});
  weight.assign(tensor(100.0));
  CHECK(loaded.variable("w").id() == loaded.variable("tied").id());
  CHECK_FALSE(loaded.variable("frozen").trainable());
  expect_error([&] { loaded.variable("unused"); }, {"unused", "frozen, tied, w"});

  GradientTape tape;
  const Tensor y = loaded({tensor(2.0)})[0];
  expect_equal(y, tensor(41.0));
  expect_equal(tape.gradient(y, loaded.variable("w")), tensor(24.0));
}

TEST_CASE_METHOD(Files, "unsigned constants, Variables and conversions keep their largest values") {
  using Values = std::vector<uint64_t>;
  for (const auto& [dtype, largest] : std::initializer_list<std::pair<DType, uint64_t>>{
           {DType::u16, UINT16_MAX}, {DType::u32, UINT32_MAX}, {DType::u64, UINT64_MAX}}) {
    CAPTURE(dtype);
    const Tensor constant = from_vector(Values{largest, 3}, {2}).astype(dtype);
    const Variable counter(from_vector(Values{largest - 1, 7}, {2}).astype(dtype));
    const auto f = trace([&](const Tensor& x) {
      counter.assign_add(x.astype(counter.dtype()));
      return TensorList{constant, (-x).astype(counter.dtype())};
    });
    const GraphFunction loaded = reloaded(f.graph(tensor({1, 0})), {{"counter", counter}});

    const TensorList results = loaded({tensor({1, 0})});
    for (const Tensor& x : {results[0], results[1], loaded.variable("counter").value()}) CHECK(x.dtype() == dtype);
    CHECK(results[0].to_vector<uint64_t>() == Values{largest, 3});
    CHECK(results[1].to_vector<uint64_t>() == Values{largest, 0});  // -1 wraps around.
    CHECK(loaded.variable("counter").value().to_vector<uint64_t>() == Values{largest, 7});
  }
}

TEST_CASE_METHOD(Files, "a broadcast constant stays small") {
  const Tensor rows = broadcast_to(tensor({1.0, 2.0}), {1'000'000, 2});
  const GraphFunction loaded = reloaded(trace([&](const Tensor& x) { return sum(rows * x, 0); }).graph(tensor(1.0)));
  CHECK(fs::file_size(path) < 200);
  expect_equal(loaded({tensor(2.0)})[0], tensor({2e6, 4e6}));
}

TEST_CASE_METHOD(Files, "a loaded function names the device that its arguments must be on") {
  trace([](const Tensor& x) { return x + 1; }).graph(ones({2})).save(path);
  const Tensor elsewhere = make_placeholder(TensorSpec::row_major("test", {2}, DType::f32, Device::cuda()));
  expect_error([&] { GraphFunction::load(path)({elsewhere}); }, {"argument 0 is on cuda:0", "takes it on cpu"});
}

TEST_CASE_METHOD(Files, "what a file cannot hold is refused, and nothing is written") {
  SECTION("a user's op, even with a primitive's name") {
    static const Op own{.name = "exp", .infer = [](const Call& call) -> Specs { return {call[0].spec()}; }};
    const auto f = trace([](const Tensor& x) { return dispatch_one(own, {&x}); });
    expect_error([&] { f.graph(tensor(1.0)).save(path); }, {"save:", "step.reel", "'exp' is not one of Reel's own"});
  }
  SECTION("a placeholder") {
    const auto outer = trace([&](const Tensor& x) { trace([&] { return x + 1; }).graph().save(path); });
    expect_error([&] { outer(tensor(1.0)); }, {"step.reel", "placeholder of an enclosing trace"});
  }
  SECTION("a Variable with no value") {
    const auto outer = trace([&](const Tensor& x) { scaling_by(Variable(x)).save(path); });
    expect_error([&] { outer(tensor(1.0)); }, {"step.reel", "has no value yet"});
  }
  SECTION("one name for two Variables") {
    const Variable a(tensor(1.0)), b(tensor(2.0));
    const GraphFunction f = trace([&] { return a + b; }).graph();
    expect_error([&] { f.save(path, {{"w", a}, {"w", b}}); }, {"step.reel", "two Variables have the name \"w\""});
  }
  SECTION("control flow that is nested too deep to load") {
    const std::function<Tensor(const Tensor&, int)> nest = [&](const Tensor& x, int depth) {
      return depth == 0 ? x : cond(x, [&] { return nest(x, depth - 1); }, [&] { return x; });
    };
    expect_error([&] { trace(nest).graph(tensor(1.0), 65).save(path); }, {"nested more than 64 deep"});
  }
  SECTION("a path that is no file's") {
    const GraphFunction f = scaling_by(Variable(tensor(1.0)));
    expect_error([&] { f.save(folder.path() / "missing" / "a.reel"); }, {"a.reel", "No such file or directory"});
    expect_error([&] { f.save(folder.path()); }, {"not a regular file"});
  }
  CHECK(file_count() == 0);
}

TEST_CASE_METHOD(Files, "a full disk leaves the earlier file whole, and nothing else") {
  scaling_by(Variable(tensor(2.0))).save(path);
  const std::string before = contents_of(path);
  const GraphFunction large = scaling_by(Variable(wave({10'000})));
  const auto save_to_full_disk = [&] {
    const FileSizeLimit limit(20'000);
    large.save(path);
  };
  expect_error(save_to_full_disk, {"save:", "step.reel", "File too large"});
  CHECK(contents_of(path) == before);
  CHECK(file_count() == 1);
  CHECK(reloaded(large).variables()[0].size() == 10'000);
  CHECK(file_count() == 1);
}

TEST_CASE_METHOD(Files, "a process that is killed in a save leaves the earlier file whole") {
  const Training training;
  training.step.save(path, training.names);
  const std::string before = contents_of(path);
  const int status = continue_training(path, path, folder.path() / "losses", "ulimit -c 0; ulimit -f 4; ");
  REQUIRE(status == 128 + SIGXFSZ);
  CHECK(contents_of(path) == before);
}

TEST_CASE_METHOD(Files, "a save follows a link, and keeps the permissions") {
  const fs::path target = folder.write("runs/first.reel", "earlier");
  const fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(target, owner_only);
  fs::create_symlink("runs/first.reel", path);
  scaling_by(Variable(tensor(2.0))).save(path);
  CHECK(fs::is_symlink(path));
  CHECK(fs::status(target).permissions() == owner_only);
  expect_equal(GraphFunction::load(target)({tensor(4.0)})[0], tensor(8.0));
}
