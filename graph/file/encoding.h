// The bytes of a graph file: its header and checksum, and the numbers, texts and tensors between them.
// docs/graph-files.md has the format. An error says what is wrong; the caller adds the file's name.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reel/core/op.h"

namespace reel::graph {

/// The deepest nesting of control flow that a file may have. It bounds every recursion over a loaded graph.
inline constexpr size_t max_nesting = 64;

/// The op that `name` stands for in a file. Null unless the name belongs to a primitive or to control flow.
const Op* find_stored_op(std::string_view name);

/// Collects a file's contents. It keeps handles to tensors instead of copying their elements.
class Encoder {
 public:
  void number(uint64_t value);
  void integer(int64_t value);
  void real(double value);
  void text(std::string_view value);
  void dtype(DType value);
  void integers(const Shape& values);
  void spec(const TensorSpec& value);

  /// Adds the elements in row-major order, without their spec.
  void elements(const Tensor& tensor);

  /// Writes the file, atomically.
  void write(const std::filesystem::path& path) const;

 private:
  std::vector<std::pair<size_t, Tensor>> tensors_;  // Each tensor, and the offset in `bytes_` where it belongs.
  std::string bytes_;
};

/// Reads what an Encoder wrote, and throws at anything else.
class Decoder {
 public:
  /// Checks the header and the checksum.
  explicit Decoder(const std::filesystem::path& path);

  uint64_t number();
  int64_t integer();
  double real();
  std::string text();
  DType dtype();
  Shape integers();
  TensorSpec spec();
  Tensor elements(const TensorSpec& spec);

  /// Reads a number that must be 0 or 1.
  bool flag();

  /// Reads a number that must be below `limit`.
  size_t index(std::string_view of_what, size_t limit);

  /// Reads the length of a list, which must not exceed the bytes that remain.
  size_t count();

  /// How many bytes of the contents have not been read.
  uint64_t remaining() const { return remaining_; }

 private:
  void read(void* destination, uint64_t bytes);
  void require_room(uint64_t bytes) const;
  template <class T>
  T fixed();
  void check_header(uint64_t length);
  void check_checksum(uint64_t length);

  std::ifstream file_;
  uint64_t remaining_ = 0;
};

}  // namespace reel::graph
