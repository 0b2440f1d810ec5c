// Executable: machine code in memory that can run. No page is ever writable and executable at once.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace reel::cpu::jit {

/// Returns the address of a copy of the code, which lasts as long as the result. Equal code shares one copy. Returns
/// null if the host gives no executable memory.
std::shared_ptr<std::byte> make_executable(const std::string& code);

/// Whether the host has refused executable memory as a matter of policy.
bool is_execution_forbidden();

}  // namespace reel::cpu::jit
