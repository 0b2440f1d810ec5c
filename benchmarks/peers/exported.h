// Reads the arrays that `reel-bench --export` writes, and samples results as it does.
#pragma once

#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <vector>

namespace reel::bench {

/// The elements of a file.
template <class T>
std::vector<T> read_array(const std::filesystem::path& path) {
  std::vector<T> values(std::filesystem::file_size(path) / sizeof(T));
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(values.size() * sizeof(T)));
  if (!file) throw std::runtime_error("cannot read " + path.string());
  return values;
}

/// The elements of one step's results that `reel-bench --export` writes.
inline std::vector<double> sampled(const std::vector<std::vector<double>>& results) {
  std::vector<double> samples;
  for (const std::vector<double>& result : results) {
    for (size_t i = 0; i < result.size(); i += result.size() / 4096 | 1) samples.push_back(result[i]);
  }
  return samples;
}

}  // namespace reel::bench
