// A user's program: it trains a model, decomposes a matrix, and catches an error that the library throws.
#include <reel/reel.h>

#include <cstdlib>
#include <iostream>

namespace {

using namespace reel;

// No linear model gets all four of these right.
bool learns_exclusive_or() {
  const Tensor inputs = tensor({{0.0, 0.0}, {0.0, 1.0}, {1.0, 0.0}, {1.0, 1.0}});
  const Tensor labels = tensor({0, 1, 1, 0});
  const nn::Sequential model(nn::Linear(2, 32), nn::ReLU(), nn::Linear(32, 2));
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 0.02});
  for (int step = 0; step < 200; ++step) optimizer.minimize([&] { return nn::cross_entropy(model(inputs), labels); });

  const Tensor predictions = argmax(model(inputs), 1);
  std::cout << "predictions: " << predictions << "\n";
  return predictions.to_vector<int64_t>() == labels.to_vector<int64_t>();
}

// The matrix is large enough for LAPACK, which the library has to find.
bool finds_a_rank() { return linalg::matrix_rank(ones({67, 67})).item<int64_t>() == 1; }

bool catches_an_error() {
  try {
    matmul(ones({2, 3}), ones({4, 5}));
  } catch (const Error& error) {
    std::cout << "caught: " << error.what() << "\n";
    return true;
  }
  return false;
}

}  // namespace

int main() {
  try {
    return learns_exclusive_or() && finds_a_rank() && catches_an_error() ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return EXIT_FAILURE;
  }
}
