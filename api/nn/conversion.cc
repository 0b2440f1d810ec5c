// Changing how a model's weights are stored: their dtype, or their quantization.

#include <unordered_map>
#include <unordered_set>

#include "reel/core/fail.h"
#include "reel/core/holders.h"
#include "reel/core/interceptor.h"
#include "reel/core/memory.h"
#include "reel/nn/layer_path.h"
#include "reel/nn/quantization.h"
#include "reel/ops/creation.h"
#include "reel/ops/matmul.h"
#include "reel/ops/networks/quantized_layout.h"

namespace reel::nn {
namespace detail {

struct Conversion {
  using Layers = std::vector<std::pair<std::string, const MatrixLayer*>>;

  static void find_layers(const Module& module, const std::string& path, Layers& found) {
    if (const auto* layer = dynamic_cast<const MatrixLayer*>(&module)) found.emplace_back(path, layer);
    for (const Part& part : LayerPaths::list(module)) {
      for (const auto& [name, submodule] : part.modules_) {
        find_layers(*submodule, path.empty() ? name : message("{}.{}", path, name), found);
      }
    }
  }

  static Layers layers_of(const Module& model) {
    Layers found;
    find_layers(model, "", found);
    return found;
  }

  static void replace_weight(MatrixLayer& layer, const std::tuple<Variable, Variable, Variable>& parts) {
    std::tie(layer.weight, layer.weight_ranges, layer.weight_format) = parts;
    layer.pair_up();
  }
};

std::optional<QuantizedMatrix> MatrixLayer::quantized_weight() const {
  if (!weight_ranges) return std::nullopt;
  if (!weight_format || (weight.id() != paired_.first && weight_ranges->id() == paired_.second)) {
    fail("a quantized weight was replaced without its ranges; tie weights before you quantize them");
  }
  return QuantizedMatrix{weight, *weight_ranges, weight_format->shape()[1], weight_format->shape()[2]};
}

Tensor MatrixLayer::multiply(const Tensor& x, const Tensor& bias) const {
  const std::optional<QuantizedMatrix> stored = quantized_weight();
  return stored ? linear(x, *stored, bias) : linear(x, weight, bias);
}

}  // namespace detail

namespace {

using detail::Conversion;

// The codes, the ranges and the format.
std::tuple<Variable, Variable, Variable> quantized(const Variable& weight, const QuantizeOptions& options) {
  constexpr VariableOptions fixed{.trainable = false};
  const Variable format(zeros({0, options.bits, weight.shape()[1]}, weight.dtype(), weight.device()), fixed);
  if (weight.has_value()) {
    const QuantizedMatrix matrix = reel::quantize(weight, options);
    return {Variable(matrix.codes), Variable(matrix.ranges, fixed), format};
  }
  const QuantizedLayout layout = QuantizedLayout::of("quantize", weight.shape(), options.bits, options.group_size);
  return {Variable::without_value(layout.codes(), DType::u32, weight.device()),
          Variable::without_value(layout.ranges(), DType::bf16, weight.device(), fixed), format};
}

// The old weights would fill the allocator's cache, and the new ones have other sizes.
void give_back_memory(const Variable& converted) {
  if (converted.spec().bytes() >= size_t{1} << 16) memory::release_cache(converted.device());
}

}  // namespace

void Module::to(DType dtype) const {
  if (!is_floating(dtype)) fail("to: the dtype is {}, but must be floating-point; for 8 bits, use nn::quantize", dtype);
  const Conversion::Layers layers = Conversion::layers_of(*this);
  std::unordered_set<const void*> ranges;
  for (const auto& [path, layer] : layers) {
    if (layer->weight_ranges) ranges.insert(layer->weight_ranges->id());
  }
  for (const auto& [name, variable] : state()) {
    if (!is_floating(variable.dtype()) || variable.dtype() == dtype || ranges.contains(variable.id())) continue;
    variable.convert_to(dtype);
    give_back_memory(variable);
  }
  Holders::note_departure_of_any();
}

void quantize(Module& model, const QuantizeOptions& options, const std::function<bool(const std::string&)>& chosen) {
  if (Interceptor::any_active()) fail("quantize: cannot convert a model while a tape records or a function is traced");
  // All checks come first, so that an error changes nothing.
  Conversion::Layers layers = Conversion::layers_of(model);
  std::unordered_map<const void*, std::unordered_set<const detail::MatrixLayer*>> users;
  for (const auto& [path, layer] : layers) users[layer->weight.id()].insert(layer);
  const std::string example = layers.empty() ? "" : message("; the first path is '{}'", layers[0].first);
  if (chosen) std::erase_if(layers, [&](const auto& named) { return !chosen(named.first); });
  if (layers.empty()) fail("quantize: no Linear or Embedding of the model is chosen{}", example);
  for (const auto& [path, layer] : layers) {
    if (layer->weight_ranges) fail("quantize: the layer{} is quantized already", path.empty() ? "" : " '" + path + "'");
    QuantizedLayout::of("quantize", layer->weight.shape(), options.bits, options.group_size);
  }
  for (const auto& [path, layer] : layers) {
    if (layer->weight_ranges) continue;
    const auto tied = users.extract(layer->weight.id());
    const auto parts = quantized(layer->weight, options);
    // The model is not const, so neither are its members.
    for (const auto* user : tied.mapped()) {
      Conversion::replace_weight(const_cast<detail::MatrixLayer&>(*user), parts);
    }
    give_back_memory(std::get<0>(parts));
  }
  Holders::note_departure_of_any();
}

}  // namespace reel::nn
