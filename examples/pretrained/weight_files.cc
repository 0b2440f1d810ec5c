#include "examples/pretrained/weight_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "examples/pretrained/hub.h"
#include "reel/core/default_device.h"
#include "reel/core/memory.h"
#include "reel/io/safetensors.h"
#include "reel/ops/slicing.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

StateDict map_file(const fs::path& file) {
  const DeviceScope on_cpu(Device::cpu());  // On the CPU, a mapped file's elements are read only when they are used.
  return io::load_safetensors(file, {.memory_map = true});
}

}  // namespace

WeightFiles::WeightFiles(const fs::path& folder) : folder_(folder) {
  std::vector<std::string> files{"model.safetensors"};
  if (!fs::exists(folder / files[0])) files = shards_of(folder / "model.safetensors.index.json");
  for (const std::string& file : files) {
    for (const auto& [name, value] : map_file(folder / file)) {
      if (!entries_.try_emplace(name, folder / file, value.shape(), value.dtype(), value.size()).second) {
        throw Error(fmt::format("two shards in '{}' hold {}", folder.string(), name));
      }
    }
  }
  if (entries_.empty()) throw Error(fmt::format("the files in '{}' hold no weights", folder.string()));
}

void WeightFiles::ignore(const std::function<bool(const std::string&)>& is_unused) {
  std::erase_if(entries_, [&](const auto& named) { return is_unused(named.first); });
}

DType WeightFiles::dtype() const {
  const auto largest = std::ranges::max_element(entries_, {}, [](const auto& named) { return named.second.size; });
  return largest != entries_.end() && is_floating(largest->second.dtype) ? largest->second.dtype : DType::f32;
}

void WeightFiles::require_fit(const NamedVariables& variables) const {
  std::vector<std::string> faults;
  std::map<std::string, Entry> left = entries_;
  for (const auto& [name, variable] : variables) {
    const auto found = left.extract(name);
    if (!found) {
      faults.push_back(name + " is missing");
      continue;
    }
    const Entry& entry = found.mapped();
    const bool converts = is_floating(variable.dtype());
    if (entry.shape != variable.shape() || (converts ? !is_floating(entry.dtype) : entry.dtype != variable.dtype())) {
      faults.push_back(fmt::format(
          "{} is {}[{}], but must be {} and [{}]", name, entry.dtype, fmt::join(entry.shape, ", "),
          converts ? "floating-point" : fmt::format("{}", variable.dtype()), fmt::join(variable.shape(), ", ")));
    }
  }
  for (const auto& [name, entry] : left) faults.push_back(name + " is not part of the model");
  if (faults.empty()) return;
  constexpr size_t shown = 5;
  if (faults.size() > shown + 1) {
    faults[shown] = fmt::format("and {} more", faults.size() - shown);
    faults.resize(shown + 1);
  }
  throw Error(fmt::format("the weights in '{}' do not fit its config.json:\n  {}", folder_.string(),
                          fmt::join(faults, "\n  ")));
}

// Each call maps the file anew, so the pages that have been read leave the process along with the tensor.
Tensor WeightFiles::mapped(const std::string& name) const { return map_file(entries_.at(name).file).at(name); }

// A few rows at a time, since quantizing takes several times the memory of its input.
QuantizedMatrix WeightFiles::quantized(const std::string& name, const QuantizeOptions& options) const {
  const Shape& shape = entries_.at(name).shape;
  const int64_t rows = std::max<int64_t>(1, (1 << 18) / shape[1]);
  std::vector<Tensor> codes, ranges;
  Tensor matrix;
  for (int64_t start = 0; start < shape[0]; start += rows) {
    if (start / rows % 8 == 0) matrix = mapped(name);
    const QuantizedMatrix part = quantize(slice(matrix, 0, Slice(start, start + rows)), options);
    codes.push_back(part.codes);
    ranges.push_back(part.ranges);
  }
  return {concat(codes), concat(ranges), options.bits, shape[1]};
}

void WeightFiles::load_into(nn::Module& model, const std::optional<QuantizeOptions>& quantization) const {
  NamedVariables plain = model.state();
  require_fit(plain);
  if (quantization) nn::quantize(model, *quantization);
  const NamedVariables state = model.state();
  const std::map<std::string, Variable> variables(state.begin(), state.end());

  // A weight is briefly held twice, so the largest are loaded while little else is in memory.
  std::ranges::stable_sort(plain, std::greater(), [](const auto& named) { return named.second.size(); });
  for (const auto& [name, unquantized] : plain) {
    const Variable& weight = variables.at(name);
    if (const auto ranges = variables.find(name + "_ranges"); quantization && ranges != variables.end()) {
      const QuantizedMatrix matrix = quantized(name, *quantization);
      weight.assign(matrix.codes.to(weight.device()));
      ranges->second.assign(matrix.ranges.to(weight.device()));
    } else {
      restore({{name, weight}}, {{name, mapped(name)}}, {}, fmt::format("'{}'", entries_.at(name).file.string()));
    }
    memory::release_cache(Device::cpu());
  }
}

}  // namespace reel::examples
