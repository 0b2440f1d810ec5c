// Where NVIDIA's libraries are found. Each case has a file name of its own, since a library stays open.
#include "reel/device/cuda/runtime/library.h"

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <map>
#include <optional>

#include "tests/api/files.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

namespace fs = std::filesystem;

// A machine whose variables all point into a temporary folder.
class Host {
 public:
  Host() {
    for (const char* name : {"CUDA_HOME", "CUDA_PATH", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PATH", "HOME"}) {
      earlier_[name] = getenv(name) ? std::optional<std::string>(getenv(name)) : std::nullopt;
      setenv(name, (folder.path() / name).c_str(), 1);
    }
    setenv("PATH", ("/nowhere:" + (folder.path() / "python/bin").string()).c_str(), 1);
    folder.write("python/bin/python3", "");
    folder.write("CONDA_PREFIX/conda-meta/history", "");
  }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host() {
    for (const auto& [name, value] : earlier_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  std::string install(const fs::path& file) const {
    return fs::canonical(folder.write(file, contents_of("tests/gpu/jit/libmock.so")));
  }

  TemporaryFolder folder;

 private:
  std::map<std::string, std::optional<std::string>> earlier_;
};

TEST_CASE_METHOD(Host, "a library is taken from the first of the documented places that has it") {
  const std::vector<fs::path> places{"CUDA_HOME/lib64",
                                     "CUDA_PATH/lib",
                                     "PYTHONPATH/nvidia/nccl/lib",
                                     "VIRTUAL_ENV/lib/python3.12/site-packages/nvidia/cu13/lib",
                                     "CONDA_PREFIX/lib",
                                     "CONDA_PREFIX/lib/python3.11/site-packages/nvidia/cudnn/lib",
                                     "python/lib/python3.13/dist-packages/nvidia/cudnn/lib",
                                     "HOME/.local/lib/python3.10/site-packages/nvidia/nccl/lib"};
  for (size_t first = 0; first < places.size(); ++first) {
    const std::string file = "libordered" + std::to_string(first) + ".so";
    for (size_t later = first + 1; later < places.size(); ++later) install(places[later] / file);
    const std::string expected = install(places[first] / file);
    const cuda::Library library(file, "the mock");
    CHECK(library.path() == expected);
    CHECK(reinterpret_cast<int (*)()>(library.symbol("answer"))() == 42);
  }
}

TEST_CASE_METHOD(Host, "a library that does not load is named, and a later one is used") {
  folder.write("CUDA_HOME/lib/libbroken.so", "not a library");
  expect_error([] { cuda::Library("libbroken.so", "the mock", "mock-wheel"); },
               {"the mock is missing", "CUDA_HOME/lib does not load", "pip install mock-wheel"});
  const std::string expected = install("CONDA_PREFIX/lib/libbroken.so");
  CHECK(cuda::Library("libbroken.so", "the mock").path() == expected);
}

TEST_CASE_METHOD(Host, "no library is loaded from a relative path") {
  install("packages/nvidia/cu13/lib/librelative.so");
  setenv("PYTHONPATH", fs::relative(folder.path() / "packages").c_str(), 1);
  expect_error([] { cuda::Library("librelative.so", "the mock"); }, {"the mock is missing"});
}

}  // namespace
}  // namespace reel::testing
