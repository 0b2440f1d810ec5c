// The folders in which downloads are kept.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace reel::examples {

/// An empty variable counts as unset, as in the XDG specification.
std::optional<std::string> environment_variable(const char* name);

/// XDG_CACHE_HOME, or else ~/.cache, if either is known.
std::optional<std::filesystem::path> user_cache_folder();

/// Throws an Error if the files in a folder are not all there, or are damaged.
using FolderCheck = std::function<void(const std::filesystem::path& folder)>;

/// The message of the check's Error, if it throws one.
std::optional<std::string> fault_of(const std::filesystem::path& folder, const FolderCheck& check);

/// Works in `scratch`, which it empties first, and returns that folder or one within it that holds the files.
using Download = std::function<std::filesystem::path(const std::filesystem::path& scratch)>;

/// Unless `cached` passes the check, this replaces it with a download, all at once and one process at a time. What a
/// killed download has left is removed either way.
void fill_cache(const std::filesystem::path& cached, const FolderCheck& check, const Download& download);

/// Makes `folder` an empty one.
void empty_folder(const std::filesystem::path& folder);

}  // namespace reel::examples
