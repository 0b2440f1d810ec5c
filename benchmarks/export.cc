#include "benchmarks/export.h"
#include "reel/ops/view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>

namespace reel::bench {
namespace {

constexpr int exported_steps = 5;
constexpr int64_t sampled_elements = 4096;  // About this many of a large result are written, at an odd stride.

void write_bytes(std::string_view bytes, const std::filesystem::path& path) {
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
}

template <class T>
void write(const std::vector<T>& values, const std::filesystem::path& folder, std::string_view name) {
  write_bytes({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)},
              folder / fmt::format("{}.{}", name, dtype_of<T>()));
}

}  // namespace

void export_job(const Job& job, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw std::system_error(error, "cannot make the folder " + folder.string());

  std::vector<std::string> shapes;
  for (const auto& [name, tensor] : job.state()) {
    shapes.push_back(fmt::format(R"("{}": [{}])", name, fmt::join(tensor.shape(), ", ")));
    if (tensor.dtype() == DType::f64) {
      write(tensor.to_vector<double>(), folder, name);
    } else if (is_floating(tensor.dtype())) {
      write(tensor.to_vector<float>(), folder, name);
    } else {
      write(tensor.to_vector<int64_t>(), folder, name);
    }
  }
  write_bytes(fmt::format("{{{}}}\n", fmt::join(shapes, ", ")), folder / "shapes.json");

  std::vector<double> results;
  for (int step = 0; step < exported_steps; ++step) {
    for (const Tensor& result : job.run(1)) {
      const std::vector<double> values =
          flatten(result)[Slice({}, {}, result.size() / sampled_elements | 1)].to_vector<double>();
      results.insert(results.end(), values.begin(), values.end());
    }
  }
  write(results, folder, "results");
}

}  // namespace reel::bench
