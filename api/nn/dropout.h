// Layers that drop values in training mode, and do nothing in evaluation mode.
#pragma once

#include "reel/nn/module.h"

#pragma GCC visibility push(default)

namespace reel::nn {

/// Zeroes each element with the given probability, and scales the others so that the expectation stays the same.
class Dropout : public detail::BuiltInLayer {
 public:
  Dropout() : Dropout(0.5) {}
  explicit Dropout(double probability) : Dropout(probability, 0) {}

  Tensor operator()(const Tensor& x) const;

 protected:
  Dropout(double probability, int rank);

 private:
  double probability_;
  int rank_;  // The number of spatial axes that share one random number.
};

/// Dropout that zeroes whole channels of [batch, channels, ...], which has `Rank` spatial axes.
template <int Rank>
struct ChannelDropout : Dropout {
  ChannelDropout() : ChannelDropout(0.5) {}
  explicit ChannelDropout(double probability) : Dropout(probability, Rank) {}
};

using Dropout1d = ChannelDropout<1>;
using Dropout2d = ChannelDropout<2>;
using Dropout3d = ChannelDropout<3>;

}  // namespace reel::nn

#pragma GCC visibility pop
