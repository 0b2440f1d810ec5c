// Compiling a graph: it becomes a Schedule, a list of prepared kernels and their buffers, and then a single kernel.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reel/core/backend.h"
#include "reel/graph/ir.h"

namespace reel::graph {

/// The outputs of a graph that alias its inputs, and so overwrite them.
struct Overlay {
  enum class Kind : uint8_t {
    variables,  ///< Each output is at its input's address. If a kernel throws, the inputs keep their values.
    operands,   ///< Of a branch. In each run, an output is at its input's address, or has memory of its own.
    carries,    ///< Likewise, but an output that would have to be copied over its input stays apart from it.
  };

  size_t first_input = 0;
  size_t first_output = 0;
  size_t count = 0;
  Kind kind = Kind::variables;

  /// Instead of `count` consecutive outputs and inputs: for each output, its input.
  std::vector<std::optional<size_t>> listed = {};

  /// The input that an output aliases, if any.
  std::optional<size_t> input_under(size_t output) const {
    if (!listed.empty()) return listed[output];
    if (output < first_output || output >= first_output + count) return std::nullopt;
    return first_input + output - first_output;
  }
};

struct Buffer {
  enum class Kind : uint8_t { input, output, constant, temporary };

  Kind kind;
  size_t position;  ///< Its position among the inputs, outputs or constants; for a temporary, its offset in the arena.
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
    Positions may_overwrite = {};  ///< The inputs whose memory this output may reuse.

    /// An input that the output starts as, and may reuse too. Only the steps of the kernel's bodies then write it.
    std::optional<size_t> passes_on = {};

    /// Whether the device has a WriteGuard, but the kernel would write this output in spite of it.
    bool ignores_guard = false;
  };

  /// The arguments of a scatter, as placeholders. The UndoLog needs them to prepare the kernels that undo it.
  struct Scatter {
    Tensors inputs;
    Attrs attrs;
  };

  Kernel kernel;
  InlineVector<Place, 3> inputs;
  InlineVector<Output, 1> outputs;
  bool may_fail = false;
  size_t scratch_offset = 0;  ///< In the arena.
  std::optional<Scatter> scatter = {};

  /// Whether the kernel may cost much less in place, because it changes only a part of an input.
  bool updates = false;

  /// Whether the kernel can throw even on an asynchronous device.
  bool may_fail_on_host = false;
};

struct Schedule {
  /// An output of the graph. It has a row-major temporary to itself, until plan_memory moves it to the output buffer.
  struct Result {
    size_t output;
    size_t buffer;
    TensorSpec spec;
  };

  std::vector<Buffer> buffers;  ///< The graph's inputs come first.
  std::vector<Tensor> constants;
  std::vector<Step> steps;
  std::vector<Result> results;  ///< Omits a Variable that keeps its value.
  size_t arena_bytes = 0;
  bool side_by_side = false;  ///< Whether the device can overlap steps.

  std::vector<size_t> apart = {};    ///< The carries' outputs that must not alias their inputs after all.
  std::vector<size_t> guarded = {};  ///< The outputs that an UndoLog has to guard, during the first `unsafe_steps`.
  size_t unsafe_steps = 0;           ///< The number of steps up to the last that can fail.
};

/// A kernel that copies a step's input to its output.
Kernel copy_step(const TensorSpec& from, const TensorSpec& to);

/// The kernel of a control-flow op, which runs its compiled bodies in its scratch memory. Its inputs and outputs are
/// row-major.
struct ControlKernel {
  Kernel kernel = {};
  std::vector<bool> written = {};                     ///< For each output. The other outputs need no memory.
  std::vector<std::optional<size_t>> passes_on = {};  ///< For each output, as in Step::Output.
};

/// The kernel writes at least the outputs that are `used`.
ControlKernel prepare_control_flow(Device device, const Node& node, const std::vector<bool>& used);

/// Chooses every value's layout, and prepares the kernels. The inputs and the outputs are row-major.
Schedule choose_layouts(const Graph& graph, const Overlay& overlay);

/// The layouts that the kernels would give the graph's outputs, if those did not have to be row-major.
Specs output_layouts(const Graph& graph);

/// Places every temporary: in an output, in a buffer that has just been read for the last time, or in the arena. Until
/// every step that can fail has run, only updates may overwrite a Variable, and a synchronous device can undo them.
void plan_memory(Schedule& schedule, const Overlay& overlay);

/// For each step, the earlier steps that write what it touches, or read what it writes. A step that overwrites an input
/// of the graph also waits for the steps that can fail. Memory must be planned first.
Prerequisites find_prerequisites(const Schedule& schedule, const Overlay& overlay);

/// Merges each step into an earlier step that the device can join it with, if its prerequisites all come before that
/// earlier step. Memory must be planned first.
void join_steps(Schedule& schedule, const Overlay& overlay, Backend& backend);

/// Runs all the stages above, and returns the whole graph as one kernel. Its inputs and outputs are the graph's, in
/// row-major order, and its scratch memory is the arena. Running it dispatches no op and infers no shape. `apart`
/// receives Schedule::apart.
Kernel compile(const Graph& graph, const Overlay& overlay = {}, std::vector<size_t>* apart = nullptr);

}  // namespace reel::graph
