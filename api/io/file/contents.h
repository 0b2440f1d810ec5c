// Recognises what a file's bytes are, and builds the errors that quote them and name the file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reel/core/fail.h"

namespace reel::io {

/// Throws, with advice, if the bytes start like a file that is often passed by mistake, such as a ZIP archive or a Git
/// LFS pointer. The first `telling_bytes` bytes of a file are enough to tell.
void reject_other_formats(std::string_view bytes);
inline constexpr size_t telling_bytes = 64;

/// Quotes text from a file for an error message. The text is escaped, and cut short if it is long.
std::string excerpt(std::string_view text);

/// Quotes the first few texts of a list.
std::string excerpts(const std::vector<std::string>& texts);

/// Converts between "UTF-8" and "UTF-16" with iconv. Returns nothing if the bytes are not valid in the encoding `from`.
std::optional<std::string> convert_text(std::string_view bytes, const char* from, const char* to);

// A conversion from UTF-8 to UTF-8 would not do: glibc lets codes above U+10FFFF through it.
inline bool is_utf8(std::string_view bytes) { return convert_text(bytes, "UTF-8", "UTF-16").has_value(); }

/// Calls `action`. If it throws an Error, `context` is put before the message.
auto in_context(const std::string& context, const auto& action) try {
  return action();
} catch (const OutOfMemory& error) {
  throw OutOfMemory(message("{}: {}", context, error.what()));
} catch (const Error& error) {
  fail("{}: {}", context, error.what());
}

auto reading(std::string_view caller, const std::filesystem::path& path, const auto& action) {
  return in_context(message("{}: cannot read '{}'", caller, path.string()), action);
}

auto writing(std::string_view caller, const std::filesystem::path& path, const auto& action) {
  return in_context(message("{}: cannot save '{}'", caller, path.string()), action);
}

}  // namespace reel::io
