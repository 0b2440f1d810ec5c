// A data set that is a folder with a subfolder of pictures for each class.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace reel::examples {

struct ImageFolder {
  std::vector<std::string> classes;
  std::vector<std::filesystem::path> files;
  std::vector<int64_t> labels;
};

/// Lists the JPEG and PNG files at any depth, sorted. Hidden files and folders are passed over, and others are counted
/// in a note. The classes are the subfolders that have pictures, unless they are given.
ImageFolder list_images(const std::filesystem::path& folder, const std::vector<std::string>& classes = {});

}  // namespace reel::examples
