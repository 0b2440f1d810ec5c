#include "reel/core/variable.h"

#include <algorithm>
#include <mutex>
#include <ostream>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/core/holders.h"
#include "reel/core/interceptor.h"
#include "reel/core/lineage.h"
#include "reel/core/mode.h"
#include "reel/core/tensor_memory.h"
#include "reel/core/variable_lock.h"
#include "reel/core/write_guard.h"

namespace reel {
namespace {

constinit std::atomic<uint64_t> last_lineage = 0;

// The mark of a tensor that was read from a Variable. No interceptor has this number.
constexpr uint64_t read_from_variable = UINT64_MAX;

// No failed kernel has changed what a Variable holds, so assigning such a value needs no WriteGuard. That matters to
// code that puts an old value back: the guard would drop the write, and the old value would be lost.
bool is_known_good(const Tensor& value) {
  return std::ranges::count(value.node().marks, read_from_variable, &detail::Mark::interceptor) > 0;
}

}  // namespace

struct Variable::Slot {
  Slot(const Tensor& initial, bool wants_training)
      : spec(TensorSpec::row_major("Variable", initial.shape(), initial.dtype(), initial.device())),
        trainable(wants_training && is_floating(spec.dtype)),
        value(is_placeholder(initial) ? make_placeholder(spec) : storable(initial)) {}

  // A borrowed placeholder stands for a value that the ranks of a job hold in shards.
  void require_own(const char* caller) const {
    if (!is_placeholder(value) || !value.node().borrowed) [[likely]] {
      return;
    }
    fail(
        "{}: this Variable of {} is sharded between the ranks. Read it in `minimize` or in "
        "distributed::with_gathered_parameters, and write it with load_state_dict or distributed::load_checkpoint. "
        "shard_parameters with Sharding::optimizer makes it whole again",
        caller, spec);
  }

  // Shares the tensor's buffer if the buffer is row-major and Reel's own. A small part of a large buffer is copied
  // instead, so that the Variable does not keep the large buffer alive.
  Tensor storable(const Tensor& tensor) const {
    const detail::TensorNode& owner = tensor.node().owner();
    const bool shares = tensor.spec().same_layout(spec) && !owner.borrowed && owner.spec.bytes() <= spec.bytes();
    return shares ? make_view(tensor, spec, 0) : copy_as(tensor, spec);
  }

  // Takes the value of a storable tensor, unless a kernel before it turns out to have failed.
  void replace_unless_failed(WriteGuard& guard, const Tensor& changed) {
    Tensor next = is_sole_owner(value) ? value : allocate(spec);
    guard.replace(value.node().data, changed.node().data, next.node().data, spec.bytes());
    value = std::move(next);
  }

  TensorSpec spec;  // Its shape never changes.
  const bool trainable;
  const uint64_t lineage = trainable ? ++last_lineage : 0;
  Mode frozen{"frozen", 0};
  std::atomic<uint64_t> departures = 0;  // Counts the handles that were assigned another slot.
  std::recursive_mutex mutex;
  Tensor value;
};

Variable::Variable(const Tensor& initial, VariableOptions options)
    : slot_(std::make_shared<Slot>(initial, options.trainable)) {
  Interceptor::announce(*this, initial);
}

Variable Variable::without_value(const Shape& shape, DType dtype, Device device, VariableOptions options) {
  const Tensor nothing = make_placeholder(TensorSpec::row_major("Variable", shape, dtype, device));
  return Variable(std::make_shared<Slot>(nothing, options.trainable));
}

Variable& Variable::operator=(const Variable& other) noexcept {
  if (this == &other || slot_ == other.slot_) return *this;
  if (!Holders::Uncounted::is_active()) ++slot_->departures;
  slot_ = other.slot_;
  return *this;
}

Holders::Holders(const Variable& variable)
    : count_(variable.slot_.use_count()),
      departures_(variable.slot_->departures.load(std::memory_order_relaxed) + departures_of_any()) {}

uint64_t lineage_of(const Variable& variable) { return variable.slot_->lineage; }

const TensorSpec& Variable::spec() const { return slot_->spec; }

bool Variable::trainable() const { return slot_->trainable; }

void Variable::freeze(bool frozen) const { slot_->frozen.set(frozen ? 1 : 0); }

bool Variable::is_frozen() const { return slot_->frozen.get() != 0; }

Tensor Variable::value() const {
  if (Interceptor::any_active()) return Interceptor::Turn()->read(*this);
  const std::scoped_lock lock(slot_->mutex);
  slot_->require_own("value");
  Tensor value = make_alias(slot_->value);
  set_lineage(value, slot_->lineage);
  if (device() != Device::cpu()) value.node().marks.push_back({read_from_variable, 0});
  return value;
}

void Variable::assign(const Tensor& value) const {
  if (!value.spec().is_like(spec())) {
    fail("assign: cannot assign {} on {} to a Variable of {} on {}: a Variable keeps its shape, dtype and device",
         value.spec(), value.device(), spec(), device());
  }
  if (Interceptor::any_active()) return Interceptor::Turn()->write(*this, value);
  require_values("assign", value);
  Tensor stored = slot_->storable(value);
  const std::scoped_lock lock(slot_->mutex);
  slot_->require_own("assign");
  WriteGuard* const guard = WriteGuard::of(device());
  if (guard && has_value() && !is_known_good(value)) return slot_->replace_unless_failed(*guard, stored);
  slot_->value = std::move(stored);
}

void Variable::move_to(Device device) const {
  if (device == this->device()) return;
  if (Interceptor::any_active()) fail("move_to: cannot move {} while a tape records or a function is traced", spec());
  const std::scoped_lock lock(slot_->mutex);
  slot_->require_own("move_to");
  const TensorSpec moved{shape(), spec().strides, dtype(), device};
  slot_->value = has_value() ? placed_on(slot_->value, device) : make_placeholder(moved);
  slot_->spec.device = device;
}

void Variable::convert_to(DType dtype) const {
  if (!is_floating(dtype) || !is_floating(this->dtype())) {
    fail("convert_to: cannot convert a Variable of {} to {}: both must be floating-point", spec(), dtype);
  }
  if (dtype == this->dtype()) return;
  if (Interceptor::any_active()) {
    fail("convert_to: cannot convert {} while a tape records or a function is traced", spec());
  }
  const std::scoped_lock lock(slot_->mutex);
  slot_->require_own("convert_to");
  const TensorSpec converted{shape(), spec().strides, dtype, device()};
  slot_->value = has_value() ? copy_as(slot_->value, converted) : make_placeholder(converted);
  slot_->spec.dtype = dtype;
}

bool Variable::has_value() const {
  const std::scoped_lock lock(slot_->mutex);
  return !is_placeholder(slot_->value);
}

VariableLock::VariableLock(std::span<const Variable> variables) : variables_(variables) {
  InlineVector<std::recursive_mutex*, 3> mutexes;
  for (const Variable& variable : variables) mutexes.push_back(&variable.slot_->mutex);
  std::ranges::sort(mutexes);  // All threads lock in one order, so they cannot deadlock.
  for (std::recursive_mutex* mutex : mutexes) locks_.emplace_back(*mutex);
}

const Tensor& VariableLock::value(size_t i) const { return variables_[i].slot_->value; }

void VariableLock::replace(size_t i, Tensor value) const {
  Variable::Slot& slot = *variables_[i].slot_;
  slot.value = value.spec() == slot.spec ? std::move(value) : slot.storable(value);
}

void* VariableLock::own_memory(size_t i) const {
  require_values("Variable", value(i));
  if (!is_sole_owner(value(i))) replace(i, copy_as(value(i), variables_[i].spec()));
  return value(i).node().data;
}

Tensors update_variables(const Op& op, std::initializer_list<Variable> variables,
                         std::initializer_list<const Tensor*> other_inputs, const Attrs& attrs) {
  const auto run = [&](const auto& value_of, Positions donated, const auto& store) {
    InlineVector<const Tensor*, 8> inputs;
    for (size_t i = 0; i < variables.size(); ++i) inputs.push_back(value_of(i));
    for (const Tensor* input : other_inputs) inputs.push_back(input);
    Tensors results = dispatch(Call{op, inputs, attrs, donated});
    for (size_t i = 0; i < variables.size(); ++i) store(i, std::move(results[i]));
    return Tensors(results.begin() + variables.size(), results.end());
  };
  const VariableLock lock(variables);
  if (Interceptor::any_active()) {  // Interceptors must see the reads and the writes.
    const Tensors values(variables.begin(), variables.end());
    return run([&](size_t i) { return &values[i]; }, {},
               [&](size_t i, const Tensor& value) { variables.begin()[i].assign(value); });
  }
  const auto stored = [&](size_t i) { return &lock.value(i); };
  const Positions donated = Positions::first(variables.size());
  if (!WriteGuard::of(variables.begin()->device())) {
    return run(stored, donated, [&](size_t i, Tensor value) { lock.replace(i, std::move(value)); });
  }
  InlineVector<void*, 3> buffers;
  for (size_t i = 0; i < variables.size(); ++i) buffers.push_back(lock.own_memory(i));
  const WriteGuard::Scope scope({buffers.data(), buffers.size()});
  return run(stored, donated, [&](size_t i, const Tensor& value) {
    if (value.node().data != buffers[i]) variables.begin()[i].assign(value);
  });
}

std::string format_as(const Variable& variable) { return format_as(variable.value()); }

std::ostream& operator<<(std::ostream& out, const Variable& variable) { return out << variable.value(); }

}  // namespace reel
