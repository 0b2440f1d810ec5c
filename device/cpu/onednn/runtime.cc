#include "reel/device/cpu/onednn/runtime.h"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <new>
#include <oneapi/dnnl/dnnl.hpp>
#include <set>
#include <string>
#include <utility>

#include "reel/core/allocator.h"
#include "reel/core/fail.h"
#include "reel/core/plan.h"
#include "reel/device/cpu/backend.h"
#include "reel/device/cpu/parallel.h"

namespace reel::cpu::onednn {
namespace {

constinit std::atomic<bool> alive = true;

// After this, plans and graphs are prepared again, with kernels that do not need oneDNN.
void shut_down() {
  if (alive.exchange(false)) invalidate_plans();
}

struct Seen {
  std::mutex mutex;
  std::set<std::pair<dnnl::primitive::kind, std::string>> implementations;
};

auto call_guarded(const Op& op, const auto& action) {
  if (!alive) fail("{}: the program is ending, and oneDNN has shut down", op.name);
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

bool multiplies_natively(DType dtype) {
  // Each of these numbers has the bits of the instruction sets that it includes.
  const auto needed = dtype == DType::bf16 ? dnnl_cpu_isa_avx512_core_bf16 : dnnl_cpu_isa_avx512_core_amx_fp16;
  return alive && (dnnl_get_effective_cpu_isa() & needed) == needed;
}

Kernel prepare_guarded(Kernel (*prepare_kernel)(KernelRequest&), KernelRequest& request) {
  if (!alive) return {};
  Kernel kernel = call_guarded(request.op, [&] { return prepare_kernel(request); });
  kernel.run = [prepare_kernel, run = std::move(kernel.run), threads = usable_threads(), op = &request.op,
                attrs = request.attrs, inputs = request.inputs, outputs = request.outputs](const Buffers& buffers) {
    call_guarded(*op, [&] {
      if (usable_threads() == threads) return run(buffers);
      // A primitive divides its work for a fixed number of threads. It gives wrong results with fewer, as inside a
      // parallel region of the host program. So it is created again for the present count.
      KernelRequest again{*op, attrs, inputs, outputs};
      const Kernel refitted = prepare_kernel(again);
      const Storage scratch = backend().allocator().allocate(refitted.scratch_bytes);
      refitted.run({buffers.inputs, buffers.outputs, scratch.data()});
    });
  };
  return kernel;
}

void watch_for_exit(const dnnl::primitive_desc_base& description) {
  static auto* const seen = new Seen;  // Never destroyed, so that it works at exit.
  const std::scoped_lock lock(seen->mutex);
  const auto [entry, is_new] = seen->implementations.emplace(description.get_kind(), description.impl_info_str());
  // Handlers and destructors run from the newest to the oldest.
  if (is_new && std::atexit(shut_down) != 0) {
    seen->implementations.erase(entry);
    throw std::bad_alloc();
  }
}

}  // namespace reel::cpu::onednn
