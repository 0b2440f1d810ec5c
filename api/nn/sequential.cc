#include "reel/nn/sequential.h"

#include "reel/nn/layer_path.h"

namespace reel::nn {

Tensor Sequential::operator()(Tensor x) const {
  for (size_t i = 0; i < layers_.size(); ++i) {
    try {
      x = layers_[i].apply(std::move(x));
    } catch (Error& error) {
      layer_path::rethrow_in_step(error, *this, i);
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

void Sequential::copy_submodules() {
  for (Step& layer : layers_) {
    if (layer.copy) layer = layer.copy(*layer.module);
  }
}

}  // namespace reel::nn
