// A model with a tied weight, a list of layers, and buffers.
#pragma once

#include <vector>

#include "reel/nn/embedding.h"
#include "reel/nn/linear.h"
#include "reel/nn/normalization.h"

namespace reel::testing {

struct Tied : nn::Module {
  nn::Embedding table{500, 3};
  std::vector<nn::BatchNorm1d> norms{nn::BatchNorm1d(3)};
  nn::Linear head{3, 500};

  Tied() { head.weight = table.weight; }
  nn::Parts parts() const override { return {{"table", table}, {"norms", norms}, {"head", head}}; }
};

}  // namespace reel::testing
