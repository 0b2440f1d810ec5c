#include "examples/support/files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <memory>
#include <system_error>

#include "examples/support/utf8.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

using File = std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })>;

Error refusal(std::string_view action, const fs::path& path) {
  return Error(fmt::format("cannot {} '{}': {}", action, path.string(), std::generic_category().message(errno)));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return replacement_character;
    return static_cast<uint8_t>(bytes[at + !big_endian]) << 8 | static_cast<uint8_t>(bytes[at + big_endian]);
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    } else if ((code & 0xF800) == 0xD800) {
      code = replacement_character;
    }
    text += to_utf8(code);
  }
  return text;
}

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) plain += text[at] == '\r' ? '\n' : text[at];
  }
  return plain;
}

}  // namespace

fs::path from_working_directory(const fs::path& path) {
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  return fs::path(folder ? folder : "") / path;
}

std::string read_file(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) throw refusal("read", path);
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) bytes.append(chunk.data(), count);
  if (std::ferror(file.get()) != 0) throw refusal("read", path);
  return bytes;
}

std::string read_text(const fs::path& path) {
  std::string text = read_file(path);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = from_utf16(text, text[0] == '\xFE');
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.empty()) throw Error(fmt::format("'{}' is empty", path.string()));
  if (text.find('\0') != std::string::npos) {
    throw Error(fmt::format("'{}' is not plain text; unpack it, or save it as UTF-8", path.string()));
  }
  return with_plain_line_ends(text);
}

bool is_web_page(const fs::path& path) {
  std::string word;
  std::ifstream(path) >> std::setw(10) >> word;
  word = in_lower_case(word);
  return word.starts_with("<!doctype") || word.starts_with("<html");
}

std::string in_lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

void require_writable_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  errno = error.value();
  if (error || access(folder.c_str(), W_OK | X_OK) != 0) throw refusal("write in the folder", folder);
}

}  // namespace reel::examples
