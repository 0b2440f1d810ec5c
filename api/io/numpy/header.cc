#include "reel/io/numpy/header.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>

#include "reel/core/tensor_memory.h"
#include "reel/io/file/contents.h"

namespace reel::io::numpy {
namespace {

// NumPy's ways to spell a dtype. C's `long` and pointers have 64 bits, as on Linux.
struct StoredType {
  std::string_view code;     // The kind and the size.
  std::string_view letters;  // Each of them stands for it.
  std::array<std::string_view, 6> names;
  DType dtype;
  bool is_unsigned = false;
};

constexpr StoredType stored_types[] = {
    {"b1", "?", {"bool", "bool_"}, DType::boolean},
    {"u1", "B", {"uint8", "ubyte"}, DType::u8},
    {"i1", "b", {"int8", "byte"}, DType::i8},
    {"i2", "h", {"int16", "short"}, DType::i16},
    {"i4", "i", {"int32", "intc"}, DType::i32},
    {"i8", "lqnp", {"int64", "long", "longlong", "intp", "int_", "int"}, DType::i64},
    {"f2", "e", {"float16", "half"}, DType::f16},
    {"f4", "f", {"float32", "single"}, DType::f32},
    {"f8", "d", {"float64", "double", "float"}, DType::f64},
    {"u2", "H", {"uint16", "ushort"}, DType::i16, true},
    {"u4", "I", {"uint32", "uintc"}, DType::i32, true},
    {"u8", "LQNP", {"uint64", "ulong", "ulonglong", "uintp", "uint"}, DType::i64, true},
};

// The tokens of the few Python literals that a header holds.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : whole_(text), rest_(text) {}

  [[noreturn]] void reject() const {
    fail("its header is malformed at byte {}: {}", whole_.size() - rest_.size(), excerpt(whole_));
  }

  bool at_end() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.empty();
  }

  bool take(std::string_view token) {
    if (at_end() || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) reject();
  }

  std::string_view text() {
    take("u");  // Python 2 could write it.
    const char quote = take("'") ? '\'' : (expect("\""), '"');
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) reject();
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  bool flag() { return take("True") || (expect("False"), false); }

  int64_t number() {
    if (at_end()) reject();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) reject();
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2 wrote it.
    return value;
  }

  /// Calls `item` for each item between the brackets, after the last of which there may be a comma.
  void items(std::string_view open, std::string_view close, const auto& item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

 private:
  std::string_view whole_, rest_;
};

Header describe(std::string_view descr, bool fortran_order, const Shape& shape) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code.starts_with('O') || code.starts_with("object")) {
    fail("it holds pickled Python objects, which Reel never loads; save an array of numbers");
  }
  // A name takes no byte order.
  const auto* type = std::ranges::find_if(stored_types, [&](const StoredType& known) {
    if (code.size() < 2) return !code.empty() && known.letters.find(code) != std::string_view::npos;
    return code == known.code || std::ranges::count(known.names, descr) > 0;
  });
  if (type == std::end(stored_types)) {
    fail("Reel has no dtype {}; convert the array to bools, integers, or floats of up to 64 bits", excerpt(descr));
  }
  Header header{TensorSpec::row_major("its shape", shape, type->dtype),
                {.is_unsigned = type->is_unsigned, .big_endian = descr.starts_with('>')}};
  if (fortran_order) {
    Shape reversed;
    for (int64_t axis = shape.ndim() - 1; axis >= 0; --axis) reversed.push_back(axis);
    header.spec.lay_out(reversed);
  }
  return header;
}

Header parse_dict(std::string_view text) {
  Scanner in(text);
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  in.items("{", "}", [&] {
    const std::string_view key = in.text();
    in.expect(":");
    if (key == "descr" && !descr) {
      if (in.take("[")) fail("it holds records; save each field as an array of its own");
      descr = in.text();
    } else if (key == "fortran_order" && !fortran_order) {
      fortran_order = in.flag();
    } else if (key == "shape" && !shape) {
      shape.emplace();
      in.items("(", ")", [&] { shape->push_back(in.number()); });
    } else {
      in.reject();
    }
  });
  if (!in.at_end() || !descr || !fortran_order || !shape) in.reject();
  return describe(*descr, *fortran_order, *shape);
}

}  // namespace

Header parse_header(std::string_view bytes) {
  if (!bytes.starts_with(magic)) {
    reject_other_formats(bytes);
    fail("it is not a .npy file: it starts with {}", excerpt(bytes.substr(0, 8)));
  }
  size_t position = magic.size();
  const auto next = [&](size_t count) {
    if (count > bytes.size() - position) fail("it ends before its header does");
    return bytes.substr(std::exchange(position, position + count), count);
  };
  const std::string_view version = next(2);
  const auto major = static_cast<uint8_t>(version[0]), minor = static_cast<uint8_t>(version[1]);
  if (major < 1 || major > 3 || minor != 0) fail("it has version {}.{}, and Reel reads 1.0, 2.0 and 3.0", major, minor);
  uint32_t length = 0;
  const std::string_view length_bytes = next(major == 1 ? 2 : 4);
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > max_dict_bytes) fail("it claims a header of {} bytes, and the limit is {}", length, max_dict_bytes);
  Header header = parse_dict(next(length));
  header.bytes = position;
  return header;
}

std::string format_header(const Tensor& tensor) {
  require_readable(tensor);
  const auto* type = std::ranges::find(stored_types, tensor.dtype(), &StoredType::dtype);
  if (type == std::end(stored_types)) {
    fail("NumPy has no {}; save astype(DType::f32), which loses nothing, or use save_safetensors", tensor.dtype());
  }
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += message("{}{}", sizes.empty() ? "" : ", ", size);
  std::string dict =
      message("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
              itemsize(tensor.dtype()) == 1 ? '|' : '<', type->code, sizes, tensor.ndim() == 1 ? "," : "");
  constexpr size_t before_dict = magic.size() + 4, alignment = 64;
  dict.append(alignment - 1 - (before_dict + dict.size()) % alignment, ' ') += '\n';
  return std::string(magic) + std::string{1, 0, static_cast<char>(dict.size()), static_cast<char>(dict.size() >> 8)} +
         dict;
}

}  // namespace reel::io::numpy
