// Pictures from JPEG and PNG files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace reel::examples {

struct Image {
  /// Makes a black image. Throws if it has more than 2^28 pixels, or does not fit in memory.
  Image(int64_t columns, int64_t rows);

  uint8_t* at(int64_t x, int64_t y) { return &pixels[3 * (y * width + x)]; }
  const uint8_t* at(int64_t x, int64_t y) const { return &pixels[3 * (y * width + x)]; }

  int64_t width, height;
  std::vector<uint8_t> pixels;  ///< Red, green and blue, row by row.
};

/// The file's bytes decide its format, not its name. Transparency is dropped, and a JPEG is turned upright as its Exif
/// data says. An error names the file.
Image load_image(const std::filesystem::path& path);

/// Decodes all the files, on all threads. The error names those that cannot be read.
void require_readable_images(const std::vector<std::filesystem::path>& files);

}  // namespace reel::examples
