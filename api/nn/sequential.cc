#include "reel/nn/sequential.h"

#include "reel/nn/layer_path.h"

namespace reel::nn {

Tensor Sequential::operator()(Tensor x) const {
  for (size_t i = 0; i < layers_.size(); ++i) {
    try {
      x = layers_[i].apply(std::move(x));
    } catch (Error& error) {
      detail::LayerPaths::add_place(error, detail::LayerPaths::of_part(*this, std::to_string(i)));
      throw;
    }
  }
  return x;
}

Parts Sequential::parts() const {
  Parts named;
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (layers_[i].module) named.emplace_back(std::to_string(i), *layers_[i].module);
  }
  return named;
}

void Sequential::add(Step step) {
  if (step.module) {
    detail::LayerPaths::set(*step.module, detail::LayerPaths::of_part(*this, std::to_string(layers_.size())));
    detail::LayerPaths::list_all(*step.module);
  }
  layers_.push_back(std::move(step));
}

void Sequential::copy_submodules() {
  for (Step& layer : layers_) {
    if (layer.copy) layer = layer.copy(*layer.module);
  }
}

}  // namespace reel::nn
