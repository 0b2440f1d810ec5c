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

}  // namespace reel::io
