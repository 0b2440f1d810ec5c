#include "tests/ops/table/rows.h"

#include "reel/core/dispatch.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/view.h"

namespace reel::testing {
namespace {

// In the samples the gates, and the parts of a state, have an axis of their own.
Tensor states(Inputs& x, RnnAttrs attrs) {
  Shape shape = x.shape(3);
  shape.insert(shape.begin(), x.shape(0)[0]);
  const Tensors inputs{flatten(x[0], 2), flatten(x[1], 0, 1), flatten(x[2]), flatten(x[3], 1), x[4]};
  return reshape(dispatch_all(prim::rnn, inputs, attrs)[0], shape);
}

constexpr Row table[] = {
    {"rnn/lstm", [](Inputs& x) { return states(x, {.is_lstm = true}); }},
    {"rnn/gru", [](Inputs& x) { return states(x, {.is_lstm = false}); }},
};

}  // namespace

std::span<const Row> recurrent_rows() { return table; }

}  // namespace reel::testing
