// The part of NCCL 2 that Reel calls. It is declared here so that a build needs no more than the CUDA toolkit.
#pragma once

#include <cuda.h>

#include <array>
#include <cstddef>
#include <string>

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size)
extern "C" {

struct ncclComm;
struct ncclUniqueId {
  std::array<char, 128> bytes;
};
enum ncclResult_t : int { ncclSuccess = 0 };
enum ncclRedOp_t : int { ncclSum = 0 };
enum ncclDataType_t : int {
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat32 = 7,
  ncclFloat64 = 8
};

const char* ncclGetErrorString(ncclResult_t result);
ncclResult_t ncclGetVersion(int* version);
ncclResult_t ncclGroupStart();
ncclResult_t ncclGroupEnd();
ncclResult_t ncclGetUniqueId(ncclUniqueId* id);
ncclResult_t ncclCommInitRank(ncclComm** communicator, int size, ncclUniqueId id, int rank);
ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm* communicator, CUstream stream);
ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm* communicator, CUstream stream);
ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm* communicator,
                           CUstream stream);
ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                           ncclComm* communicator, CUstream stream);
}
// NOLINTEND(readability-identifier-naming, performance-enum-size)

namespace reel::cuda {

class Library;

/// Opens NCCL on first use. Throws if the library is missing.
const Library& nccl_library();

/// Such as "2.28.9".
std::string nccl_version();

}  // namespace reel::cuda
