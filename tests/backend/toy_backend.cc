#include "tests/backend/toy_backend.h"

#include <algorithm>
#include <functional>
#include <new>

#include "reel/core/allocator.h"
#include "reel/core/fail.h"
#include "reel/ops/internal/primitives.h"

namespace reel::toy {
namespace {

constexpr size_t memory_size = size_t{1} << 20;

class Allocator final : public CachingAllocator {
 public:
  Allocator() : CachingAllocator(device, memory_size) {}

 private:
  static constexpr std::align_val_t alignment{64};

  void* system_allocate(size_t bytes) noexcept override { return operator new(bytes, alignment, std::nothrow); }
  void system_free(void* data, size_t /*bytes*/) noexcept override { operator delete(data, alignment); }
};

void copy_inverted(const void* source, void* destination, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(source);
  std::transform(first, first + bytes, static_cast<std::byte*>(destination), [](std::byte byte) { return ~byte; });
}

// A tensor in the device's memory. Its elements are read and written as doubles.
struct Array {
  double get(const Shape& index) const {
    double result = 0;
    with_element([&](auto element) {
      copy_inverted(address(index), &element, sizeof element);
      result = static_cast<double>(element);
    });
    return result;
  }

  void set(const Shape& index, double value) const {
    with_element([&](auto element) {
      element = static_cast<decltype(element)>(value);
      copy_inverted(&element, address(index), sizeof element);
    });
  }

  void add(const Shape& index, double value) const { set(index, get(index) + value); }

  void for_each_index(const std::function<void(const Shape&)>& visit) const {
    Shape index = spec.shape;
    for (int64_t position = 0; position < spec.size(); ++position) {
      for (int64_t axis = spec.ndim() - 1, rest = position; axis >= 0; rest /= spec.shape[axis--]) {
        index[axis] = rest % spec.shape[axis];
      }
      visit(index);
    }
  }

  void fill(const std::function<double(const Shape&)>& element) const {
    for_each_index([&](const Shape& index) { set(index, element(index)); });
  }

  // The array broadcasts to the shape that `index` belongs to.
  std::byte* address(const Shape& index) const {
    int64_t offset = 0;
    for (int64_t axis = -spec.ndim(); axis < 0; ++axis) {
      if (spec.shape[axis] > 1) offset += index[axis] * spec.strides[spec.ndim() + axis];
    }
    return static_cast<std::byte*>(data) + offset * static_cast<int64_t>(itemsize(spec.dtype));
  }

  void with_element(const auto& use) const {
    if (spec.dtype == DType::boolean) return use(false);
    if (spec.dtype == DType::i64) return use(int64_t{0});
    if (spec.dtype == DType::f32) return use(0.0F);
    if (spec.dtype == DType::f64) return use(0.0);
    fail("{} cannot hold {}", device, spec);
  }

  TensorSpec spec;
  void* data;
};

using Inputs = std::vector<Array>;
using Body = void (*)(const Inputs& in, const Array& out, const Attrs& attrs);

void copy(const Inputs& in, const Array& out, const Attrs& /*attrs*/) {
  out.fill([&](const Shape& index) { return in[0].get(index); });
}

void negate(const Inputs& in, const Array& out, const Attrs& /*attrs*/) {
  out.fill([&](const Shape& index) { return -in[0].get(index); });
}

template <class Formula>
void combine(const Inputs& in, const Array& out, const Attrs& /*attrs*/) {
  out.fill([&](const Shape& index) { return Formula()(in[0].get(index), in[1].get(index)); });
}

void add_up(const Inputs& in, const Array& out, const Attrs& attrs) {
  const auto reduction = attrs.as<ReduceAttrs>();
  out.fill([](const Shape&) { return 0; });
  in[0].for_each_index([&](const Shape& index) {
    Shape kept;
    for (int64_t axis = 0; axis < index.ndim(); ++axis) {
      if (reduction.keepdims || !reduction.axes.has(axis)) kept.push_back(index[axis]);
    }
    out.add(kept, in[0].get(index));
  });
}

// The product of two matrices, plus a third input if there is one.
void multiply_matrices(const Inputs& in, const Array& out, const Attrs& /*attrs*/) {
  out.fill([&](const Shape& index) {
    double total = in.size() > 2 ? in[2].get(index) : 0;
    for (int64_t k = 0; k < in[0].spec.shape[1]; ++k) total += in[0].get({index[0], k}) * in[1].get({k, index[1]});
    return total;
  });
}

// The element of input 0 that the indices in input 1 select at `index`.
Shape selected(const Inputs& in, Shape index, const Attrs& attrs) {
  const int64_t axis = attrs.as<GatherAttrs>().axis;
  const auto position = static_cast<int64_t>(in[1].get(index));
  if (position < 0 || position >= in[0].spec.shape[axis]) fail("index {} is out of range on {}", position, device);
  index[axis] = position;
  return index;
}

void look_up(const Inputs& in, const Array& out, const Attrs& attrs) {
  out.fill([&](const Shape& index) { return in[0].get(selected(in, index, attrs)); });
}

// The output may be the first input, so every index is checked before the first write.
template <auto Write>
void update(const Inputs& in, const Array& out, const Attrs& attrs) {
  in[1].for_each_index([&](const Shape& index) { selected(in, index, attrs); });
  copy(in, out, attrs);
  in[1].for_each_index([&](const Shape& index) { (out.*Write)(selected(in, index, attrs), in[2].get(index)); });
}

constexpr std::pair<const Op*, Body> bodies[] = {
    {&prim::astype, copy},
    {&prim::contiguous, copy},
    {&prim::negative, negate},
    {&prim::add, combine<std::plus<>>},
    {&prim::subtract, combine<std::minus<>>},
    {&prim::multiply, combine<std::multiplies<>>},
    {&prim::less, combine<std::less<>>},
    {&prim::sum, add_up},
    {&prim::matmul, multiply_matrices},
    {&fused::matmul_add, multiply_matrices},
    {&prim::gather, look_up},
    {&prim::scatter, update<&Array::set>},
    {&prim::scatter_add, update<&Array::add>},
};

Kernel kernel_of(std::string_view name, Body body, const Specs& inputs, const TensorSpec& output, const Attrs& attrs) {
  return {.run = [=](const Buffers& buffers) {
    Inputs in;
    for (size_t i = 0; i < inputs.size(); ++i) in.push_back({inputs[i], const_cast<void*>(buffers.inputs[i])});
    body(in, {output, buffers.outputs[0]}, attrs);
    ++launches()[std::string(name)];
  }};
}

class ToyBackend final : public Backend {
 public:
  CachingAllocator& allocator() override { return allocator_; }
  size_t capacity() const override { return memory_size; }

  Kernel prepare(KernelRequest& request) override {
    for (const auto& [op, body] : bodies) {
      if (op == &request.op) return kernel_of(op->name, body, request.inputs, request.outputs[0], request.attrs);
    }
    return {};
  }

  Kernel prepare_copy(const TensorSpec& from, const TensorSpec& to) override {
    return kernel_of("copy", copy, {from}, to, {});
  }

  bool prefers(const Op& fused_op, DType /*dtype*/) const override { return &fused_op == answers().preferred; }
  bool can_fuse(const Op& op, DType /*operand*/, DType /*result*/) const override {
    return answers().can_fuse && op.elementwise;
  }
  bool is_asynchronous() const override { return answers().is_asynchronous; }

  void transfer(Device from, const void* source, Device to, void* destination, size_t bytes) override {
    if (from == to) return Backend::transfer(from, source, to, destination, bytes);
    copy_inverted(source, destination, bytes);
  }

  bool holds(const void* flag) override {
    return Array{{.dtype = DType::boolean}, const_cast<void*>(flag)}.get({}) != 0;
  }

 private:
  Allocator allocator_;
};

}  // namespace

Answers& answers() {
  static Answers instance;
  return instance;
}

std::map<std::string, int>& launches() {
  static std::map<std::string, int> instance;
  return instance;
}

Backend& backend() {
  static auto* const instance = new ToyBackend;  // Never destroyed, since the engine keeps some tensors until exit.
  return *instance;
}

}  // namespace reel::toy
