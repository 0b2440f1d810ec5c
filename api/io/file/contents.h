// What a file's bytes are, and errors that quote them and name the file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reel/core/fail.h"

namespace reel::io {

/// Throws, and says what to do, if the bytes are of a kind that is often given in the place of another. The first
/// `telling_bytes` are enough.
void reject_other_formats(std::string_view bytes);
inline constexpr size_t telling_bytes = 64;

/// Someone else's text as a message quotes it: escaped, and cut short if it is long.
std::string excerpt(std::string_view text);

/// The same for the first few of a list.
std::string excerpts(const std::vector<std::string>& texts);

/// The text in UTF-8, if the bytes are valid in `encoding`, which is a name of iconv's.
std::optional<std::string> to_utf8(std::string_view bytes, const char* encoding);

/// Calls `action`, and puts `context` before the message of its Error.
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
