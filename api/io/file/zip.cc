#include "reel/io/file/zip.h"

#include <algorithm>
#include <array>

#include "reel/io/file/contents.h"
#include "reel/io/file/room.h"

namespace reel::io::zip {
namespace {

const char* last_error(mz_zip_archive& archive) { return mz_zip_get_error_string(mz_zip_get_last_error(&archive)); }

}  // namespace

Reader::Reader(const InputFile& file) : file_(file) {
  archive_.m_pIO_opaque = this;
  archive_.m_pRead = [](void* self, mz_uint64 offset, void* destination, size_t most) -> size_t {
    auto& reader = *static_cast<Reader*>(self);
    if (offset >= reader.file_.size()) return 0;
    const size_t count = std::min<uint64_t>(most, reader.file_.size() - offset);
    try {
      reader.file_.read(offset, {static_cast<std::byte*>(destination), count});
      return count;
    } catch (...) {
      reader.read_error_ = std::current_exception();
      return 0;
    }
  };
  if (!mz_zip_reader_init(&archive_, file.size(), MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY)) {
    rethrow_read_error();
    if (const std::string start = file.text(0, telling_bytes); !start.starts_with("PK")) reject_other_formats(start);
    fail("it is no ZIP archive, or is cut short: {}", last_error(archive_));
  }
  uint64_t room = file.size();
  for (uint32_t index = 0; index < mz_zip_reader_get_num_files(&archive_); ++index) {
    mz_zip_archive_file_stat status;
    if (!mz_zip_reader_file_stat(&archive_, index, &status)) fail("it is damaged: {}", last_error(archive_));
    if (status.m_is_directory) continue;
    // Members that overlap could make a small file unpack to any size.
    if (status.m_comp_size > room) fail("its members overlap, or pass its end");
    room -= status.m_comp_size;
    std::string name(mz_zip_reader_get_filename(&archive_, index, nullptr, 0), 0);
    mz_zip_reader_get_filename(&archive_, index, name.data(), name.size());
    name.pop_back();  // miniz counts the terminating zero.
    members_.push_back({std::move(name), index, status.m_uncomp_size, status.m_comp_size});
  }
}

void Reader::rethrow_read_error() const {
  if (read_error_) std::rethrow_exception(read_error_);
}

void Reader::fail_as_damaged() const {
  rethrow_read_error();
  fail("its data disagrees with its size or its checksum; get the file again");
}

Reader::Stream::Stream(Reader& reader, const Member& member)
    : reader_(reader),
      state_(mz_zip_reader_extract_iter_new(&reader.archive_, member.index, 0), mz_zip_reader_extract_iter_free) {
  reader.rethrow_read_error();
  if (!state_) fail("it cannot be unpacked: {}", last_error(reader.archive_));
  if (member.size / max_deflate_ratio > member.packed_size) reader.fail_as_damaged();
}

void Reader::Stream::read(std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  if (mz_zip_reader_extract_iter_read(state_.get(), bytes.data(), bytes.size()) != bytes.size()) {
    reader_.fail_as_damaged();
  }
}

void Reader::Stream::skip(uint64_t count) {
  std::array<std::byte, 1 << 15> discarded;
  for (; count > discarded.size(); count -= discarded.size()) read(discarded);
  read(std::span(discarded).first(count));
}

void Reader::Stream::finish() {
  std::byte extra{};
  const bool ended = mz_zip_reader_extract_iter_read(state_.get(), &extra, 1) == 0;
  if (!mz_zip_reader_extract_iter_free(state_.release()) || !ended) reader_.fail_as_damaged();
}

Writer::Writer(const std::filesystem::path& path, bool compress)
    : file_(path), level_(compress ? MZ_DEFAULT_LEVEL : MZ_NO_COMPRESSION) {
  archive_.m_pIO_opaque = this;
  // miniz puts each member's sizes after its data, so it only ever appends.
  archive_.m_pWrite = [](void* self, mz_uint64 /*offset*/, const void* data, size_t count) -> size_t {
    auto& writer = *static_cast<Writer*>(self);
    try {
      writer.file_.write({static_cast<const std::byte*>(data), count});
      return count;
    } catch (...) {
      writer.write_error_ = std::current_exception();
      return 0;
    }
  };
  check(mz_zip_writer_init(&archive_, 0));
}

void Writer::add(const std::string& name, std::span<const std::byte> head, std::span<const std::byte> body) {
  if (name.starts_with('/') || name.find('\0') != std::string::npos || name.size() > UINT16_MAX) {
    fail("a name in a ZIP archive cannot start with '/', hold a zero byte, or pass {} bytes", UINT16_MAX);
  }
  if (!is_utf8(name)) fail("its name is not UTF-8");
  std::array pieces{head, body};
  const auto supply = [](void* source, mz_uint64 /*offset*/, void* destination, size_t most) {
    auto& [first, second] = *static_cast<decltype(pieces)*>(source);
    std::span<const std::byte>& piece = first.empty() ? second : first;
    const size_t count = std::min(most, piece.size());
    std::ranges::copy(piece.first(count), static_cast<std::byte*>(destination));
    piece = piece.subspan(count);
    return count;
  };
  check(mz_zip_writer_add_read_buf_callback(&archive_, name.c_str(), supply, &pieces, head.size() + body.size(),
                                            nullptr, nullptr, 0, level_, nullptr, 0, nullptr, 0));
}

void Writer::commit() {
  check(mz_zip_writer_finalize_archive(&archive_));
  file_.commit();
}

void Writer::check(mz_bool succeeded) {
  if (write_error_) std::rethrow_exception(write_error_);
  if (!succeeded) fail("{}", last_error(archive_));
}

}  // namespace reel::io::zip
