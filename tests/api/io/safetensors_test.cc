// The files written out here follow the format's description. tests/interop has those of the real library.
#include "reel/io/safetensors.h"

#include <catch2/catch_test_macros.hpp>

#include "reel/core/memory.h"
#include "reel/graph/trace.h"
#include "reel/io/file/input_file.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/view.h"
#include "tests/api/io/scratch.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;
using namespace std::string_literals;

namespace {

std::string file_of(const std::string& json, const std::string& data = "") {
  return raw<uint64_t>(json.size()) + json + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& range) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[)" + range + "]}";
}

struct Safetensors : Scratch {
  StateDict load(const std::string& members, const std::string& data = "") const {
    return io::load_safetensors(holding(file_of("{" + members + "}", data)));
  }
  void expect_wrong(const std::string& members, size_t data_bytes, std::string_view reason) const {
    expect_refusal([&] { load(members, std::string(data_bytes, 0)); }, reason);
  }
};

}  // namespace

TEST_CASE_METHOD(Safetensors, "safetensors keeps the logical values of every dtype and layout, and the metadata") {
  const io::Metadata metadata{{"format", "pt"}, {"a \"b\"", "\n\\é\0"s}};
  io::save_safetensors(path, awkward_tensors(), metadata);
  expect_same(io::load_safetensors(path), awkward_tensors());
  expect_same(io::load_safetensors(path, {.memory_map = true}), awkward_tensors());
  CHECK(io::load_safetensors_metadata(path) == metadata);

  io::save_safetensors(path, {{"a", transpose(tensor({{1, 2}, {3, 4}}, DType::u8))}});
  CHECK(contents_of(path).ends_with("\1\3\2\4"));
  io::save_safetensors(path, {});
  CHECK(contents_of(path) == file_of("{}      "));
  CHECK(io::load_safetensors(path).empty());
}

TEST_CASE_METHOD(Safetensors, "safetensors loads unaligned, 0-d, empty and unsigned tensors, in any order") {
  for (size_t padding = 0; padding < 8; ++padding) {
    const std::string members = entry("x", "F64", "2", "1,17") + "," + entry("none", "F32", "0,3", "1,1") + "," +
                                entry("flag", "U8", "", "0,1") + std::string(padding, ' ');
    expect_same(load(members, "\7" + raw(1.5, -2.0)),
                {{"x", tensor({1.5, -2.0}, DType::f64)}, {"none", zeros({0, 3})}, {"flag", tensor(7, DType::u8)}});
  }
  expect_equal(load(entry("a", "U16", "", "0,2"), "\xff\xff").at("a"), tensor(65535, DType::u16));
  expect_equal(load(entry("a", "U32", "", "0,4"), "\xff\xff\xff\xff").at("a"), tensor(4294967295, DType::u32));
  expect_equal(load(entry("a", "U64", "", "0,8"), raw(INT64_MAX)).at("a"), tensor(INT64_MAX, DType::u64));
  CHECK(load(entry("a", "U64", "", "0,8"), raw(UINT64_MAX)).at("a").item<uint64_t>() == UINT64_MAX);
  expect_equal(load(entry("a", "BOOL", "3", "0,3"), "\0\2\xff"s).at("a").astype(DType::i32),
               tensor({0, 1, 1}, DType::i32));

  const std::string more =
      R"("__metadata__":null,"a":{"x":[{"shape":-1}],"shape":[],"data_offsets":[0,1],"dtype":"I8"})";
  expect_equal(load(more, "\xff").at("a"), tensor(-1, DType::i8));
}

TEST_CASE_METHOD(Safetensors, "loaded tensors keep their values whatever is written into the file") {
  const Tensor values = arange(100'000.0);
  io::save_safetensors(path, {{"a", values}});
  const Tensor loaded = io::load_safetensors(path).at("a");
  const io::InputFile in_progress(path);
  holding(std::string(file_size(path) + 1, 1));
  expect_equal(loaded, values);
  expect_error([&] { in_progress.require_unchanged(); }, {"changed while it was being read"});
  holding("");
  expect_equal(loaded, values);
  expect_error([&] { in_progress.text(); }, {"changed while it was being read"});
}

TEST_CASE_METHOD(Safetensors, "mapped tensors take no memory, are never written, and outlive their file", "[cpu]") {
  const Tensor values = arange(100'000.0);
  io::save_safetensors(path, {{"a", values}, {"odd", ones({3}, DType::u8)}});
  const int64_t allocations = memory::stats().allocations;
  Tensor mapped = io::load_safetensors(path, {.memory_map = true}).at("a");
  CHECK(memory::stats().allocations == allocations);

  io::save_safetensors(path, {{"a", -mapped}});
  expect_equal(mapped, values);
  const Variable variable(io::load_safetensors(path, {.memory_map = true}).at("a"));
  holding("");  // This cuts the file itself short.
  expect_equal(variable, -values);
  expect_equal(std::move(mapped) + 1, values + 1);
}

TEST_CASE_METHOD(Safetensors, "a wrong range is refused by the tensor's name, before any allocation") {
  const std::string first = entry("first", "BOOL", "1000", "0,1000") + ",";
  expect_wrong(first + entry("b", "F32", "2", "996,1004"), 1004, "tensor 'b': its range overlaps that of 'first'");
  expect_wrong(first + entry("b", "F32", "1", "1004,1008"), 1008, "tensor 'b': the 4 bytes before it");
  expect_wrong(first + entry("b", "F32", "2", "1000,1008"), 1004, "tensor 'b': it ends at byte 1008");
  expect_wrong(first + entry("b", "F32", "3", "1000,1008"), 1008, "tensor 'b': F32[3] takes 12 bytes");
  expect_wrong(first + entry("b", "F32", "0", "1000,0"), 1000, "tensor 'b': F32[0] takes 0 bytes");
  expect_wrong(first + entry("b", "F32", "1", "1000,1004"), 1005, "last 1 bytes belong to no tensor");
  expect_wrong(entry("b", "U8", "1099511627776", "0,1099511627776"), 8, "tensor 'b': it ends at byte");
  expect_wrong(entry("b", "F64", "4294967296,4294967296", "0,0"), 0, "tensor 'b': its shape: f64");
  for (const char* number :
       {"-1", "1.0", "9223372036854775808", "18446744073709551616", "\"1\"", "[1]", "{}", "null"}) {
    expect_wrong(entry("b", "U8", number, "0,1"), 1, "tensor 'b': its shape must be a list of whole numbers");
    expect_wrong(entry("b", "U8", "1", "0,"s + number), 1, "tensor 'b': its data_offsets must be");
  }
}

TEST_CASE_METHOD(Safetensors, "a malformed safetensors header is refused") {
  std::string axes = "1";
  for (int i = 1; i < 64; ++i) axes += ",1";
  CHECK(load(entry("a", "U8", axes, "0,1"), "\1").at("a").ndim() == 64);
  expect_wrong(entry("a", "U8", axes + ",1", "0,1"), 1, "tensor 'a': its shape has over 64 numbers");
  expect_wrong(entry("a", "F8_E4M3", "", "0,1"), 1, "tensor 'a': Reel has no dtype 'F8_E4M3'");
  expect_wrong(entry("a", "U8", "", "0,1") + "," + entry("\\u0061", "U8", "", "1,2"), 2, "names 'a' twice");
  expect_wrong(R"("a":{"shape":[],"shape":[]})", 0, "'a' has the key 'shape' twice");
  expect_wrong(entry("a", "U8", "", "0"), 1, "two data_offsets");
  expect_wrong(R"("a":{"dtype":1})", 0, "dtype is not a string");
  expect_wrong(R"("a":[])", 0, "not a JSON object");
  expect_wrong(R"("__metadata__":{"a":1})", 0, "only strings");
  expect_wrong(R"("a":{"x":)" + std::string(1'000'000, '['), 0, "nests more than 16 deep");
  expect_wrong("\"\xff\":{}", 0, "not valid JSON");

  const auto expect_wrong_file = [&](const std::string& bytes, std::string_view reason) {
    expect_refusal([&] { io::load_safetensors(holding(bytes)); }, reason);
  };
  expect_wrong_file(file_of("[]"), "not a JSON object");
  expect_wrong_file(raw(UINT64_MAX) + "{}", "claims a header of 18446744073709551615");
  expect_wrong_file("\1", "cut short");
  expect_wrong_file("", "it is empty");
  expect_wrong_file("version https://git-lfs.example/spec/v1\n", "git lfs pull");
  expect_wrong_file("PK\3\4 and so on", "ZIP archive");
  std::filesystem::resize_file(holding(raw<uint64_t>(100'000'001)), 100'000'009);
  expect_refusal([&] { io::load_safetensors(path); }, "the limit is 100000000");
  expect_error([&] { io::load_safetensors(folder.path()); }, {"load_safetensors", "is a folder"});
  expect_error([&] { io::load_safetensors(folder.path() / "absent"); }, {"absent", "No such file"});
}

TEST_CASE_METHOD(Safetensors, "a save of safetensors that fails leaves the earlier file") {
  expect_survives_full_disk([&] { io::save_safetensors(path, {{"a", zeros({1000})}}); });
  expect_error([&] { io::save_safetensors(path, {{"\xff", ones({})}}); }, {"save_safetensors", "not UTF-8"});
  expect_error([&] { io::save_safetensors(path, {{"__metadata__", ones({})}}); }, {"keeps the name"});
  expect_error([&] { io::save_safetensors(path, {{"a", Tensor()}}); }, {"tensor 'a'", "undefined"});
  const auto traced = trace([&](const Tensor& x) {
    io::save_safetensors(path, {{"x", x}});
    return x;
  });
  expect_error([&] { traced(ones({2})); }, {"tensor 'x'", "placeholder"});
  CHECK(contents_of(path) == "earlier");
}
