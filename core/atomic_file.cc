#include "reel/core/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "reel/core/fail.h"
#include "reel/core/temporary_files.h"

namespace reel {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_with_errno(std::string_view action) {
  fail("cannot {}: {}", action, std::generic_category().message(errno));
}

fs::path resolve(const fs::path& path) {
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  if (!error) target = fs::weakly_canonical(target, error);
  if (error) fail("cannot follow the path: {}", error.message());
  // A rename would replace a device or a pipe, and not write to it.
  if (fs::exists(target, error) && !fs::is_regular_file(target, error)) fail("it is not a regular file");
  return target;
}

std::string path_of(int descriptor) { return message("/proc/self/fd/{}", descriptor); }

// Makes a rename in the folder last. Some file systems cannot, and the file is whole either way.
void try_to_sync(const fs::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path) : target_(resolve(path)) {
  remove_abandoned_files(target_.parent_path());
  if (!open_unnamed()) open_named();
  // This fails only on a file system that has no permissions to keep.
  if (struct stat earlier{}; ::stat(target_.c_str(), &earlier) == 0) ::fchmod(descriptor_, earlier.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

// A file without a name goes with its process, however that ends. Some file systems, such as NFS, have none.
bool AtomicFile::open_unnamed() {
  descriptor_ = ::open(target_.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (descriptor_ < 0) return false;
  if (::access(path_of(descriptor_).c_str(), F_OK) == 0 && try_to_lock(descriptor_)) return true;
  ::close(descriptor_);
  return false;
}

void AtomicFile::open_named() {
  while (true) {
    temporary_ = temporary_path(target_.parent_path());
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0) fail_with_errno("create a file in its folder");
    // Until it is locked, another save may take it for abandoned.
    if (try_to_lock(descriptor_) && ::access(temporary_.c_str(), F_OK) == 0) return;
    ::close(descriptor_);
  }
}

// A link cannot replace a file, so this is not yet the target's name.
void AtomicFile::give_name() {
  fs::path name = temporary_path(target_.parent_path());
  if (::linkat(AT_FDCWD, path_of(descriptor_).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_with_errno("put it in place");
  }
  temporary_ = std::move(name);
}

void AtomicFile::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno("write it");
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void AtomicFile::commit() {
  if (::fsync(descriptor_) != 0) fail_with_errno("write it");
  if (temporary_.empty()) give_name();
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_with_errno("put it in place");
  temporary_.clear();
  try_to_sync(target_.parent_path());
}

}  // namespace reel
