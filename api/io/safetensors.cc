#include "reel/io/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "reel/core/atomic_file.h"
#include "reel/core/default_device.h"
#include "reel/core/tensor_memory.h"
#include "reel/io/bytes.h"
#include "reel/io/file/contents.h"
#include "reel/io/file/elements.h"
#include "reel/io/safetensors/file.h"

namespace reel::io {
namespace safetensors {
namespace {

using Json = nlohmann::json;

constexpr std::string_view metadata_key = "__metadata__";
constexpr size_t max_depth = 16;
constexpr uint64_t max_header_bytes = 100'000'000;  // As in the reference library.

// Builds a Header from the JSON parser's events. Parsing into a JSON tree would hide repeated keys, and could take
// gigabytes.
class HeaderBuilder final : public Json::json_sax_t {
 public:
  Header header;

  bool key(std::string& text) override {
    if (depth_ == 1) {
      if (!names_.insert(text).second) fail("its header names {} twice", excerpt(text));
      name_ = text;
      fields_.clear();
    } else if (depth_ == 2) {
      if (!fields_.insert(text).second) fail("{} has the key {} twice", excerpt(name_), excerpt(text));
      field_ = text;
    }
    return true;
  }

  bool start_object(size_t /*size*/) override {
    if (depth_ > 1) other_value();
    if (depth_ == 1 && !in_metadata()) header.entries.push_back({name_});
    return descend();
  }

  bool start_array(size_t /*size*/) override {
    if (depth_ == 2 && list() != nullptr) {
      list()->emplace();
    } else {
      other_value();
    }
    return descend();
  }

  bool end_object() override { return ascend(); }
  bool end_array() override { return ascend(); }

  bool string(std::string& text) override {
    if (depth_ == 2 && in_metadata()) {
      header.metadata.emplace(field_, text);
    } else if (depth_ == 2 && field_ == "dtype") {
      header.entries.back().dtype = text;
    } else {
      other_value();
    }
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (depth_ != 3 || list() == nullptr || value > INT64_MAX) return other_value();
    if ((*list())->ndim() == max_ndim) fail("tensor {}: its {} has over {} numbers", excerpt(name_), field_, max_ndim);
    (*list())->push_back(static_cast<int64_t>(value));
    return true;
  }

  bool null() override { return (depth_ == 1 && in_metadata()) || other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(int64_t /*value*/) override { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return other_value(); }
  bool binary(Json::binary_t& /*value*/) override { return other_value(); }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    fail("its header is not valid JSON at byte {}", position);
  }

 private:
  bool in_metadata() const { return name_ == metadata_key; }

  // The entry's list that the current field fills: its shape or its data_offsets. It is null for any other field.
  std::optional<Shape>* list() {
    if (in_metadata()) return nullptr;
    Entry& entry = header.entries.back();
    return field_ == "shape" ? &entry.shape : field_ == "data_offsets" ? &entry.data_offsets : nullptr;
  }

  // Handles a value that the format does not define. It is ignored inside an unknown field of a tensor, and is an error
  // anywhere else.
  bool other_value() {
    if (depth_ == 0) fail("its header is not a JSON object");
    if (in_metadata()) fail("its metadata must be an object that holds only strings");
    if (depth_ == 1) fail("tensor {}: its entry is not a JSON object", excerpt(name_));
    if (field_ == "dtype") fail("tensor {}: its dtype is not a string", excerpt(name_));
    if (list()) fail("tensor {}: its {} must be a list of whole numbers from 0 to 2^63 - 1", excerpt(name_), field_);
    return true;
  }

  bool descend() {
    if (++depth_ > max_depth) fail("its header nests more than {} deep, in {}", max_depth, excerpt(name_));
    return true;
  }

  bool ascend() {
    --depth_;
    return true;
  }

  size_t depth_ = 0;
  std::string name_, field_;              // The current keys at depths 1 and 2.
  std::set<std::string> names_, fields_;  // The keys seen so far in those two objects.
};

std::string in_quotes(const std::string& text) try { return Json(text).dump(); } catch (const Json::type_error&) {
  fail("{} is not UTF-8", excerpt(text));
}

// Checks the form of the header: names are distinct, each entry has all its fields and two offsets, and no number is
// negative.
Header parse_header(std::string_view json) {
  HeaderBuilder builder;
  Json::sax_parse(json, &builder);
  for (const Entry& entry : builder.header.entries) {
    if (!entry.dtype || !entry.shape || !entry.data_offsets || entry.data_offsets->size() != 2) {
      fail("tensor {}: it needs a dtype, a shape and two data_offsets", excerpt(entry.name));
    }
  }
  return std::move(builder.header);
}

std::string format_header(const Header& header) {
  const auto add = [](std::string& members, const std::string& key, const std::string& value) {
    members += message("{}{}:{}", members.empty() ? "" : ",", in_quotes(key), value);
  };
  std::string metadata, members;
  for (const auto& [key, value] : header.metadata) add(metadata, key, in_quotes(value));
  if (!metadata.empty()) add(members, std::string(metadata_key), "{" + metadata + "}");
  for (const Entry& entry : header.entries) {
    if (entry.name == metadata_key) fail("the format keeps the name '{}' for itself", metadata_key);
    add(members, entry.name,
        message(R"({{"dtype":"{}","shape":{},"data_offsets":{}}})", *entry.dtype, *entry.shape, *entry.data_offsets));
  }
  return "{" + members + "}";
}

// An entry that has been checked against the file.
struct Stored {
  std::string name;
  TensorSpec spec;
  uint64_t offset;  // From the start of the file.
};

std::string context_of(const std::string& name) { return "tensor " + excerpt(name); }

std::pair<uint64_t, uint64_t> range_of(const Entry& entry) {
  return {(*entry.data_offsets)[0], (*entry.data_offsets)[1]};
}

Stored check(const Entry& entry, uint64_t data_start, uint64_t data_bytes) {
  const auto dtype =
      std::ranges::find(detail::all_dtypes, *entry.dtype, [](DType known) { return detail::info(known).safetensors; });
  if (dtype == detail::all_dtypes.end()) fail("Reel has no dtype {}; convert it first", excerpt(*entry.dtype));
  const TensorSpec spec = TensorSpec::row_major("its shape", *entry.shape, *dtype);
  const auto [begin, end] = range_of(entry);
  if (end < begin || end - begin != spec.bytes()) {
    fail("{}{} takes {} bytes, but its range is from {} to {}", *entry.dtype, spec.shape, spec.bytes(), begin, end);
  }
  if (end > data_bytes) {
    fail("it ends at byte {} of the data, of which there are only {}; is the file cut short?", end, data_bytes);
  }
  return {entry.name, spec, data_start + begin};
}

// The entries are sorted by offset. Together they must cover all the data, without overlap.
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

// Bools are always copied, because a file may hold bytes other than 0 and 1.
bool is_usable_in_place(const Stored& stored) {
  const bool aligned = stored.offset % itemsize(stored.spec.dtype) == 0;
  return aligned && stored.spec.dtype != DType::boolean;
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
    if (!is_mapped(one) || device != Device::cpu()) bytes += one.spec.bytes();
  }
  require_room(bytes, device);

  StateDict tensors;
  for (const Stored& one : stored) {
    tensors[one.name] = in_context(context_of(one.name), [&] {
      return placed_on(is_mapped(one) ? borrow_memory(one.spec, pages.get() + one.offset, pages)
                                      : decode(one.spec, std::endian::little, file_, one.offset),
                       device);
    });
  }
  file_.require_unchanged();
  return tensors;
}

void write(const std::filesystem::path& path, const StateDict& tensors, const Metadata& metadata) {
  Header header{.metadata = metadata};
  for (const auto& named : tensors) in_context(context_of(named.first), [&] { require_readable(named.second); });
  // With the widest dtypes first, and a header padded to a multiple of 8 bytes, every tensor is aligned.
  int64_t offset = 0;
  for (size_t size = std::ranges::max(detail::dtype_table, {}, &detail::DTypeInfo::size).size; size > 0; size /= 2) {
    for (const auto& [name, tensor] : tensors) {
      if (itemsize(tensor.dtype()) != size) continue;
      const int64_t begin = offset;
      if (__builtin_add_overflow(begin, tensor.spec().bytes(), &offset)) fail("the tensors take over 2^63 bytes");
      const std::string_view dtype = detail::info(tensor.dtype()).safetensors;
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

}  // namespace safetensors

StateDict load_safetensors(const std::filesystem::path& path, const SafetensorsOptions& options) {
  return reading("load_safetensors", path, [&] { return safetensors::File(path).tensors(default_device(), options); });
}

Metadata load_safetensors_metadata(const std::filesystem::path& path) {
  return reading("load_safetensors_metadata", path, [&] { return safetensors::File(path).metadata(); });
}

void save_safetensors(const std::filesystem::path& path, const StateDict& tensors, const Metadata& metadata) {
  writing("save_safetensors", path, [&] { safetensors::write(path, tensors, metadata); });
}

}  // namespace reel::io
