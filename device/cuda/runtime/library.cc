#include "reel/device/cuda/runtime/library.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "reel/core/fail.h"
#include "reel/device/cuda/host/library_folders.h"

namespace reel::cuda {

Library::Library(const std::string& file, std::string_view product, std::string_view pip_package)
    : file_(file), handle_(dlopen(file.c_str(), RTLD_NOW)) {
  if (handle_) return;
  std::string reason = dlerror();
  for (const std::filesystem::path& folder : library_folders()) {
    if (std::error_code error; !std::filesystem::exists(folder / file, error)) continue;
    if (handle_ = dlopen((folder / file).c_str(), RTLD_NOW); handle_) return;
    reason = message("the one in {} does not load: {}", folder.string(), dlerror());
  }
  fail("{} is missing ({}); install it{}, or add its folder to LD_LIBRARY_PATH", product, reason,
       pip_package.empty() ? "" : message(", as with `pip install {}`", pip_package));
}

std::string Library::path() const {
  const link_map* loaded = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0 ? loaded->l_name : file_;
}

void Library::open_companion(const std::string& file) const {
  dlopen(std::filesystem::path(path()).replace_filename(file).c_str(), RTLD_NOW);
}

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (!address) fail("{} has no function {}; install a newer version", file_, name);
  return address;
}

}  // namespace reel::cuda
