// The loop workloads in plain C++: `plain WORKLOAD FOLDER THREADS`, as comparison/peers.py describes. It has one
// thread.
#include <cstdlib>
#include <iostream>
#include <vector>

#include "benchmarks/peers/plain_loops.h"
#include "benchmarks/peers/protocol.h"

int main(int argc, char** argv) {
  using namespace reel::bench;
  if (argc != 4 || !plain::workloads().contains(argv[1])) {
    std::cerr << "usage: plain WORKLOAD FOLDER THREADS\n";
    return EXIT_FAILURE;
  }
  const plain::Step step = plain::workloads().at(argv[1])(argv[2]);
  std::vector<plain::Array> results;
  const auto run = [&](int64_t steps) {
    while (steps-- > 0) step(results);
  };
  serve("plain C++ at -O3 -march=native", run, [&] { return results; });
}
