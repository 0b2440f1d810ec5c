#include "reel/device/cpu/onednn/program.h"

#include <cstdlib>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/onednn/runtime.h"

namespace reel::cpu::onednn {
namespace {

constexpr size_t primitive_footprint = size_t{128} << 10;  // Mostly generated code.

void* address(Place place, const Buffers& buffers) {
  if (place.kind == Place::Kind::input) return const_cast<void*>(buffers.inputs[place.position]);
  if (place.kind == Place::Kind::output) return buffers.outputs[place.position];
  return static_cast<std::byte*>(buffers.scratch) + place.position;
}

}  // namespace

const dnnl::engine& engine() {
  static const auto* const instance = [] {
    // Plans keep their primitives, so oneDNN's own cache only has to share primitives between threads and graphs. At
    // its default size, the cache holds 270 MiB of AVX2 code for wide images. A size that the user has set is left
    // alone.
    if (dnnl::get_primitive_cache_capacity() == 1024 && !getenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY")) {
      dnnl::set_primitive_cache_capacity(256);
    }
    return new dnnl::engine(dnnl::engine::kind::cpu, 0);  // Outlives every kernel.
  }();
  return *instance;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr attr;
  attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attr.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attr;
}

dnnl::primitive_attr attributes_adding(const Desc& addend) {
  dnnl::post_ops after;
  after.append_binary(dnnl::algorithm::binary_add, addend);
  dnnl::primitive_attr attr = attributes();
  attr.set_post_ops(after);
  return attr;
}

Desc channels_last(TensorSpec& images) {
  lay_out_channels_last(images);
  return {dims_of(images.shape), type_of(images.dtype), Tag::nhwc};
}

void Program::add(const dnnl::primitive_desc_base& description, std::vector<Argument> arguments) {
  if (const Desc scratchpad = description.scratchpad_desc(); scratchpad.get_size() > 0) {
    arguments.push_back({DNNL_ARG_SCRATCHPAD, temporary(scratchpad)});
  }
  Step step{dnnl::primitive(description.get())};
  watch_for_exit(description);
  for (const auto [role, place] : arguments) {
    step.places.push_back(place);
    step.memories.emplace_back(description.query_md(dnnl::query::exec_arg_md, role), engine(), nullptr);
    step.arguments.push_back({role, step.memories.back().get()});
  }
  steps_.push_back(std::move(step));
  if (description.get_kind() != dnnl::primitive::kind::reorder) implementation_ = description.impl_info_str();
}

void Program::reorder(const Desc& from, Place source, const Desc& to, Place destination) {
  add(dnnl::reorder::primitive_desc(engine(), from, engine(), to, attributes()),
      {{DNNL_ARG_FROM, source}, {DNNL_ARG_TO, destination}});
}

Kernel Program::finish() && {
  const size_t footprint = steps_.size() * primitive_footprint;
  auto run = [steps = std::move(steps_), stream = dnnl::stream(engine())](const Buffers& buffers) {
    for (const Step& step : steps) {
      for (size_t i = 0; i < step.places.size(); ++i) {
        step.memories[i].set_data_handle(address(step.places[i], buffers));
      }
      dnnl::error::wrap_c_api(dnnl_primitive_execute(step.primitive.get(), stream.get(),
                                                     static_cast<int>(step.arguments.size()), step.arguments.data()),
                              "could not execute a primitive");
    }
  };
  return {std::move(run), scratch_bytes_, footprint, std::move(implementation_)};
}

}  // namespace reel::cpu::onednn
