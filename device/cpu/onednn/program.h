// Strings oneDNN primitives together into a kernel.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <string>
#include <vector>

#include "reel/core/backend.h"
#include "reel/ops/size2d.h"

namespace reel::cpu::onednn {

using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

const dnnl::engine& engine();

/// The attributes of every primitive: scratch memory comes from Reel's allocator, and f32 is never computed in a lower
/// precision.
dnnl::primitive_attr attributes();

/// Those attributes with a post-op that adds a tensor to the result. Pass that tensor as the argument `addend_role`.
dnnl::primitive_attr attributes_adding(const Desc& addend);
inline constexpr int addend_role = DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1;

inline Desc f32_desc(const Dims& dims, Tag tag) { return {dims, dnnl::memory::data_type::f32, tag}; }
inline dnnl::memory::data_type type_of(DType dtype) {
  using Type = dnnl::memory::data_type;
  return dtype == DType::bf16 ? Type::bf16 : dtype == DType::f16 ? Type::f16 : Type::f32;
}
inline Dims dims_of(const Shape& shape) { return {shape.begin(), shape.end()}; }
inline Dims dims_of(Size2d size) { return {size.height, size.width}; }

/// Requests a batch of images as channels-last, and returns its descriptor.
Desc channels_last(TensorSpec& images);

/// Which of a kernel's buffers an argument is in.
struct Place {
  enum class Kind : uint8_t { input, output, scratch };
  Kind kind;
  size_t position;  ///< In scratch memory, an offset in bytes.
};
inline Place input(size_t i) { return {Place::Kind::input, i}; }
inline Place output(size_t i) { return {Place::Kind::output, i}; }

struct Argument {
  int role;  ///< One of the DNNL_ARG_ constants. The primitive knows its layout.
  Place place;
};

class Program {
 public:
  /// Appends a primitive.
  void add(const dnnl::primitive_desc_base& description, std::vector<Argument> arguments);

  /// Scratch memory for one tensor.
  Place temporary(const Desc& desc) { return {Place::Kind::scratch, reserve_scratch(scratch_bytes_, desc.get_size())}; }

  /// Appends a copy from one layout to another.
  void reorder(const Desc& from, Place source, const Desc& to, Place destination);

  /// The kernel that runs the primitives in order.
  Kernel finish() &&;

 private:
  struct Step {
    dnnl::primitive primitive;
    std::vector<Place> places;
    std::vector<dnnl::memory> memories;
    std::vector<dnnl_exec_arg_t> arguments;
  };

  std::vector<Step> steps_;
  size_t scratch_bytes_ = 0;
  std::string implementation_;
};

}  // namespace reel::cpu::onednn
