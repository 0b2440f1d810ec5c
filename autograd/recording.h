// Recording: the interceptor behind a GradientTape, and the History that it writes.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "reel/core/interceptor.h"
#include "reel/core/op.h"
#include "reel/core/variable.h"

namespace reel {

namespace inspection {
struct Origin;
}

/// The number of a value in a History. Values are numbered in the order of their creation.
using ValueId = int64_t;
inline constexpr ValueId no_value = -1;

struct RecordedCall {
  struct Input {
    ValueId id;    ///< no_value if no gradient flows to the input.
    Tensor saved;  ///< Undefined unless the op's rule reads it.
  };

  RecordedCall(const Call& call, ValueId first) : op(&call.op), attrs(call.attrs), first_output(first) {}

  const Op* op;
  Attrs attrs;
  InlineVector<Input, 2> inputs;
  InlineVector<Tensor, 1> outputs;             ///< One for each output; undefined unless the op's rule reads it.
  ValueId first_output;                        ///< The other outputs have the next numbers.
  const inspection::Origin* origin = nullptr;  ///< Known only under the NaN guard.
};

/// The attribute of a recorded call that stands for many ops, such as a compiled graph. It tells the tape what the tape
/// would have learnt from those ops.
struct ManyOps : AttrObject {
  /// The outputs that have a derivative with respect to the chosen inputs of the recorded call.
  virtual std::vector<bool> outputs_computed_from(const std::vector<bool>& chosen) const = 0;

  size_t result_count = 0;            ///< The other outputs are only saved for the derivative rule.
  std::vector<bool> tracked_outputs;  ///< Those that depend on a watched value.

  /// The results that other outputs are computed from. The recorded call has these as its last inputs too, so that its
  /// rule can add to the gradient of one that is a source.
  std::vector<size_t> reused_results;
};

/// An attribute with this base runs its op for a tape, since what it has to save depends on which inputs are tracked.
class RunsForTape {
 public:
  struct Result {
    std::shared_ptr<const ManyOps> attribute;
    Tensors outputs;
  };
  virtual Result run_for_tape(const Call& call, const std::vector<bool>& tracked) const = 0;

 protected:
  ~RunsForTape() = default;
};

/// What a tape has recorded: the calls in the order in which they ran, and the values that flow between them. The lists
/// are flat, so neither a backward pass nor destruction recurses. They are deques so that elements keep their addresses
/// while a persistent tape records its own backward pass.
struct History {
  std::deque<RecordedCall> calls;
  std::deque<TensorSpec> values;
};

/// Writes the calls that depend on a watched value into a History. A result carries its number as a mark, so an op
/// needs no look-up. Only tensors from before the tape are found in a table, since other threads may share them. A
/// result that depends on nothing watched has the mark no_value.
class Recording final : public Interceptor {
 public:
  explicit Recording(bool watch_variables) : watch_variables_(watch_variables) { attach(); }

  Tensors intercept(const Call& call) override;
  Tensor read(const Variable& variable) override;

  /// Returns the source's number. If it has none yet, starts watching it.
  ValueId watch(const Tensor& tensor);
  ValueId watch(const Variable& variable);

  /// Returns the source's number, or no_value if it is neither watched nor computed from a watched value.
  ValueId find(const Tensor& tensor) const;
  ValueId find(const Variable& variable);

  /// Whether the tensor is watched, or was made on this thread during the recording.
  bool has_seen(const Tensor& tensor) const;

  void pause() { ++pauses_; }
  void resume() { --pauses_; }

  History& history() { return history_; }

  /// Stops recording for good, releases the watched sources, and returns the history.
  History finish();

  bool watches_variables() const { return watch_variables_; }
  bool on_own_thread() const { return thread_ == std::this_thread::get_id(); }

 private:
  void see_constant(const Tensor& result) override { constants_.push_back(&result.node()); }
  void forget(const Variable& variable) override { variables_.erase(variable.id()); }

  Tensors pass_on(const Call& call) const;
  ValueId add_value(const TensorSpec& spec);
  void record(const Call& call, const InlineVector<ValueId, 4>& ids, Positions saved, const Tensors& outputs);
  Tensors record_many(const RunsForTape& ops, const Call& call, const InlineVector<ValueId, 4>& ids);

  History history_;
  // These hold their sources, so that no other tensor or Variable can take over an address.
  std::unordered_map<const void*, std::pair<Tensor, ValueId>> tensors_;
  std::unordered_map<const void*, std::pair<Variable, ValueId>> variables_;
  // The constants need not be held: a tensor that takes over such an address is also newer than the tape.
  std::vector<const void*> constants_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::atomic<int> pauses_ = 0;
  bool watch_variables_;
};

}  // namespace reel
