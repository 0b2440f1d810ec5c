#include "reel/io/idx.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "reel/core/default_device.h"
#include "reel/core/tensor_memory.h"
#include "reel/io/bytes.h"
#include "reel/io/file/contents.h"
#include "reel/io/file/elements.h"
#include "reel/io/file/room.h"

namespace reel::io {
namespace {

// Reads the bytes of a file, and unpacks them if the file is gzipped.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : packed_(path), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) fail_with_errno();
  }

  void require_unchanged() const { packed_.require_unchanged(); }

  /// An upper bound on the unpacked size, found without unpacking.
  uint64_t most_bytes() const { return packed_.size() * (gzdirect(file_.get()) != 0 ? 1 : max_deflate_ratio); }

  /// Returns the number of bytes read, which is less than `most` only at the end of the file.
  size_t read(void* bytes, size_t most) {
    const size_t count = gzfread(bytes, 1, most, file_.get());
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_ERRNO) fail_with_errno();
    if (code == Z_BUF_ERROR) fail("its gzip stream is cut short; get the file again");
    if (code != Z_OK) fail("its gzip stream is damaged; get the file again");
    return count;
  }

  /// The number of bytes left. Counting may stop once it is above `limit`.
  size_t remaining(size_t limit) {
    const z_off_t position = gztell(file_.get());
    if (gzdirect(file_.get()) != 0) return packed_.size() - static_cast<size_t>(position);
    // The size that gzip records is modulo 2^32 and may be false, so the stream is unpacked to count.
    std::array<uint8_t, 1 << 15> discarded{};
    size_t total = 0;
    for (size_t count = 1; count > 0 && total <= limit; total += count)
      count = read(discarded.data(), discarded.size());
    gzseek(file_.get(), position, SEEK_SET);
    return total;
  }

 private:
  InputFile packed_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

std::optional<DType> dtype_of_code(uint8_t code) {
  switch (code) {
    case 0x08: return DType::u8;
    case 0x09: return DType::i8;
    case 0x0b: return DType::i16;
    case 0x0c: return DType::i32;
    case 0x0d: return DType::f32;
    case 0x0e: return DType::f64;
    default: return std::nullopt;
  }
}

// The header is a list of big-endian 32-bit words: two zero bytes with the type and the rank, and then the sizes.
TensorSpec read_header(Reader& reader) {
  const auto next_word = [&] {
    std::array<uint8_t, 4> word{};
    if (reader.read(word.data(), word.size()) < word.size()) fail("it ends before its IDX header does");
    return word;
  };
  const auto magic = next_word();
  const std::optional<DType> dtype = dtype_of_code(magic[2]);
  if (magic[0] != 0 || magic[1] != 0 || !dtype) {
    fail("it is not an IDX file: it starts with the bytes {:02x} {:02x} {:02x} {:02x}", magic[0], magic[1], magic[2],
         magic[3]);
  }
  Shape shape(magic[3]);
  for (int64_t& size : shape) {
    for (const uint8_t byte : next_word()) size = size << 8 | byte;
  }
  return TensorSpec::row_major("its shape", shape, *dtype);
}

}  // namespace

Tensor load_idx(const std::filesystem::path& path) {
  return reading("load_idx", path, [&] {
    Reader reader(path);
    const TensorSpec spec = read_header(reader);
    require_room(std::min<uint64_t>(spec.bytes(), reader.most_bytes()));
    if (const size_t found = reader.remaining(spec.bytes()); found != spec.bytes()) {
      fail("its header promises {} in {} bytes, but {} follow", spec, spec.bytes(),
           found < spec.bytes() ? message("only {}", found) : "more");
    }
    Tensor raw = allocate(spec);
    if (reader.read(raw.node().data, spec.bytes()) < spec.bytes()) fail("it changed while it was being read");
    reader.require_unchanged();
    return placed_on(decode(std::move(raw), std::endian::big), default_device());
  });
}

}  // namespace reel::io
