// The user's files. Each error names the file.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace reel::examples {

/// `path`, counted from the folder in which the user typed the command. `bazel run` starts a program in another.
std::filesystem::path from_working_directory(const std::filesystem::path& path);

/// All the bytes of a file or a pipe.
std::string read_file(const std::filesystem::path& path);

/// Reads a file or a pipe, decodes it with `io::decode_text`, and turns every line end into "\n". Throws if the file is
/// empty or is not text.
std::string read_text(const std::filesystem::path& path);

/// Whether the file starts as HTML does.
bool is_web_page(const std::filesystem::path& path);

/// Changes only the letters of ASCII, as for an extension.
std::string in_lower_case(std::string text);

/// Makes the folder if need be, and throws unless files can be made in it.
void require_writable_folder(const std::filesystem::path& folder);

}  // namespace reel::examples
