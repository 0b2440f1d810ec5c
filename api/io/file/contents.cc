#include "reel/io/file/contents.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace reel::io {
namespace {

constexpr size_t most_bytes_read = 1 << 16;

void require_regular(const struct stat& status) {
  if (S_ISDIR(status.st_mode)) fail("it is a folder");
  if (!S_ISREG(status.st_mode)) fail("it is a pipe or a device; save the data to a file first");
}

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) ::close(number);
  }
};

Contents read_all(const Descriptor& file, size_t size) {
  const auto buffer = std::make_shared<std::vector<char>>(size);
  for (size_t done = 0; done < size;) {
    const ssize_t count = ::read(file.number, buffer->data() + done, size - done);
    if (count == 0) fail("it changed while it was being read");
    if (count < 0 && errno != EINTR) fail_with_errno();
    if (count > 0) done += count;
  }
  return {{buffer->data(), size}, buffer};
}

Contents map_all(const Descriptor& file, size_t size) {
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (address == MAP_FAILED) fail_with_errno();
  return {{static_cast<const char*>(address), size}, {address, [size](void* start) { ::munmap(start, size); }}};
}

}  // namespace

void fail_with_errno() { fail("{}", std::generic_category().message(errno)); }

void require_plain_file(const std::filesystem::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) fail_with_errno();
  require_regular(status);
}

Contents open_contents(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  struct stat status{};
  if (file.number < 0 || ::fstat(file.number, &status) != 0) fail_with_errno();
  require_regular(status);
  const auto size = static_cast<size_t>(status.st_size);
  return size > most_bytes_read ? map_all(file, size) : read_all(file, size);
}

void reject_other_formats(std::string_view bytes) {
  static constexpr std::pair<std::string_view, std::string_view> formats[] = {
      {"\x93NUMPY", "a .npy file; use load_npy"},
      {"PK\x03\x04", "a ZIP archive; use load_npz for .npz, and convert .pt to safetensors and .xlsx to CSV"},
      {"\x1f\x8b\x08", "gzipped; unpack it first"},
      {"version https://git-lfs", "a Git LFS pointer; get the file itself with `git lfs pull`"},
      {"<!DOCTYPE", "a web page; download the file itself"},
      {"<!doctype", "a web page; download the file itself"},
      {"<html", "a web page; download the file itself"},
  };
  if (bytes.empty()) fail("it is empty");
  for (const auto& [start, what] : formats) {
    if (bytes.starts_with(start)) fail("it is {}", what);
  }
}

std::string excerpt(std::string_view text) {
  constexpr size_t longest = 200;
  const std::string escaped = message("{:?}", text.substr(0, longest));
  return message("'{}{}'", escaped.substr(1, escaped.size() - 2), text.size() > longest ? "..." : "");
}

std::string excerpts(const std::vector<std::string>& texts) {
  constexpr size_t most = 30;
  std::string list;
  for (size_t i = 0; i < texts.size() && i < most; ++i) list += (i == 0 ? "" : ", ") + excerpt(texts[i]);
  return "[" + list + (texts.size() > most ? ", ...]" : "]");
}

std::optional<std::string> to_utf8(std::string_view bytes, const char* encoding) {
  std::string text(2 * bytes.size(), 0);
  iconv_t converter = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) fail("this system cannot convert text from {}", encoding);
  char *in = const_cast<char*>(bytes.data()), *out = text.data();
  size_t in_left = bytes.size(), out_left = text.size();
  ::iconv(converter, &in, &in_left, &out, &out_left);
  ::iconv_close(converter);
  if (in_left > 0) return {};
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace reel::io
