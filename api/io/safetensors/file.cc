#include "reel/io/safetensors/file.h"

#include <algorithm>

#include "reel/core/atomic_file.h"
#include "reel/core/tensor_memory.h"
#include "reel/io/file/elements.h"
#include "reel/io/file/room.h"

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
  std::string name;
  TensorSpec spec;
  Encoding encoding;
  uint64_t offset;  // In the file.
};

std::string context_of(const std::string& name) { return "tensor " + excerpt(name); }

std::pair<uint64_t, uint64_t> range_of(const Entry& entry) {
  return {(*entry.data_offsets)[0], (*entry.data_offsets)[1]};
}

Stored check(const Entry& entry, uint64_t data_start, uint64_t data_bytes) {
  const auto* type = std::ranges::find(stored_types, *entry.dtype, &StoredType::name);
  if (type == std::end(stored_types)) fail("Reel has no dtype {}; convert it first", excerpt(*entry.dtype));
  const TensorSpec spec = TensorSpec::row_major("its shape", *entry.shape, type->dtype);
  const auto [begin, end] = range_of(entry);
  if (end < begin || end - begin != spec.bytes()) {
    fail("{}{} takes {} bytes, but its range is from {} to {}", type->name, spec.shape, spec.bytes(), begin, end);
  }
  if (end > data_bytes) {
    fail("it ends at byte {} of the data, of which there are only {}; is the file cut short?", end, data_bytes);
  }
  return {entry.name, spec, {.is_unsigned = type->is_unsigned}, data_start + begin};
}

// The entries are in the order of their data, and must cover all of it.
std::vector<Stored> check_all(const std::vector<Entry>& entries, uint64_t data_start, uint64_t data_bytes) {
  std::vector<Stored> stored;
  uint64_t covered = 0;
  for (const Entry& entry : entries) {
    in_context(context_of(entry.name), [&] {
      Stored one = check(entry, data_start, data_bytes);
      const auto [begin, end] = range_of(entry);
      if (begin < covered) fail("its range overlaps that of {}", excerpt(stored.back().name));
      if (begin > covered) fail("the {} bytes before it belong to no tensor", begin - covered);
      covered = end;
      stored.push_back(std::move(one));
    });
  }
  if (covered < data_bytes) fail("its last {} bytes belong to no tensor", data_bytes - covered);
  return stored;
}

bool is_usable_in_place(const Stored& stored) {
  const bool aligned = stored.offset % itemsize(stored.spec.dtype) == 0;
  return aligned && !stored.encoding.is_unsigned && stored.spec.dtype != DType::boolean;
}

}  // namespace

File::File(const std::filesystem::path& path) : file_(path) {
  uint64_t length = 0;
  if (file_.size() >= sizeof length) file_.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length == 0 || length > std::min(max_header_bytes, file_.size() - sizeof length)) {
    reject_other_formats(file_.text(0, telling_bytes));
    fail("it is no safetensors file, or is cut short: it has {} bytes, and claims a header of {} (the limit is {})",
         file_.size(), length, max_header_bytes);
  }
  header_ = parse_header(file_.text(sizeof length, length));
  std::ranges::stable_sort(header_.entries, {}, range_of);
  data_start_ = sizeof length + length;
}

StateDict File::tensors(Device device, const SafetensorsOptions& options,
                        const std::function<bool(const std::string&)>& wanted) const {
  std::vector<Stored> stored = check_all(header_.entries, data_start_, file_.size() - data_start_);
  if (wanted) std::erase_if(stored, [&](const Stored& one) { return !wanted(one.name); });
  const std::shared_ptr<const std::byte> pages = options.memory_map ? file_.map() : nullptr;
  const auto is_mapped = [&](const Stored& one) { return pages && is_usable_in_place(one); };
  uint64_t bytes = 0;
  for (const Stored& one : stored) {
    if (!is_mapped(one) || device != Device::cpu()) bytes += decoded_bytes(one.spec, one.encoding);
  }
  require_room(bytes, device);

  StateDict tensors;
  for (const Stored& one : stored) {
    tensors[one.name] = in_context(context_of(one.name), [&] {
      return placed_on(is_mapped(one) ? borrow_memory(one.spec, pages.get() + one.offset, pages)
                                      : decode(one.spec, one.encoding, file_, one.offset),
                       device);
    });
  }
  file_.require_unchanged();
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
