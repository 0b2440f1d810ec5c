// Trains a small convolutional network on Fashion-MNIST, and prints its accuracy on the test set.
#include <fmt/format.h>

#include <cstdio>
#include <exception>
#include <functional>
#include <string>

#include "examples/datasets/fashion_mnist.h"
#include "examples/models/cnn.h"
#include "examples/support/progress.h"
#include "examples/support/training_options.h"
#include "reel/reel.h"

using namespace reel;
using namespace reel::examples;

namespace {

using BatchFunction = std::function<Tensor(const Tensor& images, const Tensor& labels)>;

double accuracy(const BatchFunction& count_correct, const LabelledImages& examples) {
  int64_t correct = 0;
  for (auto [images, labels] : data::Loader({examples.images, examples.labels}, {.shuffle = false})) {
    correct += count_correct(images, labels).item<int64_t>();
  }
  return static_cast<double>(correct) / static_cast<double>(examples.labels.size());
}

// Returns the accuracy on the test set after the last epoch.
double train(const Cnn& model, const FashionMnist& dataset, const TrainingOptions& options) {
  const data::Loader batches({dataset.train.images, dataset.train.labels}, {.batch_size = options.batch_size});
  optim::AdamW optimizer(model.parameters());
  optimizer.set_schedule(optim::cosine_decay(options.epochs * batches.size()));

  BatchFunction step = [&](const Tensor& images, const Tensor& labels) {
    return optimizer.minimize([&] { return nn::cross_entropy(model(images), labels); });
  };
  BatchFunction count_correct = [&](const Tensor& images, const Tensor& labels) {
    return sum(argmax(model(images), 1) == labels);
  };
  if (!options.eager) {
    // Each is compiled on its first call, and once more for the short last batch. The loop below stays as it is.
    step = trace(step);
    count_correct = trace(count_correct);
  }

  double test_accuracy = 0;
  for (int64_t epoch = 1; epoch <= options.epochs; ++epoch) {
    const std::string label = fmt::format("epoch {}/{}", epoch, options.epochs);
    Progress progress(label, batches.size());
    model.train();
    for (auto [images, labels] : batches) progress.advance(step(images, labels).item<double>());
    const double seconds = progress.seconds();

    model.eval();
    test_accuracy = accuracy(count_correct, dataset.test);
    fmt::print("{}: accuracy {:.4f}, trained in {:.1f} s\n", label, test_accuracy, seconds);
  }
  return test_accuracy;
}

}  // namespace

int main(int argc, char** argv) try {
  const TrainingOptions options = parse_training_options(argc, argv, "Trains a CNN on Fashion-MNIST.");
  if (options.threads) set_thread_count(*options.threads);
  set_default_device(options.device);  // The data, the model and the optimizer are all made there.
  random::seed(options.seed);

  const FashionMnist dataset = load_fashion_mnist(options.data);
  const Cnn model;
  fmt::print("test accuracy: {:.4f}\n", train(model, dataset, options));
} catch (const std::exception& error) {
  std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
  return 1;
}
