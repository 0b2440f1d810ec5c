#include "tests/fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "reel/core/memory.h"
#include "reel/graph/control_flow.h"
#include "reel/graph/trace.h"
#include "reel/io/checkpoint.h"
#include "reel/io/csv.h"
#include "reel/io/idx.h"
#include "reel/io/numpy.h"
#include "reel/io/safetensors.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"
#include "tests/api/files.h"

namespace reel::testing {
namespace {

using Inputs = std::vector<std::string>;
using Path = std::filesystem::path;

void require(bool condition, const char* expectation) {
  if (!condition) throw std::logic_error(expectation);
}

// One file in memory serves all inputs.
const int descriptor = memfd_create("input", MFD_CLOEXEC);
const Path input_path = "/proc/self/fd/" + std::to_string(descriptor);

const Path& file_of(const std::string& bytes) {
  require(ftruncate(descriptor, 0) == 0 && pwrite(descriptor, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the input is written");
  return input_path;
}

std::string saved_by(const std::function<void(const Path&)>& save) {
  const TemporaryFolder folder;
  save(folder.path() / "seed");
  return contents_of(folder.path() / "seed");
}

// Reads every element, so that a sanitizer sees a tensor that is larger than its memory.
void inspect(const Tensor& tensor) {
  const std::vector<double> values = tensor.to_vector<double>();
  require(tensor.dtype() != DType::boolean || std::ranges::all_of(values, [](double v) { return v == 0 || v == 1; }),
          "a bool is 0 or 1");
}

void inspect(const StateDict& tensors) {
  for (const auto& [name, tensor] : tensors) inspect(tensor);
}

StateDict some_tensors() {
  return {{"a", reshape(arange(6.0), {2, 3})}, {"flags", arange(3) > 0}, {"none", zeros({0, 2})}, {"one", tensor(7)}};
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

Inputs safetensors_seeds() {
  const std::string file = saved_by([](const Path& path) { io::save_safetensors(path, some_tensors(), {{"k", "v"}}); });
  return {file, replaced(file, "F32", "U32")};
}

Inputs npy_seeds() {
  const std::string file = saved_by([](const Path& path) { io::save_npy(path, reshape(arange(6), {2, 3})); });
  return {file, replaced(replaced(file, "<i8", ">u2"), "False", "True "), replaced(file, "<i8", "|b1")};
}

Inputs npz_seeds() {
  return {saved_by([](const Path& path) { io::save_npz(path, some_tensors()); }), saved_by([](const Path& path) {
            io::save_npz(path, {{"a", zeros({5000})}, {"b", arange(9)}}, {.compress = true});
          })};
}

// The first two bytes choose the options.
Inputs csv_seeds() {
  const std::string plain(2, 0);
  return {plain + "a,b,c\n1.5,-2,3e2\n\"1,234.5\",nan,6\n1700000001,1e30,0\n1700001001,1,0\n",
          plain + "\ufeffTitle\r\n\r\n\"a\";b\r\n1,5;2\r\n;\r\n1.234,5;4", plain + "# a b\n 1  2\n# c\n3 4\n",
          "\x30\x01name\ta\tb\nx\t1\tNA\n\"y\n\"\t2\t3\n",
          plain + std::string("\xff\xfe"
                              "1\0,\0"
                              "2\0",
                              8)};
}

void load_csv(const std::string& given) {
  const std::string input = given.size() < 2 ? given + "  " : given;
  const unsigned first = static_cast<uint8_t>(input[0]), second = static_cast<uint8_t>(input[1]);
  io::CsvOptions options;
  if (first & 1) options.delimiter = ",; \t"[second >> 6];
  if (first & 2) options.decimal_mark = ".,"[second >> 5 & 1];
  if (first & 4) options.skip_lines = second >> 3 & 3;
  if (first & 8) options.header = (second & 4) != 0;
  if (first & 16 && options.header != false) options.columns.emplace_back("a");
  if (first & 32) options.missing = 0;
  options.skip_empty_rows = (second & 2) == 0;
  if (first & 64) options.columns.emplace_back(second & 3);
  if (first & 128) options.dtype = detail::all_dtypes[second % detail::dtype_count];
  const io::Table table = io::load_csv(file_of(input.substr(2)), options);
  require(table.names.empty() || std::ssize(table.names) == table.values.shape()[1], "each column has a name");
  inspect(table.values);
}

Inputs idx_seeds() {
  const std::string file = idx_header(0x0b, {2, 3}) + "abcdefghijkl";
  return {file, gzipped(file), gzipped(idx_header(0x08, {1000})) + gzipped(std::string(1000, 1))};
}

Inputs checkpoint_seeds() {
  const Variable tied(ones({3}));
  return {
      saved_by([&](const Path& path) { io::save_checkpoint(path, tied, tied, io::named("n", Variable(tensor(1)))); })};
}

void load_checkpoint(const std::string& input) {
  const Variable first(zeros({3})), second(zeros({3})), count(tensor(0));
  try {
    io::load_checkpoint(file_of(input), first, second, io::named("n", count));
  } catch (const Error&) {
    require(first.value().to_vector<float>() == std::vector<float>(3) && count.value().item<int64_t>() == 0,
            "a refused checkpoint changes nothing");
    throw;
  }
}

Inputs graph_seeds() {
  const Variable weight(ones({2}));
  const auto function = trace([&](const Tensor& x) {
    weight.assign_add(x);
    return cond(sum(x) > 0, [&] { return x * weight; }, [&] { return x - 1; });
  });
  return {saved_by([&](const Path& path) { function.graph(ones({2})).save(path, {{"w", weight}}); }),
          contents_of("tests/graph_files/format_1.reel")};
}

// The length and the checksum are put right, or nearly no input would get past them.
void load_graph(const std::string& given) {
  std::string input = given;
  if (const uint64_t length = input.size(); length >= 24) {
    std::memcpy(&input[12], &length, sizeof length);
    const uint32_t checksum = crc32_z(0, reinterpret_cast<const Bytef*>(input.data()), length - 4);
    std::memcpy(&input[length - 4], &checksum, sizeof checksum);
  }
  const GraphFunction function = GraphFunction::load(file_of(input));
  for (const Variable& variable : function.variables()) inspect(variable);
}

constexpr FuzzTarget targets[] = {
    {"safetensors", safetensors_seeds, [](const std::string& input) { inspect(io::load_safetensors(file_of(input))); }},
    {"npy", npy_seeds, [](const std::string& input) { inspect(io::load_npy(file_of(input))); }},
    {"npz", npz_seeds, [](const std::string& input) { inspect(io::load_npz(file_of(input))); }},
    {"csv", csv_seeds, load_csv},
    {"idx", idx_seeds, [](const std::string& input) { inspect(io::load_idx(file_of(input))); }},
    {"checkpoint", checkpoint_seeds, load_checkpoint},
    {"graph", graph_seeds, load_graph},
};

}  // namespace

bool FuzzTarget::accepts(std::string_view input) const {
  memory::reset_peak();
  const size_t before = memory::stats().bytes_in_use;
  bool accepted = true;
  try {
    load(std::string(input));
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(input_path.native()) == std::string_view::npos) throw;
    accepted = false;
  }
  // Deflate expands by up to 1032 times, and the factor of 3 leaves room for copies.
  require(memory::stats().peak_bytes_in_use - before <= input.size() * 1032 * 3 + 4096,
          "memory is bounded by the input");
  return accepted;
}

std::span<const FuzzTarget> fuzz_targets() { return targets; }

}  // namespace reel::testing
