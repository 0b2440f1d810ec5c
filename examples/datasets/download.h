// Finds a public data set on this machine, or else downloads it into the user's cache folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "examples/support/cache.h"

namespace reel::examples {

/// A data set that is a few gzipped files.
struct DatasetSource {
  struct File {
    std::string name;    ///< Without ".gz".
    std::string sha256;  ///< Of the unpacked file, so that it holds however the file was compressed.
  };

  std::string name;           ///< Debian's package dataset-NAME installs it in /usr/share/datasets/NAME.
  std::string publisher_url;  ///< The folder that holds the gzipped files.
  std::vector<File> files;
};

/// The file `name` in `folder`, or else `name`.gz.
std::optional<std::filesystem::path> find_file(const std::filesystem::path& folder, const std::string& name);

/// Calls `read` with the folder of the files: an installed copy (datasets/NAME under one of XDG_DATA_DIRS), or else the
/// cached copy. If `read` throws an Error for the cached copy, the cache is replaced atomically with a download from
/// Debian's package, or else from the publisher. None of this needs root.
void read_or_download(const DatasetSource& source, const FolderCheck& read);

}  // namespace reel::examples
