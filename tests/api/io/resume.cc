// Takes five more steps in a process of its own: `resume CHECKPOINT eager|traced cpu|cuda`.
#include <iostream>
#include <string_view>
#include <vector>

#include "reel/core/default_device.h"
#include "tests/api/io/training.h"

int main(int argc, char** argv) try {
  const std::vector<std::string_view> arguments(argv, argv + argc);
  if (arguments.at(3) == "cuda") reel::set_default_device(reel::Device::cuda());
  reel::testing::train(arguments.at(1), 5, arguments.at(2) == "traced", arguments.at(1));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
