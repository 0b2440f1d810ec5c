// The kernel of a user's own op. It calls the user's `compute` for each element of the first output.

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"

namespace reel::cuda {

Kernel prepare_source(Gpu& gpu, KernelRequest& request, const std::string& source) {
  const int64_t count = request.outputs[0].size();
  if (count == 0)
    fail("{}: a GPU runs `compute` for each element of the first output, which is empty; put a non-empty output first",
         request.op.name);
  Loop loop("custom_op", {count}, {0});
  loop.include("array.cuh");
  loop.define("#line 1 \"source\"\n" + source);
  loop.coordinate("element", 0);
  std::string arguments = "element";
  const auto pass = [&](const std::string& name, Place place, const TensorSpec& spec) {
    loop.pointer(name, place, {.dtype = spec.dtype});
    arguments += message(", reel::cuda::Array<{}{}, {}>{{{}, {}, {{", place.kind == Place::Kind::input ? "const " : "",
                         spec.dtype, spec.ndim(), name, loop.number(spec.size()));
    for (const int64_t size : spec.shape) arguments += loop.number(size) + ", ";
    arguments += "}}";
  };
  for (size_t i = 0; i < request.inputs.size(); ++i) pass(message("x{}", i), input(i), request.inputs[i]);
  for (size_t i = 0; i < request.outputs.size(); ++i) pass(message("y{}", i), output(i), request.outputs[i]);
  for (const int64_t attribute : request.attrs) arguments += ", " + loop.number(attribute);
  try {
    return loop.map(gpu, message("::compute({});", arguments));
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", request.op.name, error.what());
  }
}

}  // namespace reel::cuda
