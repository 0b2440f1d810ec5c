// Trains a small convolutional network on Fashion-MNIST, and prints its accuracy on the test set. Under `mpirun`, the
// ranks divide each batch between them.
#include <fmt/format.h>

#include <filesystem>
#include <optional>
#include <string>

#include "examples/datasets/fashion_mnist.h"
#include "examples/models/cnn.h"
#include "examples/support/ranks.h"
#include "examples/support/run_example.h"
#include "examples/support/tracing.h"
#include "examples/support/training_run.h"
#include "reel/reel.h"

using namespace reel;
using namespace reel::examples;

namespace {

struct Options {
  std::filesystem::path data;
  int64_t epochs = 2;
  int64_t batch_size = 64;
  bool eager = false;
  TrainingOptions training;
};

void train(const Options& options) {
  const FashionMnist dataset = first_rank_first([&] { return load_fashion_mnist(options.data); });
  const Cnn model;
  const data::Loader batches({dataset.train.images, dataset.train.labels},
                             {.batch_size = options.batch_size, .shard = distributed::shard()});
  const Slice own(distributed::rank(), {}, distributed::world_size());
  const data::Loader test_batches({dataset.test.images[own], dataset.test.labels[own]}, {.shuffle = false});
  const int64_t steps = options.epochs * batches.size();
  auto optimizer = distributed::data_parallel(optim::AdamW(model.parameters(), {.learning_rate = 1e-3}));
  optimizer.set_schedule(optim::cosine_decay(steps));

  // Each is compiled on its first call, and once more for the short last batch.
  const auto step = traced_unless(options.eager, [&](const Tensor& images, const Tensor& labels) {
    return optimizer.minimize([&] { return nn::cross_entropy(model(images), labels); });
  });
  const auto count_correct = traced_unless(options.eager, [&](const Tensor& images, const Tensor& labels) {
    return sum(argmax(model(images), 1) == labels);
  });

  const auto evaluate = [&] {
    model.eval();
    distributed::broadcast_state(model);  // Each rank's batch norms have seen other examples.
    Tensor correct = tensor(0, DType::i64, Device::cpu());
    for (auto [images, labels] : test_batches) correct += count_correct(images, labels).to(Device::cpu());
    return distributed::all_reduce(correct).item<double>() / static_cast<double>(dataset.test.labels.size());
  };

  TrainingRun run(options.training, steps,
                  {{"--batch-size", options.batch_size}, {"the data", fingerprint(dataset.train.labels)}},
                  {model, optimizer, batches});
  std::optional<double> accuracy;
  while (batches.epoch() < options.epochs) {
    const std::string label = fmt::format("epoch {}/{}", batches.epoch() + 1, options.epochs);
    monitor::Progress progress = run.progress(label, batches.size(), batches.batch());
    model.train();
    for (auto [images, labels] : batches) run.end_step(step(images, labels), progress);
    const double seconds = progress.seconds();

    accuracy = evaluate();
    run.log("test/accuracy", *accuracy);
    fmt::print("{}: accuracy {:.4f}, trained in {:.1f} s\n", label, *accuracy, seconds);
  }
  run.finish();
  fmt::print("test accuracy: {:.4f}\n", accuracy ? *accuracy : evaluate());
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  return run_example(
      argc, argv,
      {.description = "Trains a CNN on Fashion-MNIST.",
       .options = {{"--data", &options.data, "The folder of the data set (default: find or download it)"},
                   {"--epochs", &options.epochs, "Passes over the training set"},
                   {"--batch-size", &options.batch_size, "Examples in each step, over all ranks"},
                   eager_option(options.eager)},
       .training = &options.training,
       .data_parallel = true,
       .run = [&] { train(options); }});
}
