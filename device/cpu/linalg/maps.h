// Eigen's view of Reel's memory.
#pragma once

#include <Eigen/Core>

#include "reel/device/cpu/linalg/decompositions.h"

namespace reel::cpu::dense {

using Matrix = Eigen::MatrixXd;

inline Eigen::Map<const Matrix> map(Input a) { return {a.data, a.rows, a.columns}; }
inline Eigen::Map<Matrix> map(Output a) { return {a.data, a.rows, a.columns}; }

}  // namespace reel::cpu::dense
