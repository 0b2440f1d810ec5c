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

#include "reel/core/error.h"
#include "reel/io/bytes.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

using File = std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })>;

Error refusal(std::string_view action, const fs::path& path) {
  return Error(fmt::format("cannot {} '{}': {}", action, path.string(), std::generic_category().message(errno)));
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
  try {
    text = io::decode_text(std::move(text));
  } catch (const Error& error) {
    throw Error(fmt::format("'{}' is not plain text: {}", path.string(), error.what()));
  }
  if (text.empty()) throw Error(fmt::format("'{}' is empty", path.string()));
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
