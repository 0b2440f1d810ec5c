// reel-bench, run as a user runs it.
#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "examples/support/program.h"

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;

namespace {

const std::vector<std::string> cpu_workloads = {"add16",    "chain",     "hmc",          "mlp",         "mlp-custom",
                                                "cnn",      "lstm",      "gpt-small",    "per-example", "rk4",
                                                "rk4-grad", "indexed",   "indexed-grad", "carry-write", "kalman-grad",
                                                "heat",     "heat-roll", "heat-set",     "heat-grad",   "nbody"};

const std::vector<std::string> array_workloads = {
    "matmul-f64",   "cholesky", "solve",    "qr",       "eigh",      "svd",  "lstsq",      "matmul-4x4", "solve-4x4",
    "cholesky-4x4", "gp",       "erfc-f64", "tanh-f64", "depthwise", "isin", "set-slices", "matmul-bf16"};
const std::vector<std::string> model_workloads = {"gpt-autocast", "llama-lora", "llama-f32",
                                                  "llama-bf16",   "llama-8bit", "llama-4bit"};

struct Outcome {
  int status = 0;
  std::string output;  // Both streams.
  std::vector<std::string> lines;
};

Outcome reel_bench(const std::string& arguments) {
  const auto result = reel::examples::run_program({"sh", "-c", "exec benchmarks/reel-bench " + arguments}, ".");
  INFO(result.output);
  REQUIRE(result.status < 128);  // No signal ended it.
  Outcome outcome{result.status, result.output, {}};
  std::istringstream stream(outcome.output);
  for (std::string line; std::getline(stream, line);) outcome.lines.push_back(line);
  return outcome;
}

Outcome succeed(const std::string& arguments) {
  Outcome outcome = reel_bench(arguments);
  INFO(outcome.output);
  REQUIRE(outcome.status == 0);
  return outcome;
}

std::vector<nlohmann::json> reports(const std::string& arguments) {
  std::vector<nlohmann::json> objects;
  for (const std::string& line : succeed("--json " + arguments).lines) objects.push_back(nlohmann::json::parse(line));
  return objects;
}

double figure(const nlohmann::json& report, const char* key) { return report.at(key).get<double>(); }

std::filesystem::path scratch_folder() {
  const char* scratch = std::getenv("TEST_TMPDIR");
  REQUIRE(scratch != nullptr);
  return scratch;
}

// Exports to a folder with a space in its name.
std::filesystem::path exported(const std::string& workload, const std::string& mode) {
  succeed(workload + " --mode " + mode + R"( --export "$TEST_TMPDIR/same work")");
  return scratch_folder() / "same work" / workload;
}

template <class T>
std::vector<T> read(const std::filesystem::path& path) {
  std::vector<T> values(std::filesystem::file_size(path) / sizeof(T));
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  return values;
}

using Point = std::array<double, 10>;

// The gradient of the eight-schools model's log density for (mu, log tau, 8 etas), in closed form.
Point eight_schools_gradient(const Point& q) {
  constexpr double y[] = {28, 8, -3, 7, -1, 1, 18, 12}, sigma[] = {15, 10, 16, 11, 9, 11, 10, 18};
  const double mu = q[0], tau = std::exp(q[1]);
  Point gradient = {-mu / 25, 1 - 2 * tau * tau / (25 + tau * tau)};
  for (size_t school = 0; school < 8; ++school) {
    const double eta = q[2 + school], pull = (y[school] - mu - tau * eta) / (sigma[school] * sigma[school]);
    gradient[0] += pull;
    gradient[1] += pull * tau * eta;
    gradient[2 + school] = pull * tau - eta;
  }
  return gradient;
}

}  // namespace

TEST_CASE("--help names every option") {
  const std::string help = succeed("--help").output;
  for (const char* option : {"--list", "--device", "--mode", "--threads", "--batch", "--seconds", "--steps", "--json",
                             "--profile", "--export"}) {
    CHECK_THAT(help, ContainsSubstring(option));
  }
}

TEST_CASE("--list has a line for each workload") {
  std::vector<std::string> all_workloads = cpu_workloads;
  all_workloads.insert(std::ranges::find(all_workloads, "rk4"), {"gpt2", "resnet50"});
  all_workloads.insert(all_workloads.end(), array_workloads.begin(), array_workloads.end());
  all_workloads.insert(all_workloads.end(), model_workloads.begin(), model_workloads.end());
  const std::vector<std::string> lines = succeed("--list").lines;
  REQUIRE(lines.size() == all_workloads.size());
  for (size_t i = 0; i < lines.size(); ++i) CHECK_THAT(lines[i], StartsWith(all_workloads[i] + " "));
}

TEST_CASE("a group's name selects its workloads") {
  const std::vector<std::string> lines = succeed("--list dtypes add16").lines;
  REQUIRE(lines.size() == array_workloads.size() + model_workloads.size() + 1);
  CHECK_THAT(lines.front(), StartsWith("matmul-f64 "));
  CHECK_THAT(lines.back(), StartsWith("add16 "));
  CHECK_THAT(succeed("--list loops").output, StartsWith("rk4 "));
  CHECK_THAT(succeed("--list networks").output, StartsWith("add16 ") && !ContainsSubstring("resnet50"));
}

TEST_CASE("--json gives one object for each workload") {
  const std::string mode = GENERATE("eager", "traced");
  const auto objects = reports("--device cpu --threads 3 --steps 1 --mode " + mode);
  REQUIRE(objects.size() == cpu_workloads.size());
  for (size_t i = 0; i < objects.size(); ++i) {
    const nlohmann::json& report = objects[i];
    INFO(report.dump());
    CHECK(report.size() == 8);
    CHECK(report.at("workload").get<std::string>() == cpu_workloads[i]);
    CHECK(report.at("device").get<std::string>() == "cpu");
    CHECK(report.at("mode").get<std::string>() == mode);
    CHECK(figure(report, "threads") == 3);
    for (const char* key : {"step_ms", "first_step_ms", "peak_mb"}) CHECK(figure(report, key) > 0);
    CHECK(std::isfinite(figure(report, "loss")));
  }
}

TEST_CASE("the table has one heading, and the workloads in the order given") {
  const std::vector<std::string> lines = succeed("chain add16 --seconds 0.01").lines;
  REQUIRE(lines.size() == 3);
  CHECK_THAT(lines[0], StartsWith("workload "));
  CHECK_THAT(lines[1], StartsWith("chain "));
  CHECK_THAT(lines[2], StartsWith("add16 "));
}

TEST_CASE("a workload's peak memory does not include that of the one before") {
  const auto objects = reports("cnn add16 --steps 1");
  REQUIRE(objects.size() == 2);
  const double first_activation_mb = 64 * 32 * 28 * 28 * 4 / 1e6;
  CHECK(figure(objects[1], "peak_mb") + first_activation_mb < figure(objects[0], "peak_mb"));
}

TEST_CASE("--steps takes that many steps after the first, and they train the model") {
  const auto [workload, classes] = GENERATE(
      table<std::string, double>({{"mlp", 10}, {"mlp-custom", 10}, {"cnn", 10}, {"lstm", 10000}, {"gpt-small", 256}}));
  const std::string mode = GENERATE("eager", "traced");
  CAPTURE(workload, mode);
  const auto losses = read<double>(exported(workload, mode) / "results.f64");
  REQUIRE(losses.size() == 5);
  // An untrained model finds the classes about equally likely.
  CHECK_THAT(losses[0], WithinAbs(std::log(classes), 0.2));
  CHECK(losses[4] < losses[0]);
  CHECK_THAT(figure(reports(workload + " --steps 4 --mode " + mode).at(0), "loss"), WithinRel(losses[4], 1e-6));
}

TEST_CASE("--profile adds a table of ten steps' ops or fused kernels, and --traces a file for each workload") {
  CHECK_THAT(succeed("add16 --steps 1 --profile").output,
             ContainsSubstring("100.0%        10 ") && ContainsSubstring("  add\n"));
  CHECK_THAT(
      succeed(R"(chain mlp --mode traced --steps 1 --profile --traces "$TEST_TMPDIR/traces")").output,
      ContainsSubstring("  fused[") && ContainsSubstring("  adamw_update\n") && ContainsSubstring("peak memory"));
  for (const char* name : {"chain.json", "mlp.json"}) {
    const std::filesystem::path path = scratch_folder() / "traces" / name;
    CHECK(nlohmann::json::parse(std::ifstream(path)).at("traceEvents").size() > 10);
  }
}

TEST_CASE("--batch sets the number of examples, so that the CPU can run a workload that is meant for a GPU") {
  CHECK(read<int64_t>(exported("lstm", "eager --batch 3") / "inputs.i64").size() == size_t{20} * 3);
  CHECK(read<float>(exported("mlp", "eager --width 7") / "hidden2.weight.f32").size() == 49);
  const double loss = figure(reports("resnet50 --batch 1 --steps 1").at(0), "loss");
  CHECK((loss > 0 && loss < std::log(1000.0) + 1));
}

TEST_CASE("the chain's exported results follow from its exported inputs") {
  const std::filesystem::path folder = exported("chain", GENERATE("eager", "traced"));
  const auto start = read<float>(folder / "x.f32"), w = read<float>(folder / "w.f32"),
             b = read<float>(folder / "b.f32");
  const auto results = read<double>(folder / "results.f64");
  REQUIRE(results.size() == size_t{5} * (1 + 16));
  double loss = 0;
  for (size_t i = 0; i < 16; ++i) {
    double x = start.at(i), derivative = 0;
    for (int link = 0; link < 100; ++link) {
      const double next = std::tanh(x * w.at(i) + b.at(i));
      derivative = (1 - next * next) * (x + w[i] * derivative);
      x = next;
    }
    loss += x;
    CHECK_THAT(results[1 + i], WithinRel(derivative, 1e-4));
  }
  CHECK_THAT(results[0], WithinAbs(loss, 1e-4));
}

TEST_CASE("each step of hmc follows the eight-schools model from the same start") {
  const std::filesystem::path folder = exported("hmc", GENERATE("eager", "traced"));
  const auto positions = read<float>(folder / "q.f32"), momenta = read<float>(folder / "p.f32");
  const auto results = read<double>(folder / "results.f64");
  constexpr size_t size = size_t{64} * 10;
  REQUIRE(results.size() == size * 2 * 5);
  for (size_t row = 0; row < size; row += 10) {
    Point q, p;
    for (size_t i = 0; i < 10; ++i) {
      q[i] = positions.at(row + i);
      p[i] = momenta.at(row + i);
    }
    for (int leap = 0; leap < 10; ++leap) {
      const Point gradient = eight_schools_gradient(q);
      for (size_t i = 0; i < 10; ++i) {
        p[i] += 0.1 * gradient[i];
        q[i] += 0.1 * p[i];
      }
    }
    for (size_t start = row; start < results.size(); start += 2 * size) {
      for (size_t i = 0; i < 10; ++i) {
        CHECK_THAT(results[start + i], WithinAbs(q[i], 1e-4));
        CHECK_THAT(results[start + size + i], WithinAbs(p[i], 1e-4));
      }
    }
  }
}

TEST_CASE("a traced training step gives the losses of the eager one") {
  const std::string workload = GENERATE("mlp", "mlp-custom", "cnn", "lstm", "gpt-small");
  CAPTURE(workload);
  const auto eager = read<double>(exported(workload, "eager") / "results.f64");
  const auto traced = read<double>(exported(workload, "traced") / "results.f64");
  REQUIRE(traced.size() == eager.size());
  for (size_t step = 0; step < eager.size(); ++step) CHECK_THAT(traced[step], WithinRel(eager[step], 1e-4));
}

TEST_CASE("a traced call on arrays gives the results of the eager one") {
  std::string names;
  for (const std::string& name : array_workloads) names += name + " ";
  for (const std::string mode : {"eager", "traced"}) {
    succeed(names + "--batch 6 --width 3 --mode " + mode + R"( --export "$TEST_TMPDIR"/)" + mode);
  }
  for (const std::string& name : array_workloads) {
    CAPTURE(name);
    const auto eager = read<double>(scratch_folder() / "eager" / name / "results.f64");
    const auto traced = read<double>(scratch_folder() / "traced" / name / "results.f64");
    REQUIRE(traced.size() == eager.size());
    REQUIRE(!eager.empty());
    for (size_t i = 0; i < eager.size(); ++i)
      CHECK_THAT(traced[i], WithinRel(eager[i], 1e-5) || WithinAbs(eager[i], 1e-6));
  }
}

TEST_CASE("the exported solutions solve the exported systems, whose shapes are given") {
  const std::filesystem::path folder = exported("solve-4x4", "traced --batch 3");
  CHECK(nlohmann::json::parse(std::ifstream(folder / "shapes.json")).dump() == R"({"a":[3,4,4],"b":[3,4,1]})");
  const auto a = read<double>(folder / "a.f64"), b = read<double>(folder / "b.f64");
  const auto x = read<double>(folder / "results.f64");
  for (size_t row = 0; row < 12; ++row) {
    double product = 0;
    for (size_t i = 0; i < 4; ++i) product += a.at(4 * row + i) * x.at(row / 4 * 4 + i);
    CHECK_THAT(product, WithinAbs(b.at(row), 1e-10));
  }
}

TEST_CASE("the Gaussian process on two points has the likelihood of a bivariate normal") {
  const std::filesystem::path folder = exported("gp", "traced --batch 2");
  const auto logs = read<double>(folder / "a.f64"), x = read<double>(folder / "b.f64"),
             y = read<double>(folder / "c.f64");
  const double variance = std::exp(logs.at(0)) + std::exp(logs.at(2));
  const double covariance = std::exp(logs[0] - std::pow((x.at(0) - x.at(1)) / std::exp(logs[1]), 2) / 2);
  const double determinant = variance * variance - covariance * covariance;
  const double form = variance * (y.at(0) * y[0] + y.at(1) * y[1]) - 2 * covariance * y[0] * y[1];
  CHECK_THAT(read<double>(folder / "results.f64").at(0),
             WithinRel((form / determinant + std::log(determinant)) / 2, 1e-12));
}

TEST_CASE("--devices lists the CPU and its libraries, and says what there is of CUDA") {
  const Outcome outcome = reel_bench("--devices");
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.output, StartsWith("cpu: ") && ContainsSubstring("SSE2") && ContainsSubstring("\noneDNN: 3.") &&
                                 ContainsSubstring("\ncuda: "));
}

TEST_CASE("asking for a GPU where there is none gets one line that says what is missing") {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  const Outcome outcome = reel_bench("--device cuda");
  unsetenv("CUDA_VISIBLE_DEVICES");
  CHECK(outcome.status == 1);
  CHECK(outcome.lines.size() == 1);
  CHECK_THAT(outcome.output, StartsWith("reel-bench: cannot use cuda:0: ") &&
                                 (ContainsSubstring("driver") || ContainsSubstring("built without CUDA")));
}

TEST_CASE("a bad command line gets one line that says what is wrong, and nothing runs") {
  const auto [arguments, message] = GENERATE(table<std::string, std::string>({
      {"add16 resnet",
       "there is no workload called 'resnet'; the workloads are add16, chain, hmc, mlp, mlp-custom, cnn"},
      {"'{}%s'", "there is no workload called '{}%s'"},
      {"--device tpu", "--device"},
      {"--mode lazy", "--mode"},
      {"--threads 0", "--threads"},
      {"--threads many", "--threads"},
      {"--threads ''", "--threads"},
      {"--profile --json", "excludes"},
      {"--traces here", "requires --profile"},
      {"--batch 0", "--batch"},
      {"--width 0", "--width"},
      {"--seconds 0", "--seconds"},
      {"--seconds nan", "--seconds"},
      {"--seconds inf", "--seconds"},
      {"--steps 0", "--steps"},
      {"--steps 1 --seconds 1", "excludes"},
      {"--export ''", "--export"},
      {"--export /dev/null", "cannot make the folder /dev/null/add16"},
      {"--fast", "--fast"},
      {"--list >/dev/full", "cannot write the output"},
  }));
  const Outcome outcome = reel_bench(arguments);
  INFO(arguments);
  CHECK(outcome.status == 1);
  CHECK(outcome.lines.size() == 1);
  CHECK_THAT(outcome.output, StartsWith("reel-bench: ") && ContainsSubstring(message));
}
