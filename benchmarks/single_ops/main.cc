// Reel's side of benchmarks/compare-ops: `single-ops [OP...]`. peers/libtorch_ops.cc has the same ops.
#include <reel/reel.h>

#include <exception>

#include "benchmarks/single_ops/sweep.h"

namespace reel::bench {
namespace {

Ops<Tensor> ops_on(const Elements& elements) {
  const Shape shape{elements.rows, elements.columns};
  const Tensor x = from_vector(elements.values, shape), y = x * x, places = from_vector(elements.places, shape);
  const Tensor row = y[0], column = contiguous(y[{Slice(), Slice(0, 1)}]), rows = places[{Slice(), 0}] % elements.rows;
  return {
      {"add", [=] { return x + y; }},
      {"relu", [=] { return relu(x); }},
      {"exp", [=] { return exp(x); }},
      {"tanh", [=] { return tanh(x); }},
      {"add-row", [=] { return x + row; }},
      {"add-column", [=] { return x + column; }},
      {"transpose", [=] { return contiguous(transpose(x)); }},
      {"sum", [=] { return sum(x); }},
      {"sum-axis-0", [=] { return sum(x, 0); }},
      {"sum-axis-1", [=] { return sum(x, 1); }},
      {"max-axis-0", [=] { return max(x, 0); }},
      {"max-axis-1", [=] { return max(x, 1); }},
      {"softmax", [=] { return softmax(x, 1); }},
      {"take-rows", [=] { return take(x, rows, 0); }},
      {"gather", [=] { return gather(x, places, 1); }},
      {"scatter-add", [=] { return scatter_add(x, places, y, 1); }},
      {"sort", [=] { return sort(x, 1); }},
  };
}

// It depends on the order of the elements too.
double checksum(const Tensor& result) {
  return sum(abs(flatten(result).astype(DType::f64)) * (arange(result.size()) % 7 + 1)).item<double>();
}

}  // namespace
}  // namespace reel::bench

int main(int argc, char** argv) try {
  reel::bench::sweep({argv + 1, argv + argc}, reel::bench::ops_on, reel::bench::checksum);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
