// A user's optimised program with a fault deep inside its traced training step. It knows nothing of the debugging
// tools, which environment_test.cc switches on.
#include <reel/reel.h>

#include <iostream>

using namespace reel;

namespace {

struct Magnitude : nn::Module {
  static constexpr int line = __LINE__ + 2;
  Tensor operator()(const Tensor& x) const {
    const Tensor root = sqrt(relu(x));  // Its derivative at 0 is infinite.
    return root + x;
  }
};

}  // namespace

int main() try {
  std::cout << "planted at line " << Magnitude::line << '\n';
  const nn::Sequential model(nn::Linear(3, 8), nn::Sequential(nn::Linear(8, 8), Magnitude()), nn::Linear(8, 2));
  optim::AdamW optimizer(model.parameters());
  const auto step = trace([&](const Tensor& x, const Tensor& labels) {
    return optimizer.minimize([&] { return nn::cross_entropy(model(x), labels); });
  });
  for (int i = 0; i < 3; ++i) step(random::normal({4, 3}), tensor({0, 1, 1, 0}));
  std::cout << "finished\n";
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
