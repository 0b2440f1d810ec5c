// TensorBoard's logs, read back by a reader that shares no code with the writer.
#include "reel/monitor/summary_writer.h"

#include <sys/resource.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <csignal>
#include <cstring>
#include <map>
#include <thread>

#include "reel/graph/trace.h"
#include "reel/ops/creation.h"
#include "tests/api/files.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using monitor::SummaryWriter;
using Numbers = std::vector<double>;

uint32_t masked_crc(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return (~crc >> 15 | ~crc << 17) + 0xa282ead8;
}

template <class T>
std::vector<T> array_in(std::string_view bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  return values;
}

std::string_view cut(std::string_view& bytes, size_t count) {
  REQUIRE(count <= bytes.size());
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

uint64_t cut_varint(std::string_view& bytes) {
  const auto byte = static_cast<uint8_t>(cut(bytes, 1)[0]);
  return byte < 0x80 ? byte : (byte & 0x7f) | cut_varint(bytes) << 7;
}

// A message's fields by their numbers. An integer is given in decimal, and anything else as its bytes.
using Fields = std::map<uint64_t, std::string>;

Fields fields_of(std::string_view bytes) {
  Fields fields;
  while (!bytes.empty()) {
    const uint64_t key = cut_varint(bytes), type = key & 7;
    fields[key >> 3] = type == 0 ? std::to_string(static_cast<int64_t>(cut_varint(bytes)))
                                 : std::string(cut(bytes, type == 1   ? 8
                                                          : type == 5 ? 4
                                                                      : cut_varint(bytes)));
  }
  return fields;
}

// Those after the first, which gives the version.
std::vector<Fields> events_of(const SummaryWriter& writer) {
  const std::string file = contents_of(writer.path());
  std::string_view rest = file;
  const auto cut_checked = [&](size_t count) {
    const std::string_view bytes = cut(rest, count);
    REQUIRE(array_in<uint32_t>(cut(rest, 4))[0] == masked_crc(bytes));
    return bytes;
  };
  std::vector<Fields> events;
  while (!rest.empty()) events.push_back(fields_of(cut_checked(array_in<uint64_t>(cut_checked(8))[0])));
  REQUIRE(events.at(0).at(3) == "brain.Event:2");
  return {events.begin() + 1, events.end()};
}

Fields value_of(const Fields& event) { return fields_of(fields_of(event.at(5)).at(1)); }

TEST_CASE("scalars are in the file at once, with their tags and steps") {
  const TemporaryFolder folder;
  const SummaryWriter writer(folder.path() / "my runs" / "ü");
  writer.add_scalar("train/损失", 0.25, int64_t{1} << 40);
  writer.add_scalar(std::string(200, 'a'), tensor({3}), -1);
  writer.add_scalar("diverged", -INFINITY, 0);
  writer.add_scalar("diverged", tensor(NAN, DType::bf16), 1);
  CHECK(writer.path().filename().native().starts_with("events.out.tfevents."));

  const std::vector<Fields> events = events_of(writer);
  REQUIRE(events.size() == 4);
  CHECK(events[0].at(2) == "1099511627776");
  CHECK(events[1].at(2) == "-1");
  CHECK(value_of(events[0]).at(1) == "train/损失");
  CHECK(value_of(events[1]).at(1) == std::string(200, 'a'));
  std::string values;
  for (const Fields& event : events) values += value_of(event).at(2);
  expect_equal(from_vector(array_in<float>(values)), tensor({0.25, 3.0, -INFINITY, NAN}));
  writer.flush();
}

TEST_CASE("a histogram counts the finite elements as NumPy does") {
  const TemporaryFolder folder;
  // The least, the greatest, the count, the sum and the sum of squares; then the upper edges, and the counts.
  const auto histogram = [&](const Tensor& values, int64_t bins) {
    const SummaryWriter writer(folder.path());
    writer.add_histogram("weights", values, 0, bins);
    std::string all;
    for (const auto& [number, bytes] : fields_of(value_of(events_of(writer).at(0)).at(5))) all += bytes;
    return array_in<double>(all);
  };
  CHECK(histogram(tensor({{-1.0, 0.0, 0.5, NAN}, {3.0, 3.0, INFINITY, 1.0}}), 4) ==
        Numbers{-1, 3, 6, 6.5, 20.25, 0, 1, 2, 3, 1, 2, 1, 2});
  CHECK(histogram(full({3}, 2), 30) == Numbers{2, 2, 3, 6, 12, 2, 3});
  CHECK(histogram(tensor({-1e308, 1e308}, DType::f64), 2) == Numbers{-1e308, 1e308, 2, 0, INFINITY, 0, 1e308, 1, 1});
  CHECK(histogram(zeros({0}), 30).empty());
  CHECK(histogram(tensor(NAN), 30).empty());
}

TEST_CASE("writers in one folder have their own files, in order, and threads may share one") {
  const TemporaryFolder folder;
  const SummaryWriter first(folder.path()), second(folder.path(), {.purge_step = 7});
  CHECK(first.path() < second.path());
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([first] {
        for (int step = 0; step < 10; ++step) first.add_scalar("x", 1, step);
      });
    }
  }
  CHECK(events_of(first).size() == 40);
  const std::vector<Fields> starts = events_of(second);
  CHECK(starts.size() == 2);  // TensorBoard purges nothing at the first.
  for (const Fields& start : starts) {
    CHECK(start.at(2) == "7");
    CHECK(fields_of(start.at(7)) == Fields{{1, "1"}});
  }
}

TEST_CASE("an entry that does not fit the disk is an error, and the log goes on") {
  const TemporaryFolder folder;
  const SummaryWriter writer(folder.path());
  writer.add_scalar("before", 1, 0);
  const Tensor values = arange(100).to(Device::cpu());

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{1 << 20, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  expect_error([&] { writer.add_histogram("large", values, 1, 100'000); }, {"cannot write", writer.path().native()});
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  writer.add_scalar("after", 1, 2);
  const std::vector<Fields> events = events_of(writer);
  REQUIRE(events.size() == 2);
  CHECK(value_of(events[1]).at(1) == "after");
}

TEST_CASE("a writer checks its folder and its entries") {
  const TemporaryFolder folder;
  expect_error([&] { SummaryWriter(folder.write("file", "") / "runs"); }, {"SummaryWriter", "file/runs"});
  const SummaryWriter writer(folder.path());
  for (const char* tag : {"", "caf\xe9", "\x80", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x98"}) {
    expect_error([&] { writer.add_scalar(tag, 1, 0); }, {"add_scalar", "UTF-8"});
  }
  expect_error([&] { writer.add_scalar("loss", ones({2}), 0); }, {"loss", "f32[2]"});
  expect_error([&] { writer.add_histogram("w", ones({2}), 0, 0); }, {"add_histogram", "bins"});
  expect_error([&] { trace([&] { writer.add_scalar("loss", 1, 0); })(); }, {"add_scalar", "traced"});
  CHECK(events_of(writer).empty());
}

}  // namespace
}  // namespace reel::testing
