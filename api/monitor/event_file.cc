#include "reel/monitor/event_file.h"

#include <crc32c/crc32c.h>
#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <chrono>
#include <string>

#include "reel/core/fail.h"
#include "reel/monitor/protobuf.h"

namespace reel::monitor {
namespace {

std::string with_checksum(std::string_view bytes) {
  const uint32_t masked = std::rotr(crc32c::Crc32c(bytes.data(), bytes.size()), 15) + 0xa282ead8;
  return std::string(bytes).append(bytes_of<uint32_t>({&masked, 1}));
}

// TensorBoard reads a folder's files in the order of their names, which has to be that of their times.
std::string name_for_now() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const int64_t microseconds = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
  return message("events.out.tfevents.{:010}.{:06}.{}", microseconds / 1'000'000, microseconds % 1'000'000, getpid());
}

}  // namespace

EventFile::EventFile(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("SummaryWriter: cannot make the folder '{}': {}", folder.native(), error.message());
  do {
    path_ = folder / name_for_now();
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && (errno == EEXIST || errno == EINTR));
  if (descriptor_ < 0) throw_error(errno);
}

EventFile::~EventFile() { close(descriptor_); }

void EventFile::append(std::string_view payload) {
  const uint64_t length = payload.size();
  const std::string record = with_checksum(bytes_of<uint64_t>({&length, 1})) + with_checksum(payload);
  const std::scoped_lock lock(mutex_);
  for (int64_t written = 0; written < std::ssize(record);) {
    const ssize_t count = pwrite(descriptor_, record.data() + written, record.size() - written, size_ + written);
    if (count > 0) {
      written += count;
    } else if (const int code = count == 0 ? EIO : errno; code != EINTR) {
      // A reader stops at half a record. If it cannot be cut off, the next one overwrites it.
      [[maybe_unused]] const int status = ftruncate(descriptor_, size_);
      throw_error(code);
    }
  }
  size_ += std::ssize(record);
}

void EventFile::sync() const {
  if (fdatasync(descriptor_) != 0) throw_error(errno);
}

void EventFile::throw_error(int code) const {
  fail("SummaryWriter: cannot write '{}': {}", path_.native(), std::generic_category().message(code));
}

}  // namespace reel::monitor
