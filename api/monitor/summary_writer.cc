// The field numbers come from TensorBoard's event.proto, summary.proto and histogram.proto.

#include "reel/monitor/summary_writer.h"

#include <crc32c/crc32c.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/io/file/contents.h"

namespace reel::monitor {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Number>
std::string_view bytes_of(std::span<const Number> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

// Writes as much of the protocol buffers' wire format as TensorBoard's events need. Each method appends one field.
class Protobuf {
 public:
  Protobuf& integer(int field, int64_t value) { return key(field, 0).varint(static_cast<uint64_t>(value)); }
  Protobuf& f32(int field, float value) { return key(field, 5).append(bytes_of<float>({&value, 1})); }
  Protobuf& f64(int field, double value) { return key(field, 1).append(bytes_of<double>({&value, 1})); }
  Protobuf& text(int field, std::string_view value) { return key(field, 2).varint(value.size()).append(value); }
  Protobuf& packed(int field, std::span<const double> values) { return text(field, bytes_of(values)); }
  Protobuf& nested(int field, const Protobuf& value) { return text(field, value.bytes()); }

  const std::string& bytes() const { return bytes_; }

 private:
  Protobuf& key(int field, int wire_type) { return varint(field << 3 | wire_type); }
  Protobuf& varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
  }
  Protobuf& append(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }

  std::string bytes_;
};

std::string with_checksum(std::string_view bytes) {
  const uint32_t masked = std::rotr(crc32c::Crc32c(bytes.data(), bytes.size()), 15) + 0xa282ead8;
  return std::string(bytes).append(bytes_of<uint32_t>({&masked, 1}));
}

// TensorBoard reads a folder's files in the order of their names, so the names must sort by time.
std::string name_for_now() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const int64_t microseconds = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
  return message("events.out.tfevents.{:010}.{:06}.{}", microseconds / 1'000'000, microseconds % 1'000'000, getpid());
}

// Starts a Summary.Value message with its tag.
Protobuf tagged(std::string_view caller, std::string_view tag) {
  if (Interceptor::any_keeps_ops()) {
    fail("{}: a traced or mapped function cannot log; return the value from it, and log that", caller);
  }
  // TensorBoard cannot parse an event with any other tag.
  if (tag.empty() || !io::is_utf8(tag)) fail("{}: the tag must be UTF-8 text, and not empty", caller);
  return Protobuf().text(1, tag);
}

// Starts an Event message with the time and the step.
Protobuf event_at(int64_t step) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return Protobuf().f64(1, now.count()).integer(2, step);
}

std::string summary_event(int64_t step, const Protobuf& value) {
  return event_at(step).nested(5, Protobuf().nested(1, value)).bytes();
}

Protobuf histogram_of(std::vector<double> values, int64_t bins) {
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return {};
  const auto [low, high] = std::ranges::minmax(values);
  if (low == high) bins = 1;
  std::vector<double> upper_edges(bins), counts(bins);
  for (int64_t i = 0; i < bins; ++i) upper_edges[i] = std::lerp(low, high, static_cast<double>(i + 1) / bins);
  double sum = 0, sum_of_squares = 0;
  for (const double value : values) {
    // As in NumPy, a value on an edge belongs to the bin above, except that the last bin includes its upper edge.
    ++counts[std::upper_bound(upper_edges.begin(), upper_edges.end() - 1, value) - upper_edges.begin()];
    sum += value;
    sum_of_squares += value * value;
  }
  Protobuf histogram;
  histogram.f64(1, low).f64(2, high).f64(3, static_cast<double>(values.size())).f64(4, sum).f64(5, sum_of_squares);
  return histogram.packed(6, upper_edges).packed(7, counts);
}

}  // namespace

// A file of TensorBoard's records, each with its length and checksums.
class EventFile {
 public:
  /// Creates the folder if needed, and a new file in it.
  explicit EventFile(const std::filesystem::path& folder);
  EventFile(const EventFile&) = delete;
  EventFile& operator=(const EventFile&) = delete;
  ~EventFile();

  /// Writes the whole record, or throws and leaves no part of it in the file.
  void append(std::string_view payload);
  void sync() const;

  const std::filesystem::path& path() const { return path_; }

 private:
  [[noreturn]] void throw_error(int code) const;

  std::filesystem::path path_;
  int descriptor_ = -1;
  std::mutex mutex_;
  int64_t size_ = 0;
};

EventFile::EventFile(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("SummaryWriter: cannot make the folder '{}': {}", folder.native(), error.message());
  do {
    path_ = folder / name_for_now();
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && (errno == EEXIST || errno == EINTR));
  if (descriptor_ < 0) throw_error(errno);
}

EventFile::~EventFile() { close(descriptor_); }

void EventFile::append(std::string_view payload) {
  const uint64_t length = payload.size();
  const std::string record = with_checksum(bytes_of<uint64_t>({&length, 1})) + with_checksum(payload);
  const std::scoped_lock lock(mutex_);
  for (int64_t written = 0; written < std::ssize(record);) {
    const ssize_t count = pwrite(descriptor_, record.data() + written, record.size() - written, size_ + written);
    if (count > 0) {
      written += count;
    } else if (const int code = count == 0 ? EIO : errno; code != EINTR) {
      // TensorBoard stops reading at a partial record. If truncating fails too, the next record overwrites it.
      [[maybe_unused]] const int status = ftruncate(descriptor_, size_);
      throw_error(code);
    }
  }
  size_ += std::ssize(record);
}

void EventFile::sync() const {
  if (fdatasync(descriptor_) != 0) throw_error(errno);
}

void EventFile::throw_error(int code) const {
  fail("SummaryWriter: cannot write '{}': {}", path_.native(), std::generic_category().message(code));
}

SummaryWriter::SummaryWriter(const std::filesystem::path& folder, const SummaryWriterOptions& options)
    : file_(std::make_shared<EventFile>(folder)) {
  file_->append(event_at(0).text(3, "brain.Event:2").bytes());
  if (!options.purge_step) return;
  // A SessionLog with the status START marks a restart. It is written twice, because TensorBoard ignores the first one
  // in a folder.
  const std::string start = event_at(*options.purge_step).nested(7, Protobuf().integer(1, 1)).bytes();
  file_->append(start);
  file_->append(start);
}

void SummaryWriter::add_scalar(std::string_view tag, double value, int64_t step) const {
  file_->append(summary_event(step, tagged("add_scalar", tag).f32(2, static_cast<float>(value))));
}

void SummaryWriter::add_scalar(std::string_view tag, const Tensor& value, int64_t step) const {
  Protobuf entry = tagged("add_scalar", tag);
  if (value.size() != 1) {
    fail("add_scalar: '{}' is {}, but must have one element; reduce it, or use add_histogram", tag, value.spec());
  }
  file_->append(summary_event(step, entry.f32(2, value.item<float>())));
}

void SummaryWriter::add_histogram(std::string_view tag, const Tensor& values, int64_t step, int64_t bins) const {
  Protobuf entry = tagged("add_histogram", tag);
  if (bins < 1 || bins > 1'000'000) fail("add_histogram: bins is {}, but must be from 1 to 1000000", bins);
  file_->append(summary_event(step, entry.nested(5, histogram_of(values.to_vector<double>(), bins))));
}

void SummaryWriter::flush() const { file_->sync(); }

const std::filesystem::path& SummaryWriter::path() const { return file_->path(); }

}  // namespace reel::monitor
