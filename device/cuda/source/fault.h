// How a kernel reports a bad value, since it cannot throw. Both the host and the kernels compile this file.
#pragma once

namespace reel::cuda {

enum class FaultKind : long long {
  none,
  gather_index,
  scatter_index,
  scatter_add_index,
  scatter_max_index,
  label,
  gather_label,
  floor_divide,
  remainder,
  power,
  fit,
  unsigned_fit,
  matrix,
  other_rank
};

/// The record of an error, in the host's memory.
struct Fault {
  FaultKind kind;
  long long index;
  long long axis;  ///< For FaultKind::matrix, this holds the linalg::Caller.
  long long size;
};

/// Where a kernel reports an error.
struct Alarm {
  /// In the GPU's memory. The one thread that sets it writes the record. It stays set until the host has thrown the
  /// error; see core/write_guard.h.
  unsigned* word;
  Fault* record;
};

}  // namespace reel::cuda
