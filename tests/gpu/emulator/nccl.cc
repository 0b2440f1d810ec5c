// libnccl. The collectives go through a folder that the ranks share. Each rank leaves its input there, and reads the
// other ranks' inputs.

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "reel/device/cuda/nccl/interface.h"
#include "tests/gpu/emulator/emulator.h"

using Bytes = std::vector<char>;

struct ncclComm {  // NOLINT(readability-identifier-naming)
  // All ranks' inputs.
  std::vector<Bytes> gather(const void* input, size_t bytes) {
    const auto file_of = [&, round = rounds++](int of) {
      return folder / (std::to_string(round) + "-" + std::to_string(of));
    };
    const std::filesystem::path draft = folder / std::to_string(rank);
    std::ofstream(draft, std::ios::binary)
        .write(emulator::host_address<char>(input, bytes), static_cast<std::streamsize>(bytes));
    std::filesystem::rename(draft, file_of(rank));
    std::vector<Bytes> all(size, Bytes(bytes));
    for (int other = 0; other < size; ++other) {
      while (!exists(file_of(other))) std::this_thread::sleep_for(std::chrono::microseconds(200));
      if (file_size(file_of(other)) != bytes) emulator::misuse("the ranks give NCCL different sizes");
      std::ifstream(file_of(other), std::ios::binary).read(all[other].data(), static_cast<std::streamsize>(bytes));
    }
    return all;
  }

  std::filesystem::path folder;
  int rank, size;
  int64_t rounds = 0;
};

namespace {

// Returns `f(T{})` for the C++ type of the elements. Integers are unsigned, so that their sums wrap.
auto with_type(ncclDataType_t type, const auto& f) {
  switch (type) {
    case ncclUint8: return f(uint8_t{});
    case ncclInt32:
    case ncclUint32: return f(uint32_t{});
    case ncclInt64:
    case ncclUint64: return f(uint64_t{});
    case ncclFloat32: return f(float{});
    case ncclFloat64: return f(double{});
  }
  emulator::misuse("this type of NCCL is not emulated");
}

size_t size_of(ncclDataType_t type) {
  return with_type(type, []<class T>(T) { return sizeof(T); });
}

template <class T>
void sum_as(const std::vector<Bytes>& all, size_t first, size_t count, void* output) {
  T* totals = emulator::host_address<T>(output, count);
  std::fill_n(totals, count, 0);
  for (const Bytes& bytes : all) {
    for (size_t i = 0; i < count; ++i) totals[i] += reinterpret_cast<const T*>(bytes.data())[first + i];
  }
}

// Sums `count` elements from the `first`, of inputs that have `total`.
ncclResult_t sum(const void* input, void* output, size_t total, size_t first, size_t count, ncclDataType_t type,
                 ncclComm* communicator, CUstream stream) {
  const auto add = with_type(type, []<class T>(T) { return &sum_as<T>; });
  emulator::enqueue(stream, [=] { add(communicator->gather(input, total * size_of(type)), first, count, output); });
  return ncclSuccess;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the emulator failed"; }
ncclResult_t ncclGroupStart() { return ncclSuccess; }
ncclResult_t ncclGroupEnd() { return ncclSuccess; }

ncclResult_t ncclGetVersion(int* version) {
  *version = 22809;
  return ncclSuccess;
}

// The id is the folder's name, in REEL_CACHE.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  ("nccl-" + std::to_string(getpid())).copy(id->bytes.data(), id->bytes.size() - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm** communicator, int size, ncclUniqueId id, int rank) {
  const char* cache = std::getenv("REEL_CACHE");
  if (!cache) emulator::misuse("REEL_CACHE is not set");
  *communicator = new ncclComm{std::filesystem::path(cache) / id.bytes.data(), rank, size};
  create_directories((*communicator)->folder);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t /*op*/,
                           ncclComm* communicator, CUstream stream) {
  return sum(input, output, count, 0, count, type, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t /*op*/,
                               ncclComm* communicator, CUstream stream) {
  return sum(input, output, count * communicator->size, count * communicator->rank, count, type, communicator, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm* communicator,
                           CUstream stream) {
  emulator::enqueue(stream, [=, bytes = count * size_of(type)] {
    char* place = emulator::host_address<char>(output, bytes * communicator->size);
    for (const Bytes& part : communicator->gather(input, bytes)) place = std::copy(part.begin(), part.end(), place);
  });
  return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                           ncclComm* communicator, CUstream stream) {
  emulator::enqueue(stream, [=, bytes = count * size_of(type)] {
    std::memcpy(emulator::host_address<char>(output, bytes), communicator->gather(input, bytes)[root].data(), bytes);
  });
  return ncclSuccess;
}
