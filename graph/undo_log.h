// UndoLog: lets a compiled graph write a part of a Variable in place, at any depth of control flow, and take the write
// back if a later kernel throws.
#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "reel/graph/pile.h"
#include "reel/graph/schedule.h"

namespace reel::graph {

/// While a log lives, the steps on its thread save what they overwrite in the tensors that it guards. A scatter saves
/// the elements that it changes. Once that has cost as much as saving the whole tensor, the log saves the whole tensor
/// and stops guarding it. So a log never costs more than a few times the writes, nor than two copies of the tensor.
class UndoLog {
 public:
  explicit UndoLog(Backend& backend);
  UndoLog(const UndoLog&) = delete;
  UndoLog& operator=(const UndoLog&) = delete;
  ~UndoLog();

  void guard(void* tensor) { spent_[tensor] = 0; }

  /// Gives every guarded tensor its old values.
  void roll_back() const;

  /// Makes a step report to its thread's log, if there is one, before it writes its output `output`, of `spec`.
  static void attach(Step& step, size_t output, const TensorSpec& spec);

 private:
  class Writer;

  // A run of a kernel that takes one write back.
  struct Entry {
    const Kernel* restore;
    std::array<const void*, 3> inputs;
    void* tensor;
    void* scratch;
  };

  UndoLog* outer_;
  Pile pile_;
  std::vector<Entry> entries_;
  std::unordered_map<void*, size_t> spent_;  // For each guarded tensor, the cost in bytes of its entries so far.
};

}  // namespace reel::graph
