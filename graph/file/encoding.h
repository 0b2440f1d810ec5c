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

/// How deep the bodies of control flow may lie inside each other. It bounds every recursion over a loaded graph.
inline constexpr size_t max_nesting = 64;

/// The op that a file means by `name`. It is null unless the name is that of a primitive or of control flow.
const Op* find_stored_op(std::string_view name);

/// Collects a file's contents. It holds tensors and does not copy them.
class Encoder {
 public:
  void number(uint64_t value);
  void integer(int64_t value);
  void real(double value);
  void text(std::string_view value);
  void dtype(DType value);
  void integers(const Shape& values);
  void spec(const TensorSpec& value);

  /// The elements alone, in row-major order.
  void elements(const Tensor& tensor);

  /// Writes the file, atomically.
  void write(const std::filesystem::path& path) const;

 private:
  std::vector<std::pair<size_t, Tensor>> tensors_;  // Each with the place in `bytes_` where its elements belong.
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

  /// A number that is 0 or 1; one below `limit`; and the length of a list, which the rest of the file has room for.
  bool flag();
  size_t index(std::string_view of_what, size_t limit);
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
