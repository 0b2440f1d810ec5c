#include "reel/io/file/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "reel/core/fail.h"
#include "reel/io/bytes.h"

namespace reel::io {
namespace {

[[noreturn]] void fail_as_changed() { fail("it changed while it was being read; load it once it is written"); }

}  // namespace

void fail_with_errno() { fail("{}", std::generic_category().message(errno)); }

InputFile::Descriptor::~Descriptor() {
  if (number >= 0) ::close(number);
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const std::filesystem::path& path)
    : descriptor_(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (descriptor_.number < 0 || ::fstat(descriptor_.number, &status_) != 0) fail_with_errno();
  if (S_ISDIR(status_.st_mode)) fail("it is a folder");
  if (!S_ISREG(status_.st_mode)) fail("it is a pipe or a device; save the data to a file first");
}

void InputFile::read(uint64_t offset, std::span<std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        ::pread(descriptor_.number, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) fail_as_changed();
    if (count < 0 && errno != EINTR) fail_with_errno();
    if (count > 0) done += count;
  }
}

std::string InputFile::text(uint64_t offset, uint64_t most) const {
  const uint64_t count = std::min(most, size() - std::min(offset, size()));
  require_room(count);
  std::string bytes(count, 0);
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::shared_ptr<const std::byte> InputFile::map() const {
  void* address = ::mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, descriptor_.number, 0);
  if (address == MAP_FAILED) fail_with_errno();
  return {static_cast<std::byte*>(address), [bytes = size()](std::byte* start) { ::munmap(start, bytes); }};
}

void InputFile::require_unchanged() const {
  struct stat now{};
  if (::fstat(descriptor_.number, &now) != 0) fail_with_errno();
  if (now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    fail_as_changed();
  }
}

}  // namespace reel::io
