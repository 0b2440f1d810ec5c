#include "reel/graph/undo_log.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/plan.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

constinit thread_local UndoLog* current_log = nullptr;

// Making an entry takes about as long as copying this many bytes.
constexpr size_t entry_cost = 512;

// The kernels that save and restore the elements which one scatter changes.
struct ScatteredElements {
  explicit ScatteredElements(const Step::Scatter& scatter) {
    // The indices are kept too, but only one position of each axis along which they are broadcast.
    const TensorSpec& indices = scatter.inputs[1].spec();
    TensorSpec distinct = indices;
    for (int64_t axis = 0; axis < indices.ndim(); ++axis) {
      if (indices.strides[axis] == 0) distinct.shape[axis] = std::min<int64_t>(indices.shape[axis], 1);
    }
    TensorSpec kept = distinct;
    kept.lay_out_row_major();
    keep_indices = copy_step(distinct, kept);
    index_bytes = kept.bytes();
    for (int64_t axis = 0; axis < indices.ndim(); ++axis) {
      if (indices.strides[axis] == 0) kept.strides[axis] = 0;
    }
    kept.shape = indices.shape;

    Plan gather = with_call(prim::gather, std::span(scatter.inputs).first(2), scatter.attrs, make_plan);
    const Tensors restoring{scatter.inputs[0], make_placeholder(kept), make_placeholder(gather.outputs[0].spec)};
    restore = with_call(prim::scatter, restoring, scatter.attrs, make_plan).kernel;
    save = std::move(gather.kernel);
    value_bytes = gather.outputs[0].bytes;
  }

  Kernel keep_indices, save, restore;
  size_t index_bytes, value_bytes;
};

}  // namespace

// What one output of a step tells the log.
class UndoLog::Writer {
 public:
  Writer(const Step& step, size_t output, const TensorSpec& spec)
      : output_(output),
        passed_on_(step.outputs[output].passes_on),
        bytes_(spec.bytes()),
        copy_(copy_step(spec, spec)) {
    if (step.scatter && step.outputs[output].may_overwrite.has(0)) elements_.emplace(*step.scatter);
  }

  void before_writing(UndoLog& log, const Buffers& buffers) const {
    void* const tensor = buffers.outputs[output_];
    const auto guarded = log.spent_.find(tensor);
    if (guarded == log.spent_.end()) return;
    if (passed_on_ && buffers.inputs[*passed_on_] == tensor) return;  // The steps of its bodies report their writes.
    if (elements_ && buffers.inputs[0] == tensor && guarded->second + elements_->value_bytes <= bytes_) {
      guarded->second += elements_->value_bytes + elements_->index_bytes + entry_cost;
      return save_elements(log, buffers);
    }
    void* const saved = log.pile_.take(bytes_);
    copy_.run({&tensor, &saved, nullptr});
    log.entries_.push_back({&copy_, {saved}, tensor, nullptr});
    log.spent_.erase(guarded);
  }

 private:
  void save_elements(UndoLog& log, const Buffers& buffers) const {
    const auto& [keep_indices, save, restore, index_bytes, value_bytes] = *elements_;
    void *const indices = log.pile_.take(index_bytes), *const values = log.pile_.take(value_bytes);
    void* const scratch = log.pile_.take(std::max(save.scratch_bytes, restore.scratch_bytes));
    try {
      save.run({buffers.inputs, &values, scratch});
    } catch (const Error&) {
      return;  // The scatter throws for the same index, in its own name, before it writes.
    }
    keep_indices.run({buffers.inputs + 1, &indices, nullptr});
    log.entries_.push_back({&restore, {buffers.inputs[0], indices, values}, buffers.outputs[0], scratch});
  }

  size_t output_;
  std::optional<size_t> passed_on_;
  size_t bytes_;
  Kernel copy_;
  std::optional<ScatteredElements> elements_;
};

UndoLog::UndoLog(Backend& backend) : outer_(current_log), pile_(backend) { current_log = this; }

UndoLog::~UndoLog() { current_log = outer_; }

void UndoLog::roll_back() const {
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    entry->restore->run({entry->inputs.data(), &entry->tensor, entry->scratch});
  }
}

void UndoLog::attach(Step& step, size_t output, const TensorSpec& spec) {
  const auto writer = std::make_shared<const Writer>(step, output, spec);
  step.kernel.run = [writer, run = std::move(step.kernel.run)](const Buffers& buffers) {
    if (current_log) writer->before_writing(*current_log, buffers);
    run(buffers);
  };
}

}  // namespace reel::graph
