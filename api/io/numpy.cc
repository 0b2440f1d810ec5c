#include "reel/io/numpy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>

#include "reel/core/default_device.h"
#include "reel/core/tensor_memory.h"
#include "reel/io/bytes.h"
#include "reel/io/file/contents.h"
#include "reel/io/file/elements.h"
#include "reel/io/file/zip.h"

namespace reel::io {
namespace {

// A .npy file opens with this magic string, a version, and a Python dict that describes the array.
constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t max_dict_bytes = 10'000;  // NumPy's own limit.
constexpr size_t max_header_bytes = magic.size() + 2 + 4 + max_dict_bytes;

struct Header {
  TensorSpec spec;  // Dense, on the CPU, and with the file's order of axes.
  std::endian order;
  size_t bytes = 0;  // The size of the header, which is where the elements start.
};

// Reads the few Python literals that a header can hold.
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
    take("u");  // Python 2's prefix of a Unicode string.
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
    take("L");  // Python 2's suffix of a long integer.
    return value;
  }

  /// Calls `item` for each item between the brackets. A trailing comma is allowed.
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

// NumPy's name for a dtype, such as "uint16".
std::string numpy_name(DType dtype) {
  const size_t bits = 8 * itemsize(dtype);
  switch (kind_of(dtype)) {
    case DTypeKind::boolean: return "bool";
    case DTypeKind::integer: return message("{}int{}", is_unsigned_integer(dtype) ? "u" : "", bits);
    case DTypeKind::floating: return message("float{}", bits);
  }
  return {};
}

// NumPy's aliases, most of which come from C's types. `long` and pointers have 64 bits, as on Linux. NumPy itself
// writes only the codes, so a new dtype needs no entry here.
struct Aliases {
  std::string_view code;
  std::string_view letters;  // Each letter is an alias.
  std::array<std::string_view, 5> names;
};

constexpr Aliases aliases[] = {
    {"b1", "?", {"bool_"}},
    {"i1", "b", {"byte"}},
    {"u1", "B", {"ubyte"}},
    {"i2", "h", {"short"}},
    {"u2", "H", {"ushort"}},
    {"i4", "i", {"intc"}},
    {"u4", "I", {"uintc"}},
    {"i8", "lqnp", {"long", "longlong", "intp", "int_", "int"}},
    {"u8", "LQNP", {"ulong", "ulonglong", "uintp", "uint"}},
    {"f2", "e", {"half"}},
    {"f4", "f", {"single"}},
    {"f8", "d", {"double", "float"}},
};

// `descr` is a code such as "<f8", a letter such as "<d", or a name such as "float64". A name takes no byte order.
DType dtype_named(std::string_view descr) {
  std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code.starts_with('O') || code.starts_with("object")) {
    fail("it holds pickled Python objects, which Reel never loads; save an array of numbers");
  }
  for (const Aliases& known : aliases) {
    const bool is_letter = code.size() == 1 && known.letters.find(code) != std::string_view::npos;
    if (is_letter || (!descr.empty() && std::ranges::count(known.names, descr) > 0)) code = known.code;
  }
  for (const DType dtype : detail::all_dtypes) {
    const std::string_view own_code = detail::info(dtype).numpy;
    if (!own_code.empty() && (code == own_code || descr == numpy_name(dtype))) return dtype;
  }
  fail("Reel has no dtype {}; convert the array to bools, integers, or floats of up to 64 bits", excerpt(descr));
}

Header describe(std::string_view descr, bool fortran_order, const Shape& shape) {
  Header header{TensorSpec::row_major("its shape", shape, dtype_named(descr)),
                descr.starts_with('>') ? std::endian::big : std::endian::little};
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

// Parses the header at the start of `bytes`.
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

// The header for the tensor's elements in row-major order.
std::string format_header(const Tensor& tensor) {
  require_readable(tensor);
  const std::string_view code = detail::info(tensor.dtype()).numpy;
  if (code.empty()) {
    fail("NumPy has no {}; save astype(DType::f32), which loses nothing, or use save_safetensors", tensor.dtype());
  }
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += message("{}{}", sizes.empty() ? "" : ", ", size);
  std::string dict = message("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                             itemsize(tensor.dtype()) == 1 ? '|' : '<', code, sizes, tensor.ndim() == 1 ? "," : "");
  constexpr size_t before_dict = magic.size() + 4, alignment = 64;
  dict.append(alignment - 1 - (before_dict + dict.size()) % alignment, ' ') += '\n';
  return std::string(magic) + std::string{1, 0, static_cast<char>(dict.size()), static_cast<char>(dict.size() >> 8)} +
         dict;
}

constexpr std::string_view extension = ".npy";

// If a member of an archive claims to unpack to more than this many times its packed size, the claim is verified by a
// trial unpacking before memory is allocated.
constexpr uint64_t trusted_expansion = 4;

std::string context_of(const std::string& name) { return "array " + excerpt(name); }

[[noreturn]] void fail_for_size(const TensorSpec& spec, uint64_t found) {
  fail("its header promises {} in {} bytes, but {} follow", spec, spec.bytes(), found);
}

Header header_of(zip::Reader& archive, const zip::Member& member) {
  std::string start(std::min<uint64_t>(member.size, max_header_bytes), 0);
  zip::Reader::Stream(archive, member).read(std::as_writable_bytes(std::span(start)));
  if (!start.starts_with(magic)) fail("it is not a .npy file, so this archive is not NumPy's");
  Header header = parse_header(start);
  if (header.spec.bytes() != member.size - header.bytes) fail_for_size(header.spec, member.size - header.bytes);
  return header;
}

Tensor unpack(zip::Reader& archive, const zip::Member& member, const Header& header) {
  if (member.size / trusted_expansion > member.packed_size) {
    zip::Reader::Stream trial(archive, member);
    trial.skip(member.size);
    trial.finish();
  }

  Tensor raw = allocate(header.spec);
  zip::Reader::Stream stream(archive, member);
  stream.skip(header.bytes);
  stream.read(bytes_of(raw));
  stream.finish();
  return placed_on(decode(std::move(raw), header.order), default_device());
}

// Loads the `chosen` arrays, or all arrays if `chosen` is null.
StateDict load_arrays(const std::filesystem::path& path, const std::vector<std::string>* chosen) {
  return reading("load_npz", path, [&] {
    const InputFile file(path);
    zip::Reader archive(file);
    std::map<std::string, const zip::Member*> members;
    std::vector<std::string> all;
    for (const zip::Member& member : archive.members()) {
      all.push_back(
          member.name.substr(0, member.name.size() - (member.name.ends_with(extension) ? extension.size() : 0)));
      if (!members.emplace(all.back(), &member).second) fail("it holds {} twice", excerpt(all.back()));
    }
    std::map<std::string, Header> headers;
    for (const std::string& name : chosen ? *chosen : all) {
      if (!members.contains(name)) fail("it has no array {}, only {}", excerpt(name), excerpts(all));
      headers.emplace(name, in_context(context_of(name), [&] { return header_of(archive, *members.at(name)); }));
    }
    uint64_t bytes = 0;
    for (const auto& [name, header] : headers) bytes += header.spec.bytes();
    require_room(bytes, default_device());

    StateDict arrays;
    for (const auto& [name, header] : headers) {
      arrays[name] = in_context(context_of(name), [&] { return unpack(archive, *members.at(name), header); });
    }
    file.require_unchanged();
    return arrays;
  });
}

}  // namespace

Tensor load_npy(const std::filesystem::path& path) {
  return reading("load_npy", path, [&] {
    const InputFile file(path);
    const Header header = parse_header(file.text(0, max_header_bytes));
    // More bytes may follow the array: a program can save several arrays to one open file, and NumPy then loads the
    // first.
    if (const uint64_t rest = file.size() - header.bytes; rest < header.spec.bytes()) fail_for_size(header.spec, rest);
    require_room(header.spec.bytes());
    const Tensor array = decode(header.spec, header.order, file, header.bytes);
    file.require_unchanged();
    return placed_on(array, default_device());
  });
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  writing("save_npy", path, [&] {
    const std::string header = format_header(tensor);
    AtomicFile file(path);
    file.write(std::as_bytes(std::span(header)));
    file.write(bytes_of(packed_on_host(tensor)));
    file.commit();
  });
}

StateDict load_npz(const std::filesystem::path& path) { return load_arrays(path, nullptr); }

StateDict load_npz(const std::filesystem::path& path, const std::vector<std::string>& names) {
  return load_arrays(path, &names);
}

void save_npz(const std::filesystem::path& path, const StateDict& tensors, const NpzOptions& options) {
  writing("save_npz", path, [&] {
    zip::Writer archive(path, options.compress);
    for (const auto& named : tensors) {
      in_context(context_of(named.first), [&] {
        const std::string header = format_header(named.second);
        archive.add(named.first + std::string(extension), std::as_bytes(std::span(header)),
                    bytes_of(packed_on_host(named.second)));
      });
    }
    archive.commit();
  });
}

}  // namespace reel::io
