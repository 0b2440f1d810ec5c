// The gradient of each example's own loss, for a whole batch at once, and the clipped mean that private training takes.
#include <fmt/format.h>

#include <vector>

#include "examples/models/mlp.h"
#include "examples/support/run_example.h"
#include "reel/reel.h"

using namespace reel;

namespace {

constexpr int64_t batch_size = 64;
constexpr double largest_norm = 8;

void run() {
  const examples::Mlp model;
  const std::vector<Variable> parameters = model.parameters();
  const Tensor images = random::normal({batch_size, 784}), labels = random::integers({batch_size}, 0, 10);

  // Written for one example. The model reads the Variables that the first argument names.
  const auto loss = [&](const std::vector<Variable>&, const Tensor& image, const Tensor& label) {
    return nn::cross_entropy(model(image), label);
  };
  const auto per_example = trace(vmap(grad(loss), {.in_axes = {std::nullopt, 0, 0}}));
  const std::vector<Tensor> gradients = per_example(parameters, images, labels);

  Tensor squares = zeros({batch_size});
  for (const Tensor& gradient : gradients) squares += sum(square(flatten(gradient, 1)), 1);
  const Tensor norms = sqrt(squares);
  const Tensor shares = minimum(largest_norm / norms, 1) / batch_size;
  Tensor clipped_squares = zeros({});
  for (const Tensor& gradient : gradients) clipped_squares += sum(square(matmul(shares, flatten(gradient, 1))));
  fmt::print("norms of the {} gradients: {:.3f} to {:.3f}\n", batch_size, min(norms).item<double>(),
             max(norms).item<double>());
  fmt::print("norm of their mean, with each clipped to {}: {:.3f}\n", largest_norm,
             sqrt(clipped_squares).item<double>());

  Tensor difference = zeros({});
  for (int64_t i = 0; i < batch_size; ++i) {
    GradientTape tape;
    const std::vector<Tensor> alone = tape.gradient(loss(parameters, images[i], labels[i]), parameters);
    for (size_t k = 0; k < alone.size(); ++k) difference = maximum(difference, max(abs(alone[k] - gradients[k][i])));
  }
  fmt::print("largest difference from a loop over the examples: {:.1e}\n", difference.item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(argc, argv,
                               {.description = "Takes the per-example gradients of a perceptron.", .run = run});
}
