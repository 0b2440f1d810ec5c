#include "reel/device/cuda/host/library_folders.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <sstream>
#include <string>

namespace reel::cuda {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

// The entries of a variable such as PATH. Relative ones are left out, so that no code is loaded from whichever folder
// the program happens to run in.
Folders folders_in(const char* variable) {
  const char* value = getenv(variable);
  std::istringstream list(value ? value : "");
  Folders folders;
  for (std::string entry; std::getline(list, entry, ':');) {
    if (entry.starts_with('/')) folders.emplace_back(entry);
  }
  return folders;
}

class Search {
 public:
  void add_toolkit(const fs::path& root) {
    for (const char* below : {"lib64", "lib"}) add(root / below);
  }

  // A folder that pip installs packages in.
  void add_packages(const fs::path& packages) {
    for (const char* package : {"cu13", "cudnn", "nccl"}) add(packages / "nvidia" / package / "lib");
  }

  // A Python installation, or a virtual or a conda environment.
  void add_environment(const fs::path& prefix) {
    std::error_code error;
    if (fs::exists(prefix / "conda-meta", error)) add(prefix / "lib");
    Folders versions;
    for (const char* below : {"lib", "lib64"}) {
      for (fs::directory_iterator entry(prefix / below, error), end; !error && entry != end; entry.increment(error)) {
        if (entry->path().filename().string().starts_with("python3")) versions.push_back(entry->path());
      }
    }
    std::ranges::sort(versions, std::greater());
    for (const fs::path& version : versions) {
      for (const char* below : {"site-packages", "dist-packages"}) add_packages(version / below);
    }
  }

  Folders found;

 private:
  void add(const fs::path& folder) {
    std::error_code error;
    const fs::path real = fs::canonical(folder, error);
    if (!error && std::ranges::count(found, real) == 0) found.push_back(real);
  }
};

}  // namespace

Folders library_folders() {
  Search search;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    for (const fs::path& root : folders_in(variable)) search.add_toolkit(root);
  }
  for (const fs::path& packages : folders_in("PYTHONPATH")) search.add_packages(packages);
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    for (const fs::path& prefix : folders_in(variable)) search.add_environment(prefix);
  }
  for (const fs::path& programs : folders_in("PATH")) {
    if (std::error_code error; fs::exists(programs / "python3", error)) search.add_environment(programs / "..");
  }
  for (const fs::path& home : folders_in("HOME")) search.add_environment(home / ".local");
  search.add_environment("/usr/local");
  for (const char* root : {"/usr/local/cuda", "/opt/cuda"}) search.add_toolkit(root);
  return search.found;
}

}  // namespace reel::cuda
