// Measures the memory that each rank needs to train GPT-2 with AdamW. Start it with mpirun:
//
//   sharded_memory none|optimizer|parameters eager|traced [TOKENS]
#include <fmt/format.h>

#include <exception>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "examples/models/gpt.h"
#include "reel/distributed/distributed.h"
#include "reel/reel.h"

using namespace reel;
using distributed::Sharding;

namespace {

double peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) continue;
  double kibibytes = 0;
  status >> kibibytes;
  return 1024 * kibibytes;
}

void measure(const std::string& sharding, bool traced, int64_t length) {
  const examples::Gpt model;
  std::vector<Variable> parameters = model.parameters();
  double all = 0;  // The bytes of the weights, the gradients and the two moments.
  for (const Variable& parameter : parameters) all += 4.0 * static_cast<double>(parameter.spec().bytes());
  if (sharding != "none") {
    parameters = shard_parameters(parameters, sharding == "optimizer" ? Sharding::optimizer : Sharding::parameters);
  }
  auto optimizer = distributed::data_parallel(optim::AdamW(parameters, {.learning_rate = 1e-4}));
  optimizer.add_gradient_transform(optim::clip_grad_norm(1.0));
  std::function step = [&](const Tensor& x, const Tensor& y) {
    return optimizer.minimize([&] { return model.loss(x, y); });
  };
  if (traced) step = trace(step);

  // Every rank takes the same sequence, so that the losses are those of one process.
  const Tensor tokens = reshape(arange(length + 1) * 97 % model.config.vocabulary, {1, -1});
  std::ofstream("/proc/self/clear_refs") << 5;  // Starts the peak of the resident set again.
  std::string losses;
  for (int i = 0; i < 2; ++i) {
    losses +=
        fmt::format(" {:.5f}", step(tokens[{Slice(), Slice(0, -1)}], tokens[{Slice(), Slice(1, {})}]).item<double>());
  }

  const memory::Stats stats = memory::stats();
  const auto report = [&](const char* what, double bytes) {
    const auto most = distributed::all_reduce(tensor(bytes, DType::f64), distributed::Reduce::max).item<double>();
    if (distributed::rank() == 0) fmt::print("{}: {:.0f} MiB, {:.3f} of all\n", what, most / 0x1p20, most / all);
  };
  if (distributed::rank() == 0) fmt::print("losses:{}\n", losses);
  report("weights, gradients and state of one process", all);
  report("in use between steps", static_cast<double>(stats.bytes_in_use));
  report("peak in use", static_cast<double>(stats.peak_bytes_in_use));
  report("peak resident set in the steps", peak_resident_bytes());
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 2 || words.size() > 3 ||
      (words[0] != "none" && words[0] != "optimizer" && words[0] != "parameters") ||
      (words[1] != "eager" && words[1] != "traced")) {
    throw Error("usage: sharded_memory none|optimizer|parameters eager|traced [TOKENS]");
  }
  measure(words[0], words[1] == "traced", words.size() == 3 ? std::stoll(words[2]) : 32);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
