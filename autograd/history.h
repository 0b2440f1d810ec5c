// What a tape has recorded: the calls in the order in which they ran, and the values that flow between them.
#pragma once

#include <cstdint>
#include <deque>

#include "reel/core/op.h"

namespace reel {

namespace inspection {
struct Origin;
}

/// The number of a value in a History. Numbers rise in the order in which the values came to be.
using ValueId = int64_t;
inline constexpr ValueId no_value = -1;

struct RecordedCall {
  struct Input {
    ValueId id;    ///< no_value if no gradient flows to it.
    Tensor saved;  ///< Undefined unless the op's rule reads it.
  };

  RecordedCall(const Call& call, ValueId first) : op(&call.op), attrs(call.attrs), first_output(first) {}

  const Op* op;
  Attrs attrs;
  InlineVector<Input, 2> inputs;
  InlineVector<Tensor, 1> outputs;             ///< One for each output; undefined unless the op's rule reads it.
  ValueId first_output;                        ///< The others follow it.
  const inspection::Origin* origin = nullptr;  ///< Known only under the NaN guard.
};

/// Flat, so that neither a backward pass nor destruction recurses. Its elements keep their addresses while it grows,
/// as it does when a persistent tape records its own backward pass.
struct History {
  std::deque<RecordedCall> calls;
  std::deque<TensorSpec> values;
};

}  // namespace reel
