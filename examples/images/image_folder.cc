#include "examples/images/image_folder.h"

#include <fmt/format.h>

#include <algorithm>

#include "examples/support/files.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

// Archives and editors leave ".DS_Store", "._cat.jpg", "__MACOSX" and ".ipynb_checkpoints" about.
std::vector<fs::path> visible_entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (!path.filename().string().starts_with('.') && path.filename() != "__MACOSX") entries.push_back(path);
  }
  std::ranges::sort(entries);
  return entries;
}

bool has_image_name(const fs::path& path) {
  const std::string extension = in_lower_case(path.extension());
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

void collect(const fs::path& folder, std::vector<fs::path>& images, std::vector<fs::path>& others) {
  for (const fs::path& path : visible_entries(folder)) {
    if (fs::is_directory(path)) {
      collect(path, images, others);
    } else {
      (has_image_name(path) ? images : others).push_back(path);
    }
  }
}

}  // namespace

ImageFolder list_images(const fs::path& folder, const std::vector<std::string>& classes) {
  if (!fs::is_directory(folder)) throw Error(fmt::format("'{}' is not a folder", folder.string()));
  ImageFolder found{.classes = classes};
  std::vector<fs::path> others;
  for (const fs::path& path : visible_entries(folder)) {
    if (fs::is_directory(path)) {
      collect(path, found.files, others);
    } else {
      others.push_back(path);
    }
    if (found.files.size() == found.labels.size()) continue;
    if (classes.empty()) found.classes.push_back(path.filename());
    const auto known = std::ranges::find(found.classes, path.filename().string());
    if (known == found.classes.end()) throw Error(fmt::format("'{}' is no class of the training set", path.string()));
    found.labels.resize(found.files.size(), known - found.classes.begin());
  }

  if (found.files.empty() || found.classes.size() < 2) {
    throw Error(fmt::format("'{}' must have a subfolder of .jpg or .png files for each of two or more classes",
                            folder.string()));
  }
  if (!others.empty()) {
    fmt::print(stderr, "Files that are no JPEG or PNG of a class are left out: {}, such as '{}'.\n", others.size(),
               others[0].string());
  }
  return found;
}

}  // namespace reel::examples
