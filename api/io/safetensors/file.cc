#include "reel/io/safetensors/file.h"

#include <algorithm>
#include <cstring>

#include "reel/core/tensor_memory.h"
#include "reel/graph/file/atomic_file.h"
#include "reel/io/file/elements.h"

namespace reel::io::safetensors {
namespace {

constexpr uint64_t max_header_bytes = 100'000'000;  // As in the reference library.

struct StoredType {
  std::string_view name;
  DType dtype;
  bool is_unsigned = false;
};

constexpr StoredType stored_types[] = {
    {"BOOL", DType::boolean},  {"U8", DType::u8},   {"I8", DType::i8},         {"I16", DType::i16},
    {"I32", DType::i32},       {"I64", DType::i64}, {"F16", DType::f16},       {"BF16", DType::bf16},
    {"F32", DType::f32},       {"F64", DType::f64}, {"U16", DType::i16, true}, {"U32", DType::i32, true},
    {"U64", DType::i64, true},
};

// An entry that agrees with its file.
struct Stored {
  TensorSpec spec;
  Encoding encoding;
  std::string_view bytes;
};

std::string context_of(const std::string& name) { return "tensor " + excerpt(name); }

std::pair<uint64_t, uint64_t> range_of(const Entry& entry) {
  return {(*entry.data_offsets)[0], (*entry.data_offsets)[1]};
}

Stored check(const Entry& entry, std::string_view data) {
  const auto* type = std::ranges::find(stored_types, *entry.dtype, &StoredType::name);
  if (type == std::end(stored_types)) fail("Reel has no dtype {}; convert it first", excerpt(*entry.dtype));
  const TensorSpec spec = TensorSpec::row_major("its shape", *entry.shape, type->dtype);
  const auto [begin, end] = range_of(entry);
  if (end < begin || end - begin != spec.bytes()) {
    fail("{}{} takes {} bytes, but its range is from {} to {}", type->name, spec.shape, spec.bytes(), begin, end);
  }
  if (end > data.size()) {
    fail("it ends at byte {} of the data, of which there are only {}; is the file cut short?", end, data.size());
  }
  return {spec, {.is_unsigned = type->is_unsigned}, data.substr(begin, end - begin)};
}

bool is_usable_in_place(const Stored& stored) {
  const bool aligned = reinterpret_cast<uintptr_t>(stored.bytes.data()) % itemsize(stored.spec.dtype) == 0;
  return aligned && !stored.encoding.is_unsigned && stored.spec.dtype != DType::boolean;
}

}  // namespace

File::File(const std::filesystem::path& path) : contents_(open_contents(path)) {
  const std::string_view bytes = contents_.bytes;
  uint64_t length = 0;
  if (bytes.size() >= sizeof length) std::memcpy(&length, bytes.data(), sizeof length);
  if (length == 0 || length > std::min(max_header_bytes, bytes.size() - sizeof length)) {
    reject_other_formats(bytes);
    fail("it is no safetensors file, or is cut short: it has {} bytes, and claims a header of {} (the limit is {})",
         bytes.size(), length, max_header_bytes);
  }
  header_ = parse_header(bytes.substr(sizeof length, length));
  std::ranges::stable_sort(header_.entries, {}, range_of);
  data_ = bytes.substr(sizeof length + length);
}

StateDict File::tensors(Device device, bool may_share_pages) const {
  const std::vector<Entry>& entries = header_.entries;
  std::vector<Stored> stored;
  uint64_t covered = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    in_context(context_of(entries[i].name), [&] {
      stored.push_back(check(entries[i], data_));
      const auto [begin, end] = range_of(entries[i]);
      if (begin < covered) fail("its range overlaps that of {}", excerpt(entries[i - 1].name));
      if (begin > covered) fail("the {} bytes before it belong to no tensor", begin - covered);
      covered = end;
    });
  }
  if (covered < data_.size()) fail("its last {} bytes belong to no tensor", data_.size() - covered);

  StateDict tensors;
  for (size_t i = 0; i < entries.size(); ++i) {
    tensors[entries[i].name] = in_context(context_of(entries[i].name), [&] {
      const Stored& one = stored[i];
      const bool shares = (may_share_pages || device != Device::cpu()) && is_usable_in_place(one);
      return placed_on(shares ? borrow_memory(one.spec, one.bytes.data(), contents_.keeper)
                              : decode(one.spec, one.bytes, one.encoding),
                       device);
    });
  }
  return tensors;
}

void write(const std::filesystem::path& path, const StateDict& tensors, const Metadata& metadata) {
  Header header{.metadata = metadata};
  for (const auto& named : tensors) in_context(context_of(named.first), [&] { require_readable(named.second); });
  // With the widest dtypes first, and a header of whole words, every tensor is aligned.
  int64_t offset = 0;
  for (const size_t size : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (itemsize(tensor.dtype()) != size) continue;
      const int64_t begin = offset;
      if (__builtin_add_overflow(begin, tensor.spec().bytes(), &offset)) fail("the tensors take over 2^63 bytes");
      const std::string_view dtype = std::ranges::find(stored_types, tensor.dtype(), &StoredType::dtype)->name;
      header.entries.push_back({name, std::string(dtype), tensor.shape(), Shape{begin, offset}});
    }
  }
  std::string json = format_header(header);
  json.resize((json.size() + 7) / 8 * 8, ' ');
  const uint64_t length = json.size();
  if (length > max_header_bytes) fail("its header would take {} bytes, and the limit is {}", length, max_header_bytes);

  AtomicFile file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(std::as_bytes(std::span(json)));
  for (const Entry& entry : header.entries) file.write(bytes_of(packed_on_host(tensors.at(entry.name))));
  file.commit();
}

}  // namespace reel::io::safetensors
