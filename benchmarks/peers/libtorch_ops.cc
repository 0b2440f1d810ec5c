// LibTorch's side of benchmarks/compare-ops, with the ops of single_ops/main.cc; and a plain copy, for the bandwidth.
#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>
#include <malloc.h>

#include "benchmarks/single_ops/sweep.h"

namespace {

using at::Tensor;

reel::bench::Ops<Tensor> ops_on(reel::bench::Elements elements) {
  const std::vector shape{elements.rows, elements.columns};
  const Tensor x = at::from_blob(elements.values.data(), shape, at::kFloat).clone(), y = x * x,
               copy = at::empty_like(x);
  const Tensor places = at::from_blob(elements.places.data(), shape, at::kLong).clone();
  const Tensor row = y[0], column = y.narrow(1, 0, 1).contiguous(), rows = places.select(1, 0) % elements.rows;
  return {
      {"copy", [=] { return copy.copy_(x); }},
      {"add", [=] { return x + y; }},
      {"relu", [=] { return x.relu(); }},
      {"exp", [=] { return x.exp(); }},
      {"tanh", [=] { return x.tanh(); }},
      {"add-row", [=] { return x + row; }},
      {"add-column", [=] { return x + column; }},
      {"transpose", [=] { return x.t().contiguous(); }},
      {"sum", [=] { return x.sum(); }},
      {"sum-axis-0", [=] { return x.sum(0); }},
      {"sum-axis-1", [=] { return x.sum(1); }},
      {"max-axis-0", [=] { return x.amax(0); }},
      {"max-axis-1", [=] { return x.amax(1); }},
      {"softmax", [=] { return x.softmax(1); }},
      {"take-rows", [=] { return x.index_select(0, rows); }},
      {"gather", [=] { return x.gather(1, places); }},
      {"scatter-add", [=] { return x.scatter_add(1, places, y); }},
      {"sort", [=] { return std::get<0>(x.sort(1)); }},
  };
}

double checksum(const Tensor& result) {
  return (result.flatten().to(at::kDouble).abs() * (at::arange(result.numel()) % 7 + 1)).sum().item<double>();
}

}  // namespace

int main(int argc, char** argv) {
  // LibTorch has no cache of buffers, so with malloc's defaults it would be timed on its page faults.
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_MMAP_MAX, 0);
  const c10::InferenceMode fastest;
  reel::bench::sweep({argv + 1, argv + argc}, ops_on, checksum);
}
