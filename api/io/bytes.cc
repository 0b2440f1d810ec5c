#include "reel/io/bytes.h"

#include "reel/core/atomic_file.h"
#include "reel/io/file/contents.h"

namespace reel::io {

void save_bytes(const std::filesystem::path& path, std::string_view bytes) {
  writing("save_bytes", path, [&] {
    AtomicFile file(path);
    file.write(std::as_bytes(std::span(bytes)));
    file.commit();
  });
}

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    std::optional<std::string> text = convert_text(bytes, "UTF-16", "UTF-8");
    if (!text) fail("the text is marked as UTF-16, but is damaged or cut short; save it again as UTF-8");
    bytes = std::move(*text);
  }
  if (bytes.starts_with("\ufeff")) bytes.erase(0, 3);
  if (bytes.find('\0') != std::string::npos) fail("the text holds a zero byte; unpack the file, or save it as UTF-8");
  return bytes;
}

}  // namespace reel::io
