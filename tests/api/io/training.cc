#include "tests/api/io/training.h"

#include "reel/data/loader.h"
#include "reel/graph/trace.h"
#include "reel/io/checkpoint.h"
#include "reel/nn/dropout.h"
#include "reel/nn/linear.h"
#include "reel/nn/loss.h"
#include "reel/nn/sequential.h"
#include "reel/ops/random.h"
#include "reel/optim/adam.h"

namespace reel::testing {

void train(const std::filesystem::path& from, int steps, bool traced, const std::filesystem::path& to) {
  random::seed(1);
  const Tensor inputs = random::normal({26, 8}), labels = random::integers({26}, 0, 3);
  if (!from.empty()) random::seed(2);  // From here on, only the checkpoint can make a resumed run agree.
  const nn::Sequential model(nn::Linear(8, 64), nn::Dropout(0.25), nn::Linear(64, 3));
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 0.01});
  optimizer.set_schedule(optim::warmup(3, optim::cosine_decay(10)));
  const data::Loader loader({inputs, labels}, {.batch_size = 8});
  if (!from.empty()) io::load_checkpoint(from, model, optimizer, loader);

  const auto step = [&](const Tensor& x, const Tensor& y) {
    return optimizer.minimize([&] { return nn::cross_entropy(model(x), y); });
  };
  const auto traced_step = trace(step);
  for (int i = 0; i < steps; ++i) {
    const auto [x, y] = loader.next();
    traced ? traced_step(x, y) : step(x, y);
  }
  io::save_checkpoint(to, model, optimizer, loader);
}

}  // namespace reel::testing
