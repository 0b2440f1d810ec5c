// Reads and writes ZIP archives with miniz. Errors say only what is wrong, and the caller adds the file's name.
#pragma once

#include <miniz/miniz.h>

#include <cstddef>
#include <exception>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "reel/core/atomic_file.h"
#include "reel/io/file/input_file.h"

namespace reel::io::zip {

struct Member {
  std::string name;
  uint32_t index;
  uint64_t size;         ///< The unpacked size that the archive claims. Only reading the member verifies it.
  uint64_t packed_size;  ///< The packed sizes of all members add up to at most the size of the file.
};

class Reader {
 public:
  /// The file must outlive the reader.
  explicit Reader(const InputFile& file);

  /// The members that are not folders.
  const std::vector<Member>& members() const { return members_; }

  /// Unpacks one member. Reading or skipping past its end throws.
  class Stream {
   public:
    Stream(Reader& reader, const Member& member);
    void read(std::span<std::byte> bytes);
    void skip(uint64_t count);

    /// Throws if any bytes are left, or if the checksum is wrong.
    void finish();

   private:
    const Reader& reader_;
    std::unique_ptr<mz_zip_reader_extract_iter_state, mz_bool (*)(mz_zip_reader_extract_iter_state*)> state_;
  };

 private:
  void rethrow_read_error() const;
  [[noreturn]] void fail_as_damaged() const;

  const InputFile& file_;
  std::exception_ptr read_error_;  // Kept here because an exception must not pass through miniz, which is C.
  mz_zip_archive archive_{};
  std::unique_ptr<mz_zip_archive, mz_bool (*)(mz_zip_archive*)> closer_{&archive_, mz_zip_end};
  std::vector<Member> members_;
};

/// Writes an archive through an AtomicFile. It uses ZIP64 where the sizes need it.
class Writer {
 public:
  Writer(const std::filesystem::path& path, bool compress);

  /// Adds a member that holds `head` and then `body`.
  void add(const std::string& name, std::span<const std::byte> head, std::span<const std::byte> body);
  void commit();

 private:
  void check(mz_bool succeeded);

  AtomicFile file_;
  mz_uint level_;
  std::exception_ptr write_error_;
  mz_zip_archive archive_{};
  std::unique_ptr<mz_zip_archive, mz_bool (*)(mz_zip_archive*)> closer_{&archive_, mz_zip_end};
};

}  // namespace reel::io::zip
