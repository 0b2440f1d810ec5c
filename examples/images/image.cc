#include "examples/images/image.h"

#include <fmt/format.h>
#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <string>

#include "examples/images/orientation.h"
#include "examples/support/files.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

constexpr std::string_view jpeg_signature = "\xFF\xD8\xFF", png_signature = "\x89PNG";

Image decode_jpeg(std::string_view bytes) {
  const std::unique_ptr<void, void (*)(tjhandle)> handle(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  const auto check = [&](int status) {
    if (status == 0) return;
    // Many a sound file draws a warning, such as for stray bytes. One that was cut short draws a warning too.
    const bool warning = tj3GetErrorCode(handle.get()) == TJERR_WARNING;
    const std::string reason = tj3GetErrorStr(handle.get());
    if (!warning || reason.starts_with("Premature end")) throw Error(reason);
  };
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  check(tj3DecompressHeader(handle.get(), data, bytes.size()));
  Image image(tj3Get(handle.get(), TJPARAM_JPEGWIDTH), tj3Get(handle.get(), TJPARAM_JPEGHEIGHT));

  if (const int space = tj3Get(handle.get(), TJPARAM_COLORSPACE); space != TJCS_CMYK && space != TJCS_YCCK) {
    check(tj3Decompress8(handle.get(), data, bytes.size(), image.pixels.data(), 0, TJPF_RGB));
  } else {
    // Such files hold each ink inverted, so 255 is none.
    std::vector<uint8_t> inks(image.pixels.size() / 3 * 4);
    check(tj3Decompress8(handle.get(), data, bytes.size(), inks.data(), 0, TJPF_CMYK));
    for (size_t i = 0; i < image.pixels.size(); ++i) {
      image.pixels[i] = (inks[i / 3 * 4 + i % 3] * inks[i / 3 * 4 + 3] + 127) / 255;
    }
  }
  return turned_upright(std::move(image), exif_orientation(bytes));
}

Image decode_png(std::string_view bytes) {
  png_image png{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_image*)> cleanup(&png, png_image_free);
  if (png_image_begin_read_from_memory(&png, bytes.data(), bytes.size()) == 0) throw Error(png.message);
  Image image(png.width, png.height);
  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // Or 16-bit values would be taken for linear ones.
  std::vector<uint8_t> with_alpha(image.pixels.size() / 3 * 4);
  if (png_image_finish_read(&png, nullptr, with_alpha.data(), 0, nullptr) == 0) throw Error(png.message);
  for (size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = with_alpha[i / 3 * 4 + i % 3];
  return image;
}

}  // namespace

Image::Image(int64_t columns, int64_t rows) : width(columns), height(rows) {
  if (width < 1 || height < 1 || width > (int64_t{1} << 28) / height) {
    throw Error(fmt::format("its size is {} by {}, but it must have from 1 to 2^28 pixels", width, height));
  }
  pixels.resize(3 * width * height);
}

Image load_image(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  try {
    if (bytes.starts_with(jpeg_signature)) return decode_jpeg(bytes);
    if (bytes.starts_with(png_signature)) return decode_png(bytes);
    throw Error("it is neither a JPEG nor a PNG");
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read the image '{}': {}", path.string(), error.what()));
  }
}

void require_image_signature(const std::filesystem::path& path) {
  std::string start(4, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  if (!start.starts_with(jpeg_signature) && !start.starts_with(png_signature)) load_image(path);
}

}  // namespace reel::examples
