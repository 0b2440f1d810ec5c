#include "reel/device/cpu/onednn/runtime.h"

#include <oneapi/dnnl/dnnl.hpp>

#include "reel/core/allocator.h"
#include "reel/core/fail.h"
#include "reel/device/cpu/backend.h"
#include "reel/device/cpu/onednn/lifetime.h"
#include "reel/device/cpu/parallel.h"

namespace reel::cpu::onednn {
namespace {

auto guarded(const Op& op, const auto& action) {
  if (!is_alive()) fail("{}: the program is ending, and oneDNN has shut down", op.name);
  const ThreadScope threads;
  try {
    return action();
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) throw OutOfMemory(message("{}: oneDNN ran out of memory", op.name));
    fail("{}: oneDNN failed: {}", op.name, error.what());
  }
}

}  // namespace

std::string version() {
  const dnnl::version_t* found = dnnl::version();
  return message("{}.{}.{}", found->major, found->minor, found->patch);
}

Kernel prepare(Kernel (*prepare_kernel)(KernelRequest&), KernelRequest& request) {
  Kernel kernel = guarded(request.op, [&] { return prepare_kernel(request); });
  kernel.run = [prepare_kernel, run = std::move(kernel.run), threads = usable_threads(), op = &request.op,
                attrs = request.attrs, inputs = request.inputs, outputs = request.outputs](const Buffers& buffers) {
    guarded(*op, [&] {
      if (usable_threads() == threads) return run(buffers);
      // A primitive divides its work for a fixed number of threads, and is wrong with fewer, as inside a parallel
      // region of the host program.
      KernelRequest again{*op, attrs, inputs, outputs};
      const Kernel refitted = prepare_kernel(again);
      const Storage scratch = backend().allocator().allocate(refitted.scratch_bytes);
      refitted.run({buffers.inputs, buffers.outputs, scratch.data()});
    });
  };
  return kernel;
}

}  // namespace reel::cpu::onednn
