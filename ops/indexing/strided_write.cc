#include "reel/ops/indexing/strided_write.h"

#include <vector>

#include "reel/core/backend.h"
#include "reel/core/dispatch.h"
#include "reel/ops/indexing.h"

namespace reel {
namespace {

// The attributes are the start, the count and the step of each axis.
std::vector<Index> slices_in(const Attrs& attrs) {
  std::vector<Index> slices;
  for (const int64_t* range = attrs.begin(); range != attrs.end(); range += 3) {
    const int64_t stop = range[0] + range[1] * range[2];
    slices.emplace_back(Slice(range[0], stop < 0 ? -INT64_MAX : stop, range[2]));
  }
  return slices;
}

Kernel prepare(Backend& backend, KernelRequest& request) {
  const TensorSpec &x = request.inputs[0], &value = request.inputs[1];
  TensorSpec& output = request.outputs[0];
  output.lay_out(x.axis_order());
  TensorSpec part{value.shape, output.strides, output.dtype, output.device};
  int64_t offset = 0;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    offset += request.attrs.begin()[3 * axis] * output.strides[axis] * static_cast<int64_t>(itemsize(x.dtype));
    part.strides[axis] *= request.attrs.begin()[3 * axis + 2];
  }
  auto run = [offset, copy = backend.prepare_copy(x, output).run,
              write = backend.prepare_copy(value, part).run](const Buffers& buffers) {
    if (buffers.inputs[0] != buffers.outputs[0]) copy(buffers);
    void* first = buffers.output<std::byte>(0) + offset;
    write({buffers.inputs + 1, &first, nullptr});
  };
  return {.run = std::move(run), .implementation = "copy"};
}

constexpr Op write_op{
    .name = "write_strided",
    .arity = 2,
    .infer = [](const Call& call) -> Specs { return {call.result(call[0].shape(), call[0].dtype())}; },
    .updates_first_input = true,
    .vjp = {[](Vjp& v) { return at(v.grad(), slices_in(v.attrs())).set(0); },
            [](Vjp& v) { return v.grad()[slices_in(v.attrs())]; }},
    .prepare = prepare,
};

}  // namespace

Tensor write_strided(const Tensor& x, std::span<const SliceAttrs> ranges, const Tensor& value, Positions donated) {
  Shape words;
  for (const SliceAttrs& range : ranges) {
    for (const int64_t word : {range.start, range.count, range.step}) words.push_back(word);
  }
  return std::move(dispatch(write_op, {&x, &value}, words, donated)[0]);
}

}  // namespace reel
