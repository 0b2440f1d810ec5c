// libcudnn: the three convolutions, for channels-last tensors.

#include <algorithm>

#include "tests/gpu/emulator/cudnn_state.h"

namespace emulator::cudnn {
namespace {

struct Geometry {
  explicit Geometry(const Descriptor& settings)
      : before(settings.numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)),
        after(settings.numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)),
        dilation(settings.numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS)),
        stride(settings.numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)) {}

  // Where in the image a tap falls, along one axis.
  int64_t source(size_t axis, int64_t place, int64_t tap) const {
    return place * stride.at(axis) + tap * dilation.at(axis) - before.at(axis);
  }

  std::vector<int64_t> before, after, dilation, stride;
};

void validate(const Descriptor& settings, const Tensor& x, const Tensor& weight, const Tensor& y) {
  if (settings.word(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE) != CUDNN_CROSS_CORRELATION ||
      settings.numbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS).at(0) != 2 ||
      settings.word(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE) !=
          (x.type == CUDNN_DATA_DOUBLE ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT)) {
    misuse("a convolution's settings are not emulated");
  }
  for (const Tensor* tensor : {&x, &weight, &y}) {
    const auto [count, channels, height, width] = tensor->shape;
    if (tensor->type != x.type || tensor->strides != Index{height * width * channels, 1, width * channels, channels}) {
      misuse("a convolution's tensors are not channels-last and of one type");
    }
  }
  const Geometry geometry(settings);
  const auto places = [&](size_t axis) {
    const int64_t room =
        x.shape[axis + 2] + geometry.after.at(axis) - 1 - geometry.source(axis, 0, weight.shape[axis + 2] - 1);
    return room / geometry.stride.at(axis) + 1;
  };
  if (x.shape[1] % weight.shape[1] != 0 || weight.shape[0] % (x.shape[1] / weight.shape[1]) != 0 ||
      y.shape != Index{x.shape[0], weight.shape[0], places(0), places(1)}) {
    misuse("the shapes of a convolution do not fit together");
  }
}

// Calls `step` with each pixel of an output channel, and each run of input channels and of weights that meet in it.
template <class Step>
void for_each_tap(const Geometry& geometry, int64_t image, Tensor& x, Tensor& weight, Tensor& y, const Step& step) {
  const int64_t depth = weight.shape[1], groups = x.shape[1] / depth, filters = weight.shape[0] / groups;
  for_each({y.shape[2], y.shape[3], weight.shape[2], weight.shape[3]}, [&](const Index& at) {
    const int64_t row = geometry.source(0, at[0], at[2]), column = geometry.source(1, at[1], at[3]);
    if (row < 0 || row >= x.shape[2] || column < 0 || column >= x.shape[3]) return;
    double *pixel = &x[{image, 0, row, column}], *taps = &weight[{0, 0, at[2], at[3]}],
           *result = &y[{image, 0, at[0], at[1]}];
    for (int64_t group = 0; group < groups; ++group, pixel += depth) {
      for (int64_t filter = 0; filter < filters; ++filter, taps += weight.strides[0]) step(*result++, pixel, taps);
    }
  });
}

void add_multiple(double* sums, double factor, const double* terms, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += factor * terms[i];
}

}  // namespace

void convolve(const Descriptor& settings, Tensor& x, Tensor& weight, Tensor& y, Tensor& unknown, Arithmetic how) {
  validate(settings, x, weight, y);
  bool all_zero = true;  // The operands are all zero while engines are timed.
  for (Tensor* tensor : {&x, &weight, &y}) {
    for (double& value : tensor->values) {
      if (how.f32_bits > 0 && x.type == CUDNN_DATA_FLOAT) value = shortened(value, how.f32_bits);
      all_zero &= value == 0;
    }
  }
  const Geometry geometry(settings);
  const int64_t depth = weight.shape[1], images = all_zero ? 0 : x.shape[0];
  for (int64_t turn = 0; turn < images; ++turn) {
    const int64_t image = how.backwards ? images - 1 - turn : turn;
    for_each_tap(geometry, image, x, weight, y, [&](double& result, double* pixel, double* taps) {
      if (&unknown == &x) return add_multiple(pixel, result, taps, depth);
      if (&unknown == &weight) return add_multiple(taps, result, pixel, depth);
      double sum = 0;
      for (int64_t i = 0; i < depth; ++i) sum += pixel[i] * taps[i];
      result += sum;
    });
    if (&unknown != &weight || x.type == CUDNN_DATA_DOUBLE) continue;
    for (double& sum : weight.values) sum = static_cast<float>(sum);
  }
}

}  // namespace emulator::cudnn
