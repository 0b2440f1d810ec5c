// The boundary around oneDNN: its threads, its exceptions, and its shutdown at exit.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <string>

#include "reel/core/backend.h"

namespace reel::cpu::onednn {

/// Calls `prepare_kernel` and wraps its kernel, so that oneDNN uses Reel's thread count and throws only Error. Returns
/// no kernel once oneDNN has shut down.
Kernel prepare_guarded(Kernel (*prepare_kernel)(KernelRequest&), KernelRequest& request);

/// prepare_guarded, in the form that a KernelEntry takes.
template <Kernel (*Prepare)(KernelRequest&)>
Kernel guarded(KernelRequest& request) {
  return prepare_guarded(Prepare, request);
}

/// Call this after creating any primitive. The first primitive of each implementation creates static objects in oneDNN.
/// At exit, those are destroyed before the host program's older static objects, whose destructors may still run ops. So
/// Reel stops using oneDNN just before the first of them is destroyed.
void watch_for_exit(const dnnl::primitive_desc_base& description);

/// Whether the processor has instructions that multiply matrices of f16 or of bf16 faster than those of f32.
bool multiplies_natively(DType dtype);

/// Such as "3.13.4".
std::string version();

}  // namespace reel::cpu::onednn
