// oneDNN makes its static objects on first use. At exit it destroys them before any of the host's that are older, whose
// destructors may still run ops.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

namespace reel::cpu::onednn {

/// To be called once such a primitive has been made, since the first of each implementation brings new static objects.
void watch_for_exit(const dnnl::primitive_desc_base& description);

/// False from just before the first of those is destroyed.
bool is_alive();

}  // namespace reel::cpu::onednn
