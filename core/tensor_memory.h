// How the engine makes tensors: new memory, views of old memory, and the test for reusing a buffer.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "reel/core/tensor.h"

namespace reel {

/// Device memory for the elements of a tensor that is too large for its node.
Storage allocate_storage(const TensorSpec& spec);

/// A tensor with uninitialised elements. The caller fills them before anyone else sees the tensor. `spec` is dense.
inline Tensor allocate(const TensorSpec& spec, uint64_t spec_hash, size_t bytes) {
  auto* node = new detail::TensorNode(spec, spec_hash);
  Tensor tensor(*node);
  if (bytes > detail::TensorNode::payload_bytes || spec.device != Device::cpu()) {
    node->storage = allocate_storage(spec);
    node->data = node->storage.data();
  }
  return tensor;
}
inline Tensor allocate(const TensorSpec& spec) { return allocate(spec, spec.hash(), spec.bytes()); }

/// A tensor over someone else's memory, which the engine only reads. `data` is aligned to the dtype. `keeper` is
/// released with the last tensor that uses the memory.
Tensor borrow_memory(const TensorSpec& spec, const void* data, std::shared_ptr<const void> keeper);

/// A tensor that has a spec but no elements, as a traced function's arguments and results are.
Tensor make_placeholder(const TensorSpec& spec);
inline bool is_placeholder(const Tensor& tensor) { return tensor.node().data == nullptr; }

[[noreturn]] void throw_escaped(std::string_view caller, const Tensor& placeholder);

/// Returns the address of a tensor's elements. Throws if the tensor is a placeholder.
inline void* require_values(std::string_view caller, const Tensor& tensor) {
  if (is_placeholder(tensor)) [[unlikely]] {
    throw_escaped(caller, tensor);
  }
  return tensor.node().data;
}

/// Throws if the tensor is a placeholder, with advice for a user who tried to read it on the host.
void require_readable(const Tensor& tensor);

/// A tensor over the memory of `source`, starting `offset` elements after its first.
Tensor make_view(const Tensor& source, const TensorSpec& spec, int64_t offset);

/// The same elements as a new tensor, which no interceptor has seen.
Tensor make_alias(const Tensor& source);

/// Whether nothing but this one handle can reach the tensor's memory.
inline bool is_sole_owner(const Tensor& tensor) {
  const detail::TensorNode& owner = tensor.node().owner();
  return tensor.node().is_unique() && owner.is_unique() && !owner.borrowed;
}

/// The tensor's values in new memory with the dtype, the device and the dense layout of `spec`. No interceptor sees
/// this.
Tensor copy_as(const Tensor& source, const TensorSpec& spec);

/// The tensor itself if it is on `device`, and otherwise a copy_as that keeps the order of its axes in memory.
Tensor placed_on(const Tensor& source, Device device);

}  // namespace reel
