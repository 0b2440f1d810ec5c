#include "examples/images/image.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <memory>
#include <string>

#include "examples/images/orientation.h"
#include "examples/support/files.h"
#include "reel/core/error.h"
#include "reel/data/loader.h"
#include "reel/device/cpu/threads.h"
#include "reel/io/bytes.h"
#include "reel/monitor/progress.h"
#include "reel/ops/creation.h"

namespace reel::examples {
namespace {

constexpr std::string_view jpeg_signature = "\xFF\xD8\xFF", png_signature = "\x89PNG";

std::vector<uint8_t> samples_for(int64_t pixels, int64_t channels) {
  io::require_room(pixels * channels);
  return std::vector<uint8_t>(pixels * channels);
}

// Whether the end marker follows the start of the picture's data. A thumbnail, with markers of its own, lies before
// that.
bool has_end_marker(std::string_view jpeg) {
  for (size_t at = jpeg.find('\xFF', 2); at != std::string_view::npos && at + 4 <= jpeg.size();
       at = jpeg.find('\xFF', at)) {
    const auto byte = [&](size_t i) -> size_t { return static_cast<uint8_t>(jpeg[at + i]); };
    if (byte(1) == 0xDA) return jpeg.find("\xFF\xD9", at) != std::string_view::npos;
    at += byte(1) == 0xFF || byte(1) == 0 ? 1 : 2 + (byte(2) << 8 | byte(3));
  }
  return false;
}

Image decode_jpeg(std::string_view bytes) {
  const std::unique_ptr<void, void (*)(tjhandle)> handle(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  const auto check = [&](int status) {
    if (status == 0) return;
    // Many good files draw a warning, such as for stray bytes. libjpeg reports only the first warning, which may hide
    // that the file is cut short.
    const bool warning = tj3GetErrorCode(handle.get()) == TJERR_WARNING;
    const std::string reason = tj3GetErrorStr(handle.get());
    if (!warning || reason.starts_with("Premature end")) throw Error(reason);
    if (!has_end_marker(bytes)) throw Error("it is cut short");
  };
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  check(tj3DecompressHeader(handle.get(), data, bytes.size()));
  Image image(tj3Get(handle.get(), TJPARAM_JPEGWIDTH), tj3Get(handle.get(), TJPARAM_JPEGHEIGHT));

  if (const int space = tj3Get(handle.get(), TJPARAM_COLORSPACE); space != TJCS_CMYK && space != TJCS_YCCK) {
    check(tj3Decompress8(handle.get(), data, bytes.size(), image.pixels.data(), 0, TJPF_RGB));
  } else {
    // CMYK files store each ink inverted, so 255 means no ink.
    std::vector<uint8_t> inks = samples_for(image.width * image.height, 4);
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
  std::vector<uint8_t> with_alpha = samples_for(image.width * image.height, 4);
  if (png_image_finish_read(&png, nullptr, with_alpha.data(), 0, nullptr) == 0) throw Error(png.message);
  for (size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = with_alpha[i / 3 * 4 + i % 3];
  return image;
}

}  // namespace

Image::Image(int64_t columns, int64_t rows) : width(columns), height(rows) {
  if (width < 1 || height < 1 || width > (int64_t{1} << 28) / height) {
    throw Error(fmt::format("its size is {} by {}, but it must have from 1 to 2^28 pixels", width, height));
  }
  pixels = samples_for(width * height, 3);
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

void require_readable_images(const std::vector<std::filesystem::path>& files) {
  std::vector<std::string> faults(files.size());
  const auto try_one = [&](int64_t i) {
    try {
      load_image(files[i]);
    } catch (const Error& error) {
      faults[i] = error.what();
    }
    return tensor(i);
  };
  const data::Loader trials(std::ssize(files), try_one,
                            {.batch_size = 1, .shuffle = false, .seed = 0, .workers = thread_count(), .prefetch = 16});
  monitor::Progress progress("checking the pictures", trials.size());
  for ([[maybe_unused]] const auto& trial : trials) progress.advance();

  std::erase(faults, "");
  if (faults.empty()) return;
  constexpr size_t most_named = 50;
  const size_t count = faults.size();
  faults.resize(std::min(count, most_named));
  throw Error(fmt::format("{} of {} pictures cannot be read; replace or remove them\n  {}", count, files.size(),
                          fmt::join(faults, "\n  ")));
}

}  // namespace reel::examples
