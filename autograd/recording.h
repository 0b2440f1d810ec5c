// The interceptor behind a GradientTape.
#pragma once

#include <atomic>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "reel/autograd/history.h"
#include "reel/core/interceptor.h"
#include "reel/core/variable.h"

namespace reel {

/// Writes the calls that depend on a watched value into a History. A result carries its number as a mark, so an op
/// costs no look-up; only what was made before the tape, and may be shared with other threads, is found in a table.
/// A result that depends on nothing watched has the mark no_value.
class Recording final : public Interceptor {
 public:
  explicit Recording(bool watch_variables) : watch_variables_(watch_variables) { attach(); }

  Tensors intercept(const Call& call) override;
  Tensor read(const Variable& variable) override;

  /// Gives the source's number, and watches it if it has none.
  ValueId watch(const Tensor& tensor);
  ValueId watch(const Variable& variable);

  /// Gives no_value for what is not watched, and was not computed from something that is.
  ValueId find(const Tensor& tensor) const;
  ValueId find(const Variable& variable);

  /// Whether the tensor was made while this recorded, on its thread, or is watched.
  bool has_seen(const Tensor& tensor) const;

  void pause() { ++pauses_; }
  void resume() { --pauses_; }

  History& history() { return history_; }

  /// Stops for good, lets go of all that it holds, and hands over the history.
  History finish();

  bool watches_variables() const { return watch_variables_; }
  bool on_own_thread() const { return thread_ == std::this_thread::get_id(); }

 private:
  void see_constant(const Tensor& result) override { constants_.push_back(&result.node()); }
  void forget(const Variable& variable) override { variables_.erase(variable.id()); }

  Tensors pass_on(const Call& call) const;
  ValueId add_value(const TensorSpec& spec);
  void record(const Call& call, const InlineVector<ValueId, 4>& ids, Positions saved, const Tensors& outputs);

  History history_;
  // The sources are held so that their addresses stay their own.
  std::unordered_map<const void*, std::pair<Tensor, ValueId>> tensors_;
  std::unordered_map<const void*, std::pair<Variable, ValueId>> variables_;
  // These need not be held: a tensor that takes over such an address is new too.
  std::vector<const void*> constants_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::atomic<int> pauses_ = 0;
  bool watch_variables_;
};

}  // namespace reel
