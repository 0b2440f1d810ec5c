#include "examples/images/orientation.h"

#include <algorithm>

namespace reel::examples {
namespace {

using namespace std::string_view_literals;

// An unsigned integer of `size` bytes, or 0 beyond the end.
size_t number_at(std::string_view bytes, size_t at, size_t size, bool big_endian = true) {
  size_t number = 0;
  for (size_t i = 0; i < size && at + size <= bytes.size(); ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[at + (big_endian ? i : size - 1 - i)]);
  }
  return number;
}

// Exif data is a TIFF file, whose first directory has a count and then entries of 12 bytes.
int orientation_in_tiff(std::string_view tiff) {
  constexpr size_t orientation_tag = 0x0112;
  const auto number = [&](size_t at, size_t size) { return number_at(tiff, at, size, tiff.starts_with("MM")); };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i, value = number(entry + 8, 2);
    if (number(entry, 2) == orientation_tag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

}  // namespace

int exif_orientation(std::string_view jpeg) {
  constexpr size_t app1 = 0xFFE1, start_of_scan = 0xFFDA;
  constexpr std::string_view exif = "Exif\0\0"sv;
  // Each segment is a marker, and a length that counts its own two bytes.
  for (size_t at = 2; at + 4 <= jpeg.size(); at += 2 + number_at(jpeg, at + 2, 2)) {
    const size_t marker = number_at(jpeg, at, 2);
    if (marker < 0xFF00 || marker == start_of_scan) break;
    const std::string_view content = jpeg.substr(at + 4, number_at(jpeg, at + 2, 2) - 2);
    if (marker == app1 && content.starts_with(exif)) return orientation_in_tiff(content.substr(exif.size()));
  }
  return 1;
}

Image turned_upright(Image image, int orientation) {
  if (orientation == 1) return image;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image upright = transposed ? Image(image.height, image.width) : Image(image.width, image.height);
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      const uint8_t* pixel = image.at(from_right ? image.width - 1 - x : x, from_bottom ? image.height - 1 - y : y);
      std::copy_n(pixel, 3, transposed ? upright.at(y, x) : upright.at(x, y));
    }
  }
  return upright;
}

}  // namespace reel::examples
