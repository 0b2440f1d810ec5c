// Cameras store a photograph as the sensor saw it, and note which way is up.
#pragma once

#include <string_view>

#include "examples/images/image.h"

namespace reel::examples {

/// The Exif orientation of a JPEG file, from 1 to 8. It is 1, for upright, if the file does not clearly say otherwise.
int exif_orientation(std::string_view jpeg);

Image turned_upright(Image image, int orientation);

}  // namespace reel::examples
