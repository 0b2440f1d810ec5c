// Convolution layers, over sequences, images and volumes. Their weights are initialised as in PyTorch.
#pragma once

#include <optional>

#include "reel/core/default_dtype.h"
#include "reel/nn/module.h"
#include "reel/nn/sizes.h"
#include "reel/ops/manipulation.h"

#pragma GCC visibility push(default)

namespace reel::nn {

template <int Rank>
struct ConvLayerOptions {
  SizeNd<Rank> stride = 1;
  SizeNd<Rank> padding = 0;
  SizeNd<Rank> dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  PadMode padding_mode = PadMode::constant;  ///< `constant` is PyTorch's "zeros", and `edge` its "replicate".
  DType dtype = default_dtype();
};

/// `conv1d`, `conv2d` or `conv3d` with its own weight and bias.
template <int Rank>
struct Conv : detail::BuiltInLayer {
  Conv(int64_t in_channels, int64_t out_channels, SizeNd<Rank> kernel_size, const ConvLayerOptions<Rank>& options = {});

  Tensor operator()(const Tensor& x) const;
  Parts parts() const override { return {{"weight", weight}, {"bias", bias}}; }

  Variable weight;  ///< [out_channels, in_channels / groups, kernel...]
  std::optional<Variable> bias;

 private:
  ConvLayerOptions<Rank> options_;
};

using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;

template <int Rank>
struct ConvTransposeLayerOptions {
  SizeNd<Rank> stride = 1;
  SizeNd<Rank> padding = 0;
  SizeNd<Rank> output_padding = 0;
  SizeNd<Rank> dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  DType dtype = default_dtype();
};

/// `conv_transpose1d`, `conv_transpose2d` or `conv_transpose3d` with its own weight and bias.
template <int Rank>
struct ConvTranspose : detail::BuiltInLayer {
  ConvTranspose(int64_t in_channels, int64_t out_channels, SizeNd<Rank> kernel_size,
                const ConvTransposeLayerOptions<Rank>& options = {});

  Tensor operator()(const Tensor& x) const;
  Parts parts() const override { return {{"weight", weight}, {"bias", bias}}; }

  Variable weight;  ///< [in_channels, out_channels / groups, kernel...]
  std::optional<Variable> bias;

 private:
  ConvTransposeLayerOptions<Rank> options_;
};

using ConvTranspose1d = ConvTranspose<1>;
using ConvTranspose2d = ConvTranspose<2>;
using ConvTranspose3d = ConvTranspose<3>;

extern template struct Conv<1>;
extern template struct Conv<2>;
extern template struct Conv<3>;
extern template struct ConvTranspose<1>;
extern template struct ConvTranspose<2>;
extern template struct ConvTranspose<3>;

}  // namespace reel::nn

#pragma GCC visibility pop
