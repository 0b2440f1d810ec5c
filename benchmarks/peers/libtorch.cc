// The small workloads on LibTorch: `libtorch WORKLOAD FOLDER THREADS`, as comparison/peers.py describes.
#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/from_file.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/headeronly/version.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "benchmarks/peers/protocol.h"

namespace {

using Folder = std::filesystem::path;

// Takes one or more steps, and returns the results of the last.
using Run = std::function<std::vector<at::Tensor>(int64_t steps)>;

at::Tensor load(const Folder& folder, const std::string& name) {
  const auto path = folder / (name + ".f32");
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path) / sizeof(float));
  return at::from_file(path.string(), /*shared=*/false, size, at::kFloat).clone();
}

Run add16(const Folder& folder) {
  // With no tape, LibTorch is fastest on tensors that were made in inference mode.
  const c10::InferenceMode loading;
  return [a = load(folder, "a"), b = load(folder, "b")](int64_t steps) -> std::vector<at::Tensor> {
    const c10::InferenceMode running;
    while (--steps > 0) a + b;
    return {a + b};
  };
}

Run chain(const Folder& folder) {
  return [start = load(folder, "x"), w = load(folder, "w").requires_grad_(), b = load(folder, "b")](int64_t steps) {
    std::vector<at::Tensor> results;
    while (steps-- > 0) {
      at::Tensor x = start;
      for (int link = 0; link < 100; ++link) x = (x * w + b).tanh();
      const at::Tensor loss = x.sum();
      results = {loss, torch::autograd::grad({loss}, {w})[0]};
    }
    return results;
  };
}

std::vector<std::vector<double>> numbers_of(const std::vector<at::Tensor>& tensors) {
  std::vector<std::vector<double>> arrays;
  for (const at::Tensor& tensor : tensors) {
    const float* first = tensor.const_data_ptr<float>();
    arrays.emplace_back(first, first + tensor.numel());
  }
  return arrays;
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, Run (*)(const Folder&)> workloads = {{"add16", add16}, {"chain", chain}};
  if (argc != 4 || !workloads.contains(argv[1])) {
    std::cerr << "usage: libtorch add16|chain FOLDER THREADS\n";
    return EXIT_FAILURE;
  }
  at::set_num_threads(std::stoi(argv[3]));
  const Run run = workloads.at(argv[1])(argv[2]);
  std::vector<at::Tensor> results;
  reel::bench::serve(
      "LibTorch " TORCH_VERSION, [&](int64_t steps) { results = run(steps); }, [&] { return numbers_of(results); });
}
