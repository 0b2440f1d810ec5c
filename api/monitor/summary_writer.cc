// The fields' numbers are those of TensorBoard's event.proto, summary.proto and histogram.proto.

#include "reel/monitor/summary_writer.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <vector>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/monitor/event_file.h"
#include "reel/monitor/protobuf.h"

namespace reel::monitor {
namespace {

bool is_utf8(std::string_view text) {
  for (size_t i = 0; i < text.size();) {
    const auto first = static_cast<uint8_t>(text[i++]);
    const int length = std::countl_one(first);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    uint32_t code = first & 0x7f >> length;
    for (int rest = 1; rest < length; ++rest) {
      if (i == text.size() || (text[i] & 0xc0) != 0x80) return false;
      code = code << 6 | (text[i++] & 0x3f);
    }
    const uint32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
    if (code < least || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return false;
  }
  return true;
}

// The start of a Summary.Value.
Protobuf tagged(std::string_view caller, std::string_view tag) {
  if (Interceptor::any_keeps_ops()) {
    fail("{}: a traced or mapped function cannot log; return the value from it, and log that", caller);
  }
  // TensorBoard could not parse the event.
  if (tag.empty() || !is_utf8(tag)) fail("{}: the tag must be UTF-8 text, and not empty", caller);
  return Protobuf().text(1, tag);
}

// The start of an Event.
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
    // As in NumPy, an edge belongs to the bin above it, and the last to the last bin.
    ++counts[std::upper_bound(upper_edges.begin(), upper_edges.end() - 1, value) - upper_edges.begin()];
    sum += value;
    sum_of_squares += value * value;
  }
  Protobuf histogram;
  histogram.f64(1, low).f64(2, high).f64(3, static_cast<double>(values.size())).f64(4, sum).f64(5, sum_of_squares);
  return histogram.packed(6, upper_edges).packed(7, counts);
}

}  // namespace

SummaryWriter::SummaryWriter(const std::filesystem::path& folder, const SummaryWriterOptions& options)
    : file_(std::make_shared<EventFile>(folder)) {
  file_->append(event_at(0).text(3, "brain.Event:2").bytes());
  if (!options.purge_step) return;
  // A SessionLog with the status START. Twice, since TensorBoard takes a folder's first for no restart.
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
