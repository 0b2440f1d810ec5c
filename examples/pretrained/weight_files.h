// A model's weights in one safetensors file or in shards, loaded with little more memory than they finally take.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "reel/nn/quantization.h"

namespace reel::examples {

class WeightFiles {
 public:
  /// Reads the headers of model.safetensors, or else of the shards that model.safetensors.index.json names.
  explicit WeightFiles(const std::filesystem::path& folder);

  /// Drops weights that the model has no use for.
  void ignore(const std::function<bool(const std::string& name)>& is_unused);

  /// The dtype of the largest weight.
  DType dtype() const;

  /// Fills a model that was constructed under nn::SkipInitialization, and quantizes it if asked. Throws before any
  /// weight is read unless the names and the shapes are the model's.
  void load_into(nn::Module& model, const std::optional<QuantizeOptions>& quantization) const;

 private:
  struct Entry {
    std::filesystem::path file;
    Shape shape;
    DType dtype;
    int64_t size;
  };

  void require_fit(const NamedVariables& variables) const;
  Tensor mapped(const std::string& name) const;
  QuantizedMatrix quantized(const std::string& name, const QuantizeOptions& options) const;

  std::filesystem::path folder_;
  std::map<std::string, Entry> entries_;
};

}  // namespace reel::examples
