// A schedule: a graph as a list of prepared kernels, and the buffers that they read and write.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reel/core/backend.h"
#include "reel/graph/ir.h"

namespace reel::graph {

/// A run of outputs that are each the same memory as an input, and so replace it: Variables, and a loop's carries.
struct Overlay {
  size_t first_input = 0;
  size_t first_output = 0;
  size_t count = 0;

  std::optional<size_t> input_under(size_t output) const {
    if (output < first_output || output >= first_output + count) return std::nullopt;
    return first_input + output - first_output;
  }
};

struct Buffer {
  enum class Kind : uint8_t { input, output, constant, temporary };

  Kind kind;
  size_t position;  ///< Among the inputs, outputs or constants. Of a temporary, its offset in the arena.
  size_t bytes;
};

/// The first element of a tensor, `offset` bytes from the start of a buffer.
struct Place {
  size_t buffer;
  int64_t offset = 0;
};

struct Step {
  struct Output {
    size_t buffer;
    Positions may_overwrite = {};  ///< The inputs that it may lie over.
  };

  /// The call of a scatter, on placeholders.
  struct Scatter {
    Tensors inputs;
    Attrs attrs;
  };

  Kernel kernel;
  InlineVector<Place, 3> inputs;
  InlineVector<Output, 1> outputs;
  bool may_fail = false;
  bool runs_alone = false;    ///< It may use more than its buffers, such as a library's handle or another rank.
  size_t scratch_offset = 0;  ///< In the arena.
  std::optional<Scatter> scatter = {};

  /// Set for the last steps, which run only when one throws: the step, if it came before that, whose write it undoes.
  std::optional<size_t> undoes = {};
};

struct Schedule {
  /// An output of the graph. It fills a row-major temporary of its own, until plan_memory puts that in its place.
  struct Result {
    size_t output;
    size_t buffer;
    TensorSpec spec;
  };

  std::vector<Buffer> buffers;  ///< The graph's inputs come first.
  std::vector<Tensor> constants;
  std::vector<Step> steps;
  std::vector<Result> results;  ///< Without those that leave the input under them as it is.
  size_t arena_bytes = 0;
  bool side_by_side = false;  ///< Whether its device can run several steps at once.
};

/// A kernel that copies a step's input to its output.
Kernel copy_step(const TensorSpec& from, const TensorSpec& to);

/// Chooses every value's layout, and prepares the kernels. The inputs and the outputs are row-major.
Schedule choose_layouts(const Graph& graph, const Overlay& overlay);

/// Gives every temporary a place: in an output, over a buffer that has just been read for the last time, or in the
/// arena. Until every step that can fail has run, only a scatter writes over an input, and it can be undone.
void plan_memory(Schedule& schedule, const Overlay& overlay);

/// Once memory is planned: for each step, the earlier ones that write what it touches, or read what it writes.
Prerequisites find_prerequisites(const Schedule& schedule, const Overlay& overlay);

/// Then: moves each step that the device can join with an earlier one up to that, if its prerequisites come before it.
void join_steps(Schedule& schedule, const Overlay& overlay, Backend& backend);

}  // namespace reel::graph
