// Flat lists of tensors, as the transforms and the graph ops' rules pass them around.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "reel/autograd/sources.h"
#include "reel/core/op.h"

namespace reel {

/// Concatenates lists.
std::vector<Tensor> joined(std::initializer_list<std::span<const Tensor>> lists);
inline Tensors as_results(std::span<const Tensor> list) { return {list.begin(), list.end()}; }

/// The inputs of a call from `first` on.
std::vector<Tensor> inputs_of(const Call& call, size_t first = 0);
std::vector<Tensor> inputs_of(const Vjp& v, size_t first = 0);

/// Adapts a function of tensors to take sources, all of which must be tensors.
detail::SourceFunction over_tensors(FlatFunction function);

/// A call's decomposition as a function of its inputs. It keeps a reference to the call.
FlatFunction decomposition_of(const Call& call);

/// The object among the attributes, if there is one and it is a `T`.
template <class T>
const T* object_as(const Attrs& attrs) {
  return attrs.has_object() ? dynamic_cast<const T*>(&attrs.object<AttrObject>()) : nullptr;
}

/// Whether the decomposition may stand in for a missing rule. It may not if the op has its own reverse rules for single
/// inputs, since those need not agree with the decomposition.
inline bool may_decompose(const Op& op) { return op.decompose && !op.vjp[0]; }

inline const TensorSpec& spec_of(const detail::Source& source) {
  return source.index() == 0 ? std::get<Tensor>(source).spec() : std::get<Variable>(source).spec();
}
Specs specs_of(const detail::Sources& sources);
Specs specs_of(std::span<const Tensor> tensors);

/// Throws unless every source is floating-point.
void require_differentiable(std::string_view caller, const detail::Sources& sources);

/// Throws unless `given` has the shapes, dtypes and devices of `expected`. `role` names a tensor in the message, such
/// as "tangent". An undefined tensor passes, and so does any tensor where an integer or a bool is expected.
void require_like(std::string_view caller, std::string_view role, std::span<const Tensor> given, const Specs& expected);

/// Replaces each undefined tensor by zeros of its spec.
std::vector<Tensor> filled(std::vector<Tensor> tensors, const Specs& specs);

}  // namespace reel
