#include "reel/device/cuda/jit/nvrtc.h"

#include <nvrtc.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/disk_cache.h"

#define REEL_TRY_NVRTC(name, ...) REEL_FUNCTION_IN(nvrtc_library(), name)(__VA_ARGS__)
#define REEL_NVRTC(name, ...) check(REEL_TRY_NVRTC(name, __VA_ARGS__), #name)

namespace reel::cuda {
namespace {

void check(nvrtcResult result, const char* function) {
  if (result != NVRTC_SUCCESS) fail("NVRTC failed in {}: {}", function, REEL_TRY_NVRTC(nvrtcGetErrorString, result));
}

std::vector<int> known_architectures() {
  int count = 0;
  REEL_NVRTC(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> architectures(count);
  REEL_NVRTC(nvrtcGetSupportedArchs, architectures.data());
  return architectures;
}

struct Target {
  explicit Target(int architecture) {
    int nearest = 0;
    for (const int known : known_architectures()) nearest = known <= architecture ? std::max(nearest, known) : nearest;
    machine_code = nearest == architecture;
    // With no contraction into FMA, a fused kernel rounds as its ops do one by one.
    options = {message("--gpu-architecture={}_{}", machine_code ? "sm" : "compute", nearest), "--std=c++17",
               "--fmad=false", "--device-as-default-execution-space"};
  }

  bool machine_code;
  std::vector<std::string> options;
};

using Program = std::shared_ptr<_nvrtcProgram>;

Program make_program(const std::string& source) {
  std::vector<const char*> names, texts;
  for (const auto [name, text] : headers()) {
    names.push_back(name);
    texts.push_back(text);
  }
  nvrtcProgram program = nullptr;
  REEL_NVRTC(nvrtcCreateProgram, &program, source.c_str(), "kernel.cu", static_cast<int>(names.size()), texts.data(),
             names.data());
  return {program, [](nvrtcProgram done) { REEL_TRY_NVRTC(nvrtcDestroyProgram, &done); }};
}

std::string fetch(const Program& program, auto get_size, auto get) {
  size_t size = 0;
  check(get_size(program.get(), &size), "measuring a result");
  std::string result(size, 0);
  check(get(program.get(), result.data()), "reading a result");
  return result;
}

}  // namespace

#define REEL_FETCH(program, what)                                         \
  fetch(program, REEL_FUNCTION_IN(nvrtc_library(), nvrtcGet##what##Size), \
        REEL_FUNCTION_IN(nvrtc_library(), nvrtcGet##what))

const Library& nvrtc_library() {
  static const auto* const instance = new Library("libnvrtc.so.13", "NVRTC of CUDA 13", "nvidia-cuda-nvrtc==13.*");
  return *instance;
}

std::string nvrtc_version() {
  int major = 0, minor = 0;
  REEL_NVRTC(nvrtcVersion, &major, &minor);
  return message("{}.{}", major, minor);
}

std::string compilation_key(const std::string& source, int architecture) {
  std::string key = "NVRTC " + nvrtc_version();
  for (const std::string& option : Target(architecture).options) key += " " + option;
  for (const auto [name, text] : headers()) key += message(" {}:{:x}", name, digest(text));
  return key + "\n" + source;
}

std::string compile(const std::string& source, int architecture) {
  static std::once_flag opened;
  std::call_once(opened, [] { nvrtc_library().open_companion("libnvrtc-builtins.so." + nvrtc_version()); });
  const Target target(architecture);
  std::vector<const char*> options;
  options.reserve(target.options.size());
  for (const std::string& option : target.options) options.push_back(option.c_str());
  const Program program = make_program(source);
  const nvrtcResult result =
      REEL_TRY_NVRTC(nvrtcCompileProgram, program.get(), static_cast<int>(options.size()), options.data());
  if (result != NVRTC_SUCCESS) {
    fail("NVRTC could not compile a kernel: {}\n{}\n{}", REEL_TRY_NVRTC(nvrtcGetErrorString, result),
         REEL_FETCH(program, ProgramLog).c_str(), source);
  }
  return target.machine_code ? REEL_FETCH(program, CUBIN) : REEL_FETCH(program, PTX);
}

}  // namespace reel::cuda
