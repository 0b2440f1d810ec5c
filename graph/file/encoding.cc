#include "reel/graph/file/encoding.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <span>
#include <system_error>

#include "reel/autograd/custom_gradient_op.h"
#include "reel/core/atomic_file.h"
#include "reel/core/default_device.h"
#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/graph_ops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are stored as they lie in memory");

using Magic = std::array<char, 8>;
constexpr Magic magic{'R', 'E', 'E', 'L', 'G', 'R', 'P', 'H'};
constexpr uint32_t format_version = 1;
constexpr size_t header_bytes = sizeof magic + sizeof format_version + sizeof(uint64_t);
constexpr size_t checksum_bytes = sizeof(uint32_t);

// The ops that a file may hold besides the primitives.
constexpr std::array tracing_ops{&overwrite_op,  &cond_op,           &scan_op,
                                 &while_op,      &while_backward_op, &while_sweeps_op,
                                 &checkpoint_op, &recompute_op,      &custom_gradient_op};

uint32_t extend_checksum(uint32_t checksum, const void* data, size_t bytes) {
  return crc32_z(checksum, static_cast<const Bytef*>(data), bytes);
}

}  // namespace

const Op* find_stored_op(std::string_view name) {
  for (const std::span ops : {prim::all(), std::span<const Op* const>(tracing_ops)}) {
    if (const auto found = std::ranges::find(ops, name, &Op::name); found != ops.end()) return *found;
  }
  return nullptr;
}

void Encoder::number(uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
  bytes_ += static_cast<char>(value);
}

void Encoder::integer(int64_t value) { number(static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63)); }

void Encoder::real(double value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof value); }

void Encoder::text(std::string_view value) {
  number(value.size());
  bytes_ += value;
}

void Encoder::dtype(DType value) { number(static_cast<uint64_t>(value)); }

void Encoder::integers(const Shape& values) {
  number(values.size());
  for (const int64_t value : values) integer(value);
}

void Encoder::spec(const TensorSpec& value) {
  dtype(value.dtype);
  integers(value.shape);
}

void Encoder::elements(const Tensor& tensor) {
  if (tensor.size() == 0) return;
  const bool usable = tensor.spec().is_contiguous() && tensor.device() == Device::cpu();
  tensors_.emplace_back(
      bytes_.size(), usable ? tensor : copy_as(tensor, TensorSpec::row_major("save", tensor.shape(), tensor.dtype())));
}

void Encoder::write(const std::filesystem::path& path) const {
  uint64_t length = header_bytes + bytes_.size() + checksum_bytes;
  for (const auto& [place, tensor] : tensors_) length += tensor.spec().bytes();

  AtomicFile file(path);
  uint32_t checksum = 0;
  const auto append = [&](const void* data, size_t bytes) {
    file.write({static_cast<const std::byte*>(data), bytes});
    checksum = extend_checksum(checksum, data, bytes);
  };
  append(&magic, sizeof magic);
  append(&format_version, sizeof format_version);
  append(&length, sizeof length);
  size_t done = 0;
  for (const auto& [place, tensor] : tensors_) {
    append(bytes_.data() + done, place - done);
    append(tensor.node().data, tensor.spec().bytes());
    done = place;
  }
  append(bytes_.data() + done, bytes_.size() - done);
  append(&checksum, sizeof checksum);
  file.commit();
}

template <class T>
T Decoder::fixed() {
  T value{};
  read(&value, sizeof value);
  return value;
}

Decoder::Decoder(const std::filesystem::path& path) {
  // Opening a pipe would wait for a writer.
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) {
    fail("cannot read it: {}", error ? error.message() : "it is not a regular file");
  }
  file_.open(path, std::ios::binary | std::ios::ate);
  if (!file_) fail("cannot read it: {}", std::generic_category().message(errno));
  const uint64_t length = file_.tellg();
  check_header(length);
  check_checksum(length);
  file_.seekg(header_bytes);
  remaining_ = length - header_bytes - checksum_bytes;
}

void Decoder::check_header(uint64_t length) {
  file_.seekg(0);
  remaining_ = length;
  if (length < sizeof magic || fixed<Magic>() != magic) fail("it is not a Reel graph file");
  if (length < header_bytes + checksum_bytes) fail("it is cut short, after {} bytes", length);
  const auto version = fixed<uint32_t>();
  if (version == 0) fail("it is damaged: there is no format 0");
  if (version > format_version) {
    fail("it has format {}, which is newer than the format {} that this release of Reel reads; use a newer release",
         version, format_version);
  }
  const auto written = fixed<uint64_t>();
  if (written != length) {
    fail("it is {}: it has {} bytes, but was written with {}", length < written ? "cut short" : "damaged", length,
         written);
  }
}

void Decoder::check_checksum(uint64_t length) {
  file_.seekg(0);
  remaining_ = length;
  std::vector<char> chunk(size_t{1} << 16);
  uint32_t checksum = 0;
  while (remaining_ > checksum_bytes) {
    const size_t bytes = std::min<uint64_t>(chunk.size(), remaining_ - checksum_bytes);
    read(chunk.data(), bytes);
    checksum = extend_checksum(checksum, chunk.data(), bytes);
  }
  if (fixed<uint32_t>() != checksum) fail("it is damaged: its checksum does not match its contents");
}

void Decoder::require_room(uint64_t bytes) const {
  if (bytes > remaining_) fail("its contents need {} more bytes, but only {} are left", bytes, remaining_);
}

void Decoder::read(void* destination, uint64_t bytes) {
  require_room(bytes);
  if (!file_.read(static_cast<char*>(destination), static_cast<std::streamsize>(bytes))) fail("cannot read all of it");
  remaining_ -= bytes;
}

uint64_t Decoder::number() {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    const uint64_t byte = fixed<uint8_t>();
    if (shift == 63 && byte > 1) fail("a number has more than 64 bits");
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
}

int64_t Decoder::integer() {
  const uint64_t value = number();
  return static_cast<int64_t>(value >> 1 ^ -(value & 1));
}

double Decoder::real() { return fixed<double>(); }

bool Decoder::flag() {
  const uint64_t value = number();
  if (value > 1) fail("a flag is {}, not 0 or 1", value);
  return value == 1;
}

size_t Decoder::index(std::string_view of_what, size_t limit) {
  const uint64_t value = number();
  if (value >= limit) fail("{} {} is not defined", of_what, value);
  return value;
}

size_t Decoder::count() {
  const uint64_t value = number();
  require_room(value);
  return value;
}

std::string Decoder::text() {
  std::string value(count(), '\0');
  read(value.data(), value.size());
  return value;
}

DType Decoder::dtype() {
  const uint64_t value = number();
  if (value >= detail::dtype_count) fail("it uses dtype number {}, which only a newer release of Reel may have", value);
  return detail::all_dtypes[value];
}

Shape Decoder::integers() {
  const uint64_t length = number();
  if (length > max_ndim) fail("a tensor has at most {} axes, not {}", max_ndim, length);
  Shape values(length);
  for (int64_t& value : values) value = integer();
  return values;
}

TensorSpec Decoder::spec() {
  const DType type = dtype();
  return TensorSpec::row_major("a tensor", integers(), type, default_device());
}

Tensor Decoder::elements(const TensorSpec& spec) {
  require_room(spec.bytes());
  Tensor tensor = allocate({spec.shape, spec.strides, spec.dtype});
  const std::span bytes(static_cast<uint8_t*>(tensor.node().data), spec.bytes());
  read(bytes.data(), bytes.size());
  if (spec.dtype == DType::boolean && std::ranges::any_of(bytes, [](uint8_t byte) { return byte > 1; })) {
    fail("an element of {} is neither 0 nor 1", spec);
  }
  return placed_on(tensor, spec.device);
}

}  // namespace reel::graph
