// The .npy files written out here follow the format's description. tests/interop has those of NumPy itself.
#include "reel/io/numpy.h"

#include <zlib.h>

#include <catch2/catch_test_macros.hpp>
#include <fstream>

#include "reel/ops/creation.h"
#include "reel/ops/view.h"
#include "tests/api/io/scratch.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;
using namespace std::string_literals;

namespace {

std::string npy(const std::string& dict, const std::string& data, uint8_t major = 1) {
  return "\x93NUMPY" + raw<uint8_t, uint8_t>(major, 0) + raw<uint32_t>(dict.size()).substr(0, major == 1 ? 2 : 4) +
         dict + data;
}

std::string dict(const std::string& descr, const std::string& shape, const std::string& fortran_order = "False") {
  return "{'descr': '" + descr + "', 'fortran_order': " + fortran_order + ", 'shape': " + shape + ", }\n";
}

// An archive with one deflated member, which claims `size` bytes, and which the directory lists under each name.
std::string zip_of(const std::string& bytes, uint32_t size, const std::vector<std::string>& names = {"a.npy"}) {
  const std::string gzip = gzipped(bytes), packed = gzip.substr(10, gzip.size() - 18);
  const uint32_t checksum = crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  const auto fields = [&](const std::string& name) {
    return raw(uint16_t{20}, uint16_t{0}, uint16_t{8}, uint32_t{0}, checksum, static_cast<uint32_t>(packed.size()),
               size, static_cast<uint32_t>(name.size()));
  };
  const std::string member = "PK\3\4" + fields(names[0]) + names[0] + packed;
  std::string directory;
  for (const std::string& name : names) directory += "PK\1\2\0\0"s + fields(name) + std::string(14, 0) + name;
  return member + directory + "PK\5\6\0\0\0\0"s + raw<uint16_t, uint16_t>(names.size(), names.size()) +
         raw<uint32_t, uint32_t, uint16_t>(directory.size(), member.size(), 0);
}

struct Numpy : Scratch {
  Tensor load(const std::string& bytes) const { return io::load_npy(holding(bytes)); }
  void expect_wrong(const std::string& bytes, std::string_view reason) const {
    expect_refusal([&] { load(bytes); }, reason);
  }
  void expect_wrong_archive(const std::string& bytes, std::string_view reason) const {
    expect_refusal([&] { io::load_npz(holding(bytes)); }, reason);
  }
};

}  // namespace

TEST_CASE_METHOD(Numpy, ".npy and .npz keep the logical values of every dtype and layout") {
  StateDict tensors = awkward_tensors();
  expect_error([&] { io::save_npz(path, tensors); }, {"save_npz", "array 'bf16'", "NumPy has no bf16"});
  CHECK_FALSE(exists(path));
  tensors.erase("bf16");
  for (const auto& [name, value] : tensors) {
    io::save_npy(path, value);
    expect_equal(io::load_npy(path), value);
    CHECK((file_size(path) - value.spec().bytes()) % 64 == 0);
  }
  tensors["long " + std::string(600, 'x')] = zeros({100'000});
  for (const bool compress : {false, true}) {
    io::save_npz(path, tensors, {.compress = compress});
    expect_same(io::load_npz(path), tensors);
    CHECK((file_size(path) < 400'000) == compress);
  }
  expect_same(io::load_npz(path, {"0-d", "i8"}), {{"0-d", tensors["0-d"]}, {"i8", tensors["i8"]}});
  expect_error([&] { io::load_npz(path, {"absent"}); }, {"has no array 'absent'", "'0-d'"});
  io::save_npz(path, {});
  CHECK(io::load_npz(path).empty());
}

TEST_CASE_METHOD(Numpy, "load_npy reads each version, byte order and order of the axes") {
  for (const uint8_t major : {1, 2, 3}) {
    expect_equal(load(npy(dict(">i2", "(2,)"), "\1\2\xff\xfe", major)), tensor({0x0102, -2}, DType::i16));
  }
  expect_equal(load(npy(dict("|u1", "(2, 3)", "True"), "\1\2\3\4\5\6")), tensor({{1, 3, 5}, {2, 4, 6}}, DType::u8));
  expect_equal(load(npy(dict(">u2", "(2, 2)", "True"), "\0\1\0\2\0\3\xff\xff"s)),
               tensor({{1, 3}, {2, 65535}}, DType::u16));
  expect_equal(load(npy(dict(">u4", "()"), "\xff\1\2\3")), tensor(0xff010203, DType::u32));
  CHECK(load(npy(dict("<u8", "()"), raw(UINT64_MAX - 1))).item<uint64_t>() == UINT64_MAX - 1);
  expect_equal(load(npy(dict("|b1", "(2,)"), "\0\7"s)).astype(DType::i64), tensor({0, 1}));
  expect_equal(load(npy(R"({"shape":(1L,1L),"fortran_order":False,"descr":"<f4"})", raw(1.5F) + "more")),
               full({1, 1}, 1.5));
}

// tests/interop tries all of NumPy's spellings.
TEST_CASE_METHOD(Numpy, "load_npy reads a dtype's letter and its name") {
  for (const char* descr : {"<d", "d", "=d", "float64", "double", "float"}) {
    expect_equal(load(npy(dict(descr, "()"), raw(1.5))), tensor(1.5, DType::f64));
  }
  for (const char* descr : {"?", "|?", "bool"}) expect_equal(load(npy(dict(descr, "()"), "\1")), tensor(true));
  expect_equal(load(npy(dict("float32", "()"), raw(1.5F))), tensor(1.5F));
  expect_equal(load(npy(dict("b", "()"), "\xff")), tensor(-1, DType::i8));
  expect_equal(load(npy(dict(">H", "()"), "\xff\1")), tensor(0xff01, DType::u16));
  expect_equal(load(npy(dict("uint16", "()"), "\1\xff")), tensor(0xff01, DType::u16));
  for (const char* descr : {"<L", "uint64", "ulonglong"}) {
    expect_equal(load(npy(dict(descr, "()"), raw(uint64_t{7}))), tensor(7, DType::u64));
  }
}

TEST_CASE_METHOD(Numpy, "load_npy refuses what is no array of numbers, or is cut short, before any allocation") {
  expect_wrong(npy(dict("|O", "(1,)"), "pickle"), "pickled Python objects");
  for (const char* descr : {"<c8", "<U3", "<M8[ns]", "<f16", "", "<", "g", "lq", ">float32", "<double", "float128"})
    expect_wrong(npy(dict(descr, "()"), ""), "has no dtype");
  expect_wrong(npy("{'descr': [('a', '<f4')]}", ""), "records");
  expect_wrong(npy(dict("<f8", "(1000000000000,)"), "abc"), "f64[1000000000000] in 8000000000000 bytes, but 3 follow");
  expect_wrong(npy(dict("<f8", "(4294967296, 4294967296)"), ""), "too large");
  expect_wrong(npy(dict("<f8", "(-1,)"), ""), "negative");
  for (const char* shape :
       {"(99999999999999999999,)", "(1 2)", "[1]", "(), 'shape': ()", "(), 'other': 1", "((1,),)"}) {
    expect_wrong(npy(dict("<f8", shape), ""), "header is malformed");
  }
  expect_wrong(npy("{'descr': '<f4'}", ""), "header is malformed");
  std::string axes = "(";
  for (int i = 0; i < 65; ++i) axes += "1,";
  expect_wrong(npy(dict("|u1", axes + ")"), "a"), "at most 64 axes");
  expect_wrong(npy(dict("|u1", "()") + std::string(10'000, ' '), "a", 2), "the limit is 10000");
  expect_wrong(npy(dict("|u1", "()"), "a", 4), "version 4.0");
  expect_wrong("PK\3\4", "use load_npz");
  const std::string whole = npy(dict("|u1", "(200,)"), std::string(200, 1));
  for (size_t size = 0; size < whole.size(); size += 3) expect_wrong(whole.substr(0, size), "");
}

TEST_CASE_METHOD(Numpy, "load_npz allocates nothing for a member that is not what it claims") {
  const std::string sound = npy(dict("|u1", "(50000,)"), std::string(50'000, 1));
  expect_equal(io::load_npz(holding(zip_of(sound, sound.size()))).at("a"), ones({50'000}, DType::u8));

  const std::string header = npy(dict("|u1", "(4000000000,)"), ""), small = npy(dict("|u1", "(1000,)"), "");
  const std::string padding(1'000'000, 0);
  expect_wrong_archive(zip_of(header + padding, header.size() + 4'000'000'000), "array 'a': its data disagrees");
  expect_wrong_archive(zip_of(small + padding, small.size() + padding.size()), "in 1000 bytes, but 1000000 follow");
  expect_error([&] { io::load_npz(holding(zip_of(small + padding, small.size() + 1000))); }, {"its data disagrees"});
  std::string unfinished = zip_of(sound, sound.size());
  unfinished.replace(unfinished.find("PK\1\2") + 20, 4, raw<uint32_t>(20));  // Its packed size.
  expect_wrong_archive(unfinished, "its data disagrees");
  expect_wrong_archive(zip_of(sound, sound.size(), std::vector<std::string>(1000, "a.npy")), "members overlap");
  expect_wrong_archive(zip_of(sound, sound.size(), {"a.npy", "a"}), "holds 'a' twice");
  expect_wrong_archive(zip_of("pickle", 6, {"archive/data.pkl"}), "'archive/data.pkl': it is not a .npy file");
  expect_wrong_archive(zip_of(sound, sound.size()).substr(0, 100), "cut short");
  expect_wrong_archive(sound, "use load_npy");

  io::save_npz(path, {{"a", zeros({100})}});
  std::string damaged = contents_of(path);
  damaged[300] = 1;
  expect_error([&] { io::load_npz(holding(damaged)); }, {"array 'a'", "checksum"});
}

TEST_CASE_METHOD(Numpy, "load_npz refuses arrays that do not fit in memory together, before it unpacks any", "[cpu]") {
  // Each of 1000 members claims 4 GB, packed in 4 MB. All but their common start is a hole in the file.
  constexpr uint32_t packed_size = 4'000'000, size = 4'000'000'000;
  const std::string header = npy(dict("<u2", "(2000000000,)"), "");
  std::vector<std::string> names(1000);
  for (size_t i = 0; i < names.size(); ++i) names[i] = std::to_string(i);
  const std::string small = zip_of(header + std::string(100'000, 0), header.size() + size, names);
  std::string directory = small.substr(small.find("PK\1\2"));
  for (size_t at = 0; directory.substr(at, 4) == "PK\1\2"; at += 46 + directory[at + 28]) {
    directory.replace(at + 20, 4, raw(packed_size));
  }
  directory.replace(directory.size() - 6, 4, raw(size));  // Its own offset.
  std::filesystem::resize_file(holding(small.substr(0, small.find("PK\1\2"))), size);
  std::ofstream(path, std::ios::binary | std::ios::app) << directory;
  expect_refusal([&] { io::load_npz(path); }, "needs at least 4000000000000 bytes of memory");

  std::filesystem::resize_file(holding(npy(dict("<f8", "(1000000000000,)"), "")), 8'000'000'001'000);
  expect_refusal([&] { io::load_npy(path); }, "needs at least 8000000000000 bytes of memory");
}

TEST_CASE_METHOD(Numpy, "a save of .npy or .npz that fails leaves the earlier file") {
  expect_survives_full_disk([&] { io::save_npy(path, zeros({1000})); });
  expect_survives_full_disk([&] { io::save_npz(path, {{"a", zeros({1000})}}); });
  expect_survives_full_disk([&] { io::save_npz(path, {{"a", arange(10'000)}}, {.compress = true}); });
  expect_error([&] { io::save_npz(path, {{"a\0b"s, ones({})}}); }, {"save_npz", "zero byte"});
  expect_error([&] { io::save_npz(path, {{"\xff", ones({})}}); }, {"save_npz", "not UTF-8"});
  CHECK(contents_of(path) == "earlier");
}
