#include "reel/ops/internal/numbers.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "reel/core/default_device.h"
#include "reel/core/dispatch.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/operand.h"

namespace reel {

// Holds either f64 values that are ready, or an op to run on other recipes. Most recipes are never followed, so only
// ops on single numbers run at once, and the others wait.
struct detail::Recipe {
  Tensor ready = {};
  const Op* op = nullptr;
  Attrs attrs = {};
  std::vector<std::shared_ptr<const Recipe>> inputs = {};
  size_t waiting_ops = 0;
};

namespace {

using detail::Recipe;

// 0-d tensors.

template <class T>
Tensor holding(T value, DType dtype = dtype_of<T>()) {
  Tensor tensor = allocate({.dtype = dtype});
  std::memcpy(tensor.node().data, &value, sizeof value);
  return tensor;
}

Tensor on_host(const Scalar& number, DType dtype) {
  if (dtype == DType::f32) return holding(static_cast<float>(number.real()));
  if (dtype == DType::f64) return holding(number.real());
  switch (kind_of(dtype)) {
    case DTypeKind::boolean: return holding(number.real() != 0);
    case DTypeKind::integer: return holding(number.integer(), dtype);  // Little-endian: the low bytes come first.
    case DTypeKind::floating: break;
  }
  return copy_as(holding(number.real()), {.dtype = dtype});
}

// A cache of the numbers that were last sent to devices, so that the constants in a loop's body are sent only once.
class RecentNumbers {
 public:
  Tensor on(Device device, const Tensor& number) {
    const TensorSpec spec{.dtype = number.dtype(), .device = device};
    uint64_t bits = 0;
    std::memcpy(&bits, number.node().data, spec.bytes());
    const std::scoped_lock lock(mutex_);
    Entry& entry = entries_[hash_combine(hash_combine(spec.hash(), bits), bits >> 32) % entries_.size()];
    if (!entry.tensor.defined() || entry.bits != bits || entry.tensor.spec() != spec) {
      entry = {bits, copy_as(number, spec)};
    }
    return make_alias(entry.tensor);
  }

 private:
  struct Entry {
    uint64_t bits = 0;
    Tensor tensor;
  };

  std::mutex mutex_;
  std::array<Entry, 1024> entries_;
};

// Recipes.

// A waiting op keeps its bool and integer inputs alive, so a recipe with more waiting ops is followed at once.
constexpr size_t max_waiting_ops = 16;

// Runs an op without regard to recipes.
Tensor run_plain(const Call& call) { return std::move(dispatch(call)[0]); }

Tensor run_plain(const Op& op, const Tensors& inputs, const Attrs& attrs = {}) {
  return std::move(dispatch_all(op, inputs, attrs)[0]);
}

Tensor follow(const Recipe& recipe) {
  if (!recipe.op) return recipe.ready;
  Tensors inputs;
  for (const auto& input : recipe.inputs) inputs.push_back(follow(*input));
  return run_plain(*recipe.op, inputs, recipe.attrs);
}

// `result` must be a new tensor that no caller has seen yet.
Tensor with_recipe(Tensor result, Recipe recipe) {
  if (recipe.waiting_ops > max_waiting_ops) recipe = {.ready = follow(recipe)};
  result.node().recipe = std::make_shared<const Recipe>(std::move(recipe));
  return result;
}

// An integer result in a dtype that C++ numbers have gets an empty recipe. Any other result gets none.
Tensor marked_exact(Tensor result) {
  const bool is_exact = result.dtype() == DType::i64 || result.dtype() == DType::u64;
  return is_exact ? with_recipe(std::move(result), {}) : std::move(result);
}

// Converts an f32 tensor to f64 by following its recipe. Derivatives flow as through an ordinary conversion.
Tensor widened(const Tensor& x) {
  const Tensor values = follow(*x.node().recipe);
  if (!Interceptor::any_active()) return make_alias(values);
  return run_plain(overwrite_op, {values, run_plain(prim::astype, {x}, DTypeAttr(DType::f64))});
}

bool is_ready_number(const Tensor* x) { return x->ndim() == 0 && has_recipe(*x) && !x->node().recipe->op; }

Tensor run_in_f64(const Call& call) {
  Tensors inputs;
  for (const Tensor* x : call.inputs) inputs.push_back(x->dtype() == DType::f32 ? widened(*x) : *x);
  Tensor exact = run_plain(call.op, inputs, call.attrs);
  if (exact.dtype() != DType::f64) return with_recipe(std::move(exact), {});
  return with_recipe(run_plain(prim::astype, {exact}, DTypeAttr(DType::f32)), {.ready = exact});
}

// Borrowed memory may change, or be freed, once the program has dropped the tensor. So no op on it may wait.
bool is_borrowed(const Tensor& x) { return x.node().owner().borrowed; }

// Runs a call, and records it as its result's recipe.
Tensor run_and_record(const Call& call) {
  // The recipe holds every input that is not f32, so those inputs must not donate their buffers.
  Positions held;
  Recipe recipe{.op = &call.op, .attrs = call.attrs, .waiting_ops = 1};
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const bool is_exact = call[i].dtype() != DType::f32;
    if (is_exact) held = held | Positions::only(i);
    recipe.inputs.push_back(is_exact ? std::make_shared<const Recipe>(Recipe{.ready = call[i]})
                                     : call[i].node().recipe);
    recipe.waiting_ops += is_borrowed(call[i]) ? max_waiting_ops : recipe.inputs.back()->waiting_ops;
  }
  if (&call.op == &prim::astype) recipe.attrs = DTypeAttr(DType::f64);
  Tensor result = run_plain(Call{call.op, call.inputs, call.attrs, call.donated.without(held)});
  if (result.dtype() == DType::f32) return with_recipe(std::move(result), std::move(recipe));
  return marked_exact(std::move(result));
}

Tensor convert(const Call& call) {
  const Tensor& x = call[0];
  const DType dtype = call.attrs.as<DTypeAttr>();
  if (x.dtype() == DType::f32) return dtype == DType::f64 ? widened(x) : run_plain(call);
  if (dtype != DType::f32 || x.ndim() > 0) return run_and_record(call);
  return with_recipe(run_plain(call), {.ready = run_plain(prim::astype, {x}, DTypeAttr(DType::f64))});
}

// A user's custom op may not run in f64, and nextafter would take a different step there.
bool passes_recipes_on(const Op& op) { return &op != &prim::nextafter && std::ranges::count(prim::all(), &op) > 0; }

// A number as a 0-d tensor, with a recipe if the dtype is f32, i64 or u64.
Tensor number_with_recipe(const Scalar& number, DType dtype, Device device) {
  Tensor result = scalar_tensor(number, dtype, device);
  if (dtype == DType::f32) return with_recipe(std::move(result), {.ready = scalar_tensor(number, DType::f64, device)});
  return marked_exact(std::move(result));
}

// `mask.astype(dtype)`, for bools that are about to meet a number, as in `mask * 0.1`.
Tensor mask_with_recipe(const Tensor& mask, DType dtype) {
  return with_call(prim::astype, {&mask, 1}, DTypeAttr(dtype), convert);
}

}  // namespace

Tensor scalar_tensor(const Scalar& number, DType dtype, Device device) {
  if (device == Device::cpu()) return on_host(number, dtype);
  static auto* const recent = new RecentNumbers;  // Never destroyed, so that it works at exit.
  return recent->on(device, on_host(number, dtype));
}

void Operand::replace_with(DType dtype, const Tensor& partner) {
  if (number_) {
    const bool meets_tensor = partner.defined() && partner.dtype() == dtype && !has_recipe(partner);
    const Device device = partner.defined() ? partner.device() : default_device();
    owned_ = (meets_tensor ? scalar_tensor : number_with_recipe)(*number_, dtype, device);
  } else if (tensor().dtype() == DType::boolean && (!partner.defined() || has_recipe(partner))) {
    owned_ = mask_with_recipe(tensor(), dtype);
  } else {
    owned_ = tensor().astype(dtype);
  }
  borrowed_ = nullptr;
  number_.reset();
}

Tensor detail::dispatch_with_recipes(const Call& call) {
  const auto ends_recipes = [](const Tensor* x) { return !has_recipe(*x) && x->dtype() != DType::boolean; };
  if (std::ranges::any_of(call.inputs, ends_recipes) || !passes_recipes_on(call.op)) return run_plain(call);
  if (&call.op == &prim::astype) return convert(call);
  const bool runs_now = call.op.elementwise && std::ranges::all_of(call.inputs, is_ready_number);
  return runs_now ? run_in_f64(call) : run_and_record(call);
}

}  // namespace reel
