// Files that are damaged or wrong. Those written out here follow the manual, and owe nothing to the library's writer.
#include <zlib.h>

#include <catch2/catch_test_macros.hpp>
#include <cctype>
#include <random>
#include <sstream>

#include "reel/core/error.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/primitives.h"
#include "tests/api/files.h"
#include "tests/graph_files/programs.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

using Bytes = std::string;

Bytes number(uint64_t value) {
  return value < 128 ? raw<uint8_t>(value) : raw<uint8_t>(value % 128 + 128) + number(value / 128);
}

Bytes integers(std::initializer_list<int64_t> values) {
  Bytes bytes;
  for (const int64_t n : values) {
    bytes += number(n < 0 ? 2 * static_cast<uint64_t>(-n) - 1 : 2 * static_cast<uint64_t>(n));
  }
  return bytes;
}

Bytes list(const std::vector<Bytes>& items) {
  Bytes bytes = number(items.size());
  for (const Bytes& item : items) bytes += item;
  return bytes;
}

Bytes text(const std::string& value) { return number(value.size()) + value; }
Bytes shape(std::initializer_list<int64_t> sizes) { return number(sizes.size()) + integers(sizes); }
Bytes boolean(std::initializer_list<int64_t> sizes) { return number(0) + shape(sizes); }
Bytes i64(std::initializer_list<int64_t> sizes) { return number(5) + shape(sizes); }
Bytes f32(std::initializer_list<int64_t> sizes) { return number(8) + shape(sizes); }
Bytes f64(std::initializer_list<int64_t> sizes) { return number(9) + shape(sizes); }

Bytes node(const std::string& op, const std::vector<uint64_t>& inputs, const Bytes& attributes = "", int outputs = 1) {
  Bytes bytes = text(op) + number(inputs.size());
  for (const uint64_t input : inputs) bytes += number(input);
  return bytes + attributes + number(outputs);
}

const Bytes none = list({});
const Bytes no_variables = none + number(0) + none;

Bytes file_of(const Bytes& contents, uint32_t version = 1) {
  const Bytes bytes = "REELGRPH" + raw(version) + raw<uint64_t>(contents.size() + 24) + contents;
  return bytes + raw<uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

// x * w + [[10], [20]] as a broadcast constant; the result is also written to w.
const Bytes sound = list({f32({2, 2}), f32({2, 2})}) + list({f32({2, 2}) + number(0b10) + raw(10.0F) + raw(20.0F)}) +
                    list({node("multiply", {0, 1}), node("add", {3, 2})}) + list({number(4), number(4)}) +
                    list({number(1)}) + number(1) + list({text("w") + number(0)}) + raw(1.0F) + raw(2.0F) + raw(3.0F) +
                    raw(4.0F);

struct Loading {
  GraphFunction load(const Bytes& file) const {
    std::filesystem::remove(folder.path() / "model.reel");  // Some file systems flush a file that is overwritten.
    return GraphFunction::load(folder.write("model.reel", file));
  }
  void expect_refused(const Bytes& file, std::string_view reason) const {
    INFO(reason);
    expect_error([&] { load(file); }, {"load:", "model.reel", reason});
  }
  void expect_wrong(const Bytes& contents, std::string_view reason) const { expect_refused(file_of(contents), reason); }

  // A graph of one node on all of its inputs.
  void expect_wrong(const std::string& op, const std::vector<Bytes>& inputs, const Bytes& attributes,
                    std::string_view reason) const {
    INFO(op);
    std::vector<uint64_t> all;
    while (all.size() < inputs.size()) all.push_back(all.size());
    expect_wrong(list(inputs) + none + list({node(op, all, attributes)}) + none + no_variables, reason);
  }

  TemporaryFolder folder;
};

// Whether running it is sure to end soon, going by the sizes, lengths and windows in its listing.
bool is_small(const std::string& listing) {
  if (listing.find("while_loop") != std::string::npos) return false;
  std::istringstream text(listing);
  for (char before = 0; text.get(before);) {
    if ((before != '[' && before != '=') || !std::isdigit(text.peek())) continue;
    double product = 1;
    do {
      int64_t size = 0;
      text >> size;
      product *= static_cast<double>(std::max<int64_t>(size, 1));
    } while ((text.peek() == 'x' || (before == '[' && text.peek() == ',')) && text.ignore());
    if (product > 20'000) return false;
  }
  return true;
}

// Gives one node the name of another op.
void swap_op(Bytes& bytes, std::mt19937& random) {
  const auto any_name = [&] { return text(std::string(prim::all()[random() % prim::all().size()]->name)); };
  for (int attempt = 0; attempt < 100; ++attempt) {
    const Bytes name = any_name();
    const size_t at = bytes.find(name, random() % bytes.size());
    if (at == Bytes::npos) continue;
    bytes.replace(at, name.size(), any_name());
    return;
  }
}

void mutate(Bytes& bytes, std::mt19937& random) {
  const size_t at = random() % bytes.size();
  switch (random() % 10) {
    case 0: bytes.erase(at, 1); break;
    case 1: bytes.insert(at, 1, static_cast<char>(random() % 12)); break;
    case 2: bytes.replace(at, 1, number(uint64_t{1} << random() % 64)); break;
    case 3: bytes[at] = static_cast<char>(random()); break;
    case 4:
    case 5: bytes[at] = static_cast<char>(random() % 12); break;
    case 6:
    case 7: swap_op(bytes, random); break;
    default: bytes[at] = static_cast<char>(bytes[at] + random() % 5 - 2);
  }
}

}  // namespace

TEST_CASE_METHOD(Loading, "a file written from the manual loads, and is what save writes") {
  const GraphFunction f = load(file_of(sound));
  f.save(folder.path() / "saved.reel");
  CHECK(contents_of(folder.path() / "saved.reel") == file_of(sound));
  expect_equal(f({full({2, 2}, 2.0)})[0], tensor({{12.0, 14.0}, {26.0, 28.0}}));
  expect_equal(f.variable("w"), tensor({{12.0, 14.0}, {26.0, 28.0}}));
}

TEST_CASE_METHOD(Loading, "each dtype keeps its number in a file") {
  struct Stored {
    uint64_t number;
    DType dtype;
    Bytes element;
    std::string value;
  };
  const std::vector<Stored> all{
      {0, DType::boolean, raw<uint8_t>(1), "true"},
      {1, DType::u8, raw<uint8_t>(255), "255"},
      {2, DType::i8, raw<int8_t>(-128), "-128"},
      {3, DType::i16, raw<int16_t>(-32768), "-32768"},
      {4, DType::i32, raw<int32_t>(INT32_MIN), "-2147483648"},
      {5, DType::i64, raw<int64_t>(INT64_MIN), "-9223372036854775808"},
      {6, DType::f16, raw<uint16_t>(0x3e00), "1.5"},
      {7, DType::bf16, raw<uint16_t>(0x3fc0), "1.5"},
      {8, DType::f32, raw(0.1F), "0.1"},
      {9, DType::f64, raw(1e300), "1e+300"},
      {10, DType::u16, raw<uint16_t>(65535), "65535"},
      {11, DType::u32, raw<uint32_t>(UINT32_MAX), "4294967295"},
      {12, DType::u64, raw<uint64_t>(UINT64_MAX), "18446744073709551615"},
  };
  CHECK(all.size() == detail::dtype_count);
  for (const Stored& stored : all) {
    CAPTURE(stored.dtype);
    // A graph that returns one 0-d constant.
    const Bytes constant = number(stored.number) + shape({}) + number(0) + stored.element;
    const Bytes file = file_of(none + list({constant}) + none + list({number(0)}) + no_variables);
    const GraphFunction f = load(file);
    CHECK(f({})[0].dtype() == stored.dtype);
    CHECK(f.listing() == "result 0 = " + stored.value + "\n");
    f.save(folder.path() / "saved.reel");
    CHECK(contents_of(folder.path() / "saved.reel") == file);
  }
}

TEST_CASE_METHOD(Loading, "a dtype beyond the table is refused as a newer release's") {
  const std::string reason = "dtype number " + std::to_string(detail::dtype_count) + ", which only a newer release";
  expect_wrong(list({number(detail::dtype_count) + shape({})}), reason);
  expect_wrong("astype", {f32({2})}, number(detail::dtype_count), reason);
  expect_wrong(list({number(256 + 8) + shape({})}), "dtype number 264, which only a newer release");
}

TEST_CASE_METHOD(Loading, "a missing, foreign, newer, cut or changed file is refused") {
  expect_error([&] { GraphFunction::load(folder.path() / "absent.reel"); }, {"absent.reel", "No such file"});
  expect_error([&] { GraphFunction::load(folder.path()); }, {"not a regular file"});
  expect_refused("label,pixel 0,pixel 1,pixel 2\n", "not a Reel graph file");
  expect_refused(file_of(sound, 2), "format 2, which is newer");
  expect_refused(file_of(sound, 0), "no format 0");

  const Bytes file = file_of(sound);
  expect_refused(file + "x", "damaged");
  for (size_t size = 0; size < file.size(); ++size) {
    expect_refused(file.substr(0, size), size < 8 ? "not a Reel graph file" : "cut short");
    Bytes changed = file;
    changed[size] ^= 4;
    expect_refused(changed, size < 20 ? "" : "checksum");
  }
}

TEST_CASE_METHOD(Loading, "wrong contents under a right checksum are refused") {
  const Bytes one_input = list({f32({2})}), identity = one_input + none + none + list({number(0)});
  const int64_t huge = int64_t{1} << 40;
  expect_wrong(sound + "x", "need 16 bytes, but it has 17");
  expect_wrong(number(huge), "only 0 are left");
  expect_wrong(Bytes(11, '\xff'), "more than 64 bits");
  expect_wrong(list({f32({-1})}), "negative size");
  expect_wrong(list({f32({huge, huge})}), "too large");
  expect_wrong(list({f32({huge, 1 << 18}), f32({1})}), "more than 2^60 bytes");
  expect_wrong(list({number(8) + number(65)}), "at most 64 axes");
  expect_wrong(none + list({f32({huge}) + number(0)}), "only 0 are left");
  expect_wrong(none + list({f32({2}) + number(0b10)}), "no axis 1 to repeat along");
  expect_wrong(none + list({boolean({1}) + number(0) + "\2"}), "neither 0 nor 1");
  expect_wrong(one_input + none + list({node("exp", {1})}), "value 1 is not defined");
  expect_wrong(one_input + none + list({node("exp", {0}, "", 2)}), "1 outputs, not 2");
  expect_wrong(one_input + none + none + list({number(1)}), "value 1 is not defined");
  expect_wrong(identity + list({number(2)}), "a flag is 2");
  expect_wrong(identity + list({number(1), number(1)}) + number(0), "cannot read 2 Variables");
  expect_wrong(identity + none + number(1), "and write 1");
  expect_wrong(identity + none + number(0) + list({text("w") + number(0)}), "Variable 0 is not defined");
  expect_wrong(identity + list({number(1)}) + number(0) + list({text("w") + number(0), text("w") + number(0)}),
               "twice");
  expect_wrong(list({f32({huge})}) + none + none + none + list({number(1)}) + number(0) + none, "but it has 0");
  expect_wrong(list({f32({1}), f32({2})}) + none + none + list({number(0)}) + list({number(1)}) + number(1),
               "does not fit its Variable");

  Bytes nested;
  for (int depth = 0; depth < 10'000; ++depth) nested += none + none + number(1) + text("cond") + none;
  expect_wrong(nested, "nested more than 64 deep");
}

TEST_CASE_METHOD(Loading, "a node that no public function would make is refused") {
  const Bytes matrix = f32({2, 3}), three = f32({3}), image = f32({1, 2, 4, 4}), pooled = f32({1, 2, 2, 2});
  const Bytes window = integers({4, 4, 2, 2, 2, 2, 0, 0}), conv = window + integers({1, 1, 1}), eps = raw(0.1);
  const Bytes identity = list({three}) + none + none + list({number(0)});
  expect_wrong("no_such_op", {matrix}, "", "\"no_such_op\", which only a newer release");
  expect_wrong("fused", {matrix}, "", "\"fused\"");
  expect_wrong("add", {matrix}, "", "cannot take 1 inputs");
  expect_wrong("add", {matrix, f32({2})}, "", "cannot broadcast");
  expect_wrong("concat", {}, integers({0}), "cannot take 0 inputs");
  expect_wrong("concat", {matrix}, integers({-1}), "no axis -1");
  expect_wrong("exp", {i64({2})}, "", "not floating-point");
  expect_wrong("sum", {matrix}, number(0b100) + number(0), "no axis 2");
  expect_wrong("transpose", {matrix}, shape({0}), "too many axes");
  expect_wrong("transpose", {matrix}, shape({1, 1}), "twice");
  expect_wrong("slice", {matrix}, integers({1, 9, 0, 9, 1}), "must be f32[2, 9]");
  expect_wrong("slice", {matrix}, integers({1, 3, 1, 3, 1}), "no slice");
  expect_wrong("slice", {matrix}, integers({1, 3, 1, 5, int64_t{1} << 62}), "no slice");
  expect_wrong("slice_backward", {matrix}, integers({1, 5, 1, 3, -1}), "no slice");
  expect_wrong("gather", {matrix, matrix}, integers({1}) + number(0), "must be i64[2, 3]");
  expect_wrong("gather", {matrix, i64({4, 3})}, integers({1}) + number(0), "must be i64[2, 3]");
  expect_wrong("scatter_add", {matrix, i64({2, 5}), matrix}, integers({1}) + number(0), "must be f32[2, 5]");
  expect_wrong("matmul", {matrix, three}, "", "too few axes");
  expect_wrong("conv2d", {f32({1, 2, 3, 3}), pooled}, conv, "must be f32[1, 2, 4, 4]");
  expect_wrong("conv2d", {image, image}, conv, "must be f32[1, 2, 2, 2]");
  expect_wrong("conv2d_backward_input", {pooled, pooled}, conv, "must be f32[1, 1, 2, 2]");
  expect_wrong("conv2d_backward_weight", {pooled, image}, window + integers({1, 1, 0}), "0 groups");
  expect_wrong("max_pool2d", {image}, integers({4, 4, 2, 2, 0, 0, 0, 0}), "stride");
  expect_wrong("max_pool2d_backward", {pooled, image, image}, window, "input 2 is");
  expect_wrong("avg_pool2d_backward", {image}, window + number(1), "must be f32[1, 2, 2, 2]");
  expect_wrong("batch_norm", {matrix, three, f32({2})}, eps, "input 2 is");
  expect_wrong("batch_norm_inference", {matrix, three, three, three, three}, raw(-1.0), "eps is -1");
  expect_wrong("layer_norm", {f32({2, 3, 3}), three, three}, eps, "too many axes");
  expect_wrong("layer_norm_backward", {matrix, matrix, three, three, three}, eps, "must be f32[2]");
  expect_wrong("softmax", {matrix}, integers({2}), "no axis 2");
  expect_wrong("softmax_backward", {matrix, three}, integers({0}), "input 1 is");
  expect_wrong("random_uniform", {i64({1})}, integers({4}) + number(8), "must be i64[2]");
  expect_wrong("random_uniform", {i64({2})}, integers({4}) + number(1), "not u8");
  expect_wrong("adamw_update", {three, three, three, three, f64({}), f64({}), f32({})}, eps + eps + eps, "input 6 is");
  expect_wrong("cond", {boolean({}), matrix}, identity + identity, "do not fit a branch");
  expect_wrong("scan", {three}, integers({-1, 0, 2}) + number(0) + identity, "carries");
  expect_wrong("while_loop", {three}, identity, "must be one bool");
  expect_wrong("while_loop_sweeps", {three}, integers({0}), "at least 3");
  expect_wrong("while_loop_sweeps", {three}, integers({3}) + identity + identity + identity, "do not fit the body");
}

TEST_CASE_METHOD(Loading, "a cut or mutated program with a repaired checksum is refused, or works") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run tries the same files.
  int ran = 0;
  for (const Program& program : programs()) {
    INFO(program.name);
    program.graph().save(folder.path() / "original.reel", program.names);
    const Bytes file = contents_of(folder.path() / "original.reel");
    const Bytes contents = file.substr(20, file.size() - 24);
    if (!program.names.empty()) {
      for (size_t size = 0; size < contents.size(); ++size) expect_wrong(contents.substr(0, size), "");
    }

    for (int trial = 0; trial < 200; ++trial) {
      Bytes mutated = contents;
      for (uint32_t changes = 1 + random() % 2; changes > 0; --changes) mutate(mutated, random);
      bool loaded = false;
      try {
        const GraphFunction f = load(file_of(mutated));
        loaded = true;
        if (!is_small(f.listing(GraphStage::traced))) continue;
        TensorList arguments;
        for (const TensorSpec& spec : f.argument_specs()) arguments.push_back(wave(spec.shape, 0, spec.dtype));
        f(arguments);
        ++ran;
      } catch (const Error& error) {
        INFO(error.what());
        CHECK((loaded || std::string_view(error.what()).find("model.reel") != std::string_view::npos));
      }
    }
  }
  CHECK(ran > 100);
}
