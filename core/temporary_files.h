// The names of files that are being saved, and the removal of those that a killed process has left.
#pragma once

#include <filesystem>

namespace reel {

/// A name in the folder that no other save will choose. Hold `try_to_lock` on a file for as long as it has that name.
std::filesystem::path temporary_path(const std::filesystem::path& folder);

/// Marks the open file as in use, until it is closed. Returns false if another process holds it.
bool try_to_lock(int descriptor);

/// Removes the temporary files that nobody is writing. A folder of hundreds of files is searched only at some calls,
/// so that filling it takes linear time.
void remove_abandoned_files(const std::filesystem::path& folder);

}  // namespace reel
