// A plug-in that trains a model, and keeps Reel's objects in static storage until the program ends.
#include <reel/reel.h>

#include <iostream>
#include <sstream>

namespace {

using namespace reel;

const Tensor inputs = random::normal({4096, 32});
const nn::Linear model(32, 32);
optim::Adam optimizer(model.parameters(), {.learning_rate = 0.05});
auto step = trace([](const Tensor& x) { return optimizer.minimize([&] { return nn::mse_loss(model(x), x); }); });
const data::Loader batches({inputs}, {.batch_size = 2048});

// It runs ops after the main thread's own objects have been destroyed.
struct Farewell {
  ~Farewell() {
    std::cout << "at exit: " << sum(matmul(ones({100, 200}), ones({200, 3}))) << ", of rank "
              << linalg::matrix_rank(ones({67, 67})) << '\n';
  }
} const farewell;

}  // namespace

extern "C" bool train() {
  if (linalg::matrix_rank(inputs).item<int64_t>() != 32) return false;
  Tensor loss;
  for (int i = 0; i < 100; ++i) loss = step(batches.next()[0]);
  try {
    io::load_npy("absent.npy");
  } catch (const Error& error) {
    std::cout << (std::ostringstream() << "caught: " << error.what() << ", and the loss is " << loss).str() << '\n';
    return loss.item<double>() < 0.01;
  }
  return false;
}
