// What the files of the emulated driver share.
#pragma once

#include <list>
#include <mutex>

#include "tests/gpu/emulator/emulator.h"

struct CUctx_st {  // NOLINT(readability-identifier-naming)
  size_t allocated = 0;
};

namespace emulator {

/// Every function of the driver holds this lock.
std::unique_lock<std::recursive_mutex> lock_driver();

/// Returns the calling thread's context. It is a misuse if there is none.
CUctx_st& current_context();

/// Runs all the work that is waiting.
void drain();

/// is_device_address says whether a word is an address on a device. `untagged` gives that address as the host sees it.
bool is_device_address(uint64_t word);
uint64_t untagged(uint64_t address);

/// cudaGraphSetConditional.
void set_condition(unsigned long long handle, unsigned value);

}  // namespace emulator
