#include "reel/core/tensor_memory.h"

#include "reel/core/allocator.h"
#include "reel/core/backend.h"
#include "reel/core/fail.h"

namespace reel {
namespace {

Tensor share_memory(const Tensor& source, const TensorSpec& spec, uint64_t spec_hash, int64_t offset) {
  detail::TensorNode& viewed = source.node();
  auto* node = new detail::TensorNode(spec, spec_hash);
  node->base = &viewed.owner();
  node->base->retain();
  node->data = static_cast<std::byte*>(viewed.data) + offset * static_cast<int64_t>(itemsize(spec.dtype));
  return Tensor(*node);
}

// The owner of one borrowed buffer.
struct Loan final : Storage::Owner {
  explicit Loan(std::shared_ptr<const void> given) : keeper(std::move(given)) {}
  void reclaim(void* /*data*/, size_t /*bytes*/) noexcept override { delete this; }

  std::shared_ptr<const void> keeper;
};

}  // namespace

Storage allocate_storage(const TensorSpec& spec) {
  try {
    return backend_for(spec.device).allocator().allocate(spec.bytes());
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(message("{}, for {}", error.what(), spec));
  }
}

Tensor borrow_memory(const TensorSpec& spec, const void* data, std::shared_ptr<const void> keeper) {
  auto* node = new detail::TensorNode(spec, spec.hash());
  Tensor tensor(*node);
  node->borrowed = true;
  if (spec.size() > 0) node->data = const_cast<void*>(data);  // A null address would mean a placeholder.
  node->storage = Storage(node->data, 0, *new Loan(std::move(keeper)));
  return tensor;
}

Tensor make_placeholder(const TensorSpec& spec) {
  auto* node = new detail::TensorNode(spec, spec.hash());
  node->data = nullptr;
  return Tensor(*node);
}

void throw_escaped(std::string_view caller, const Tensor& placeholder) {
  fail(
      "{}: {} has no values. If it is a parameter that was not initialised, load it first. If it is a placeholder that "
      "has escaped from a trace or a vmap, return it from the function, or in a trace assign it to a Variable",
      caller, placeholder.spec());
}

void require_readable(const Tensor& tensor) {
  if (!is_placeholder(tensor)) return;
  fail(
      "cannot read {} on the host: it is a placeholder, which has no values, while its function is traced or "
      "under vmap, or after it has escaped from there. Return the tensor instead of calling item() or to_vector(), and "
      "use cond or while_loop instead of a C++ branch or loop on it",
      tensor.spec());
}

Tensor make_view(const Tensor& source, const TensorSpec& spec, int64_t offset) {
  return share_memory(source, spec, spec.hash(), spec.size() == 0 ? 0 : offset);
}

Tensor make_alias(const Tensor& source) { return share_memory(source, source.spec(), source.node().spec_hash, 0); }

Tensor placed_on(const Tensor& source, Device device) {
  if (source.device() == device) return source;
  TensorSpec spec = source.spec();
  spec.lay_out(spec.axis_order());
  spec.device = device;
  return copy_as(source, spec);
}

Tensor copy_as(const Tensor& source, const TensorSpec& spec) {
  Tensor copy = allocate(spec);
  copy_elements(source.spec(), source.node().data, spec, copy.node().data);
  return copy;
}

}  // namespace reel
