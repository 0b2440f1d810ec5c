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
  matrix
};

struct Fault {
  FaultKind kind;
  long long index;
  long long axis;  ///< For FaultKind::matrix, this holds the linalg::Caller.
  long long size;
  unsigned claimed;  ///< Set by the one thread that writes the rest.
};

}  // namespace reel::cuda
