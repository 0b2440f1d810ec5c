// Residual networks, with the parameter names and the initial distributions of the timm library.
#pragma once

#include <reel/reel.h>

#include <array>
#include <cmath>
#include <vector>

namespace reel::examples {

/// A convolution for a batch norm to follow: it has no bias, and with a stride of 1 it keeps the image's size.
inline nn::Conv2d resnet_conv(int64_t in, int64_t out, int64_t size, int64_t stride = 1) {
  nn::Conv2d conv(in, out, size, {.stride = stride, .padding = size / 2, .bias = false});
  conv.weight.assign(random::normal(conv.weight.shape(), 0, std::sqrt(2.0 / (out * size * size))));
  return conv;
}

/// The skip connection: the block's input, which is projected if the block changes the shape.
struct Shortcut : nn::Sequential {
  Shortcut(int64_t in, int64_t out, int64_t stride) {
    if (in == out && stride == 1) return;
    append(resnet_conv(in, out, 1, stride));
    append(nn::BatchNorm2d(out));
  }
};

struct BasicBlock : nn::Module {
  static constexpr int64_t expansion = 1;
  nn::Conv2d conv1, conv2;
  nn::BatchNorm2d bn1, bn2;
  Shortcut downsample;

  BasicBlock(int64_t in, int64_t channels, int64_t stride)
      : conv1(resnet_conv(in, channels, 3, stride)),
        conv2(resnet_conv(channels, channels, 3)),
        bn1(channels),
        bn2(channels),
        downsample(in, channels, stride) {
    bn2.weight->assign(zeros({channels}));  // So that a new block passes its input on.
  }
  nn::Parts parts() const override {
    return {{"conv1", conv1}, {"bn1", bn1}, {"conv2", conv2}, {"bn2", bn2}, {"downsample", downsample}};
  }

  Tensor operator()(const Tensor& x) const { return relu(bn2(conv2(relu(bn1(conv1(x))))) + downsample(x)); }
};

struct Bottleneck : nn::Module {
  static constexpr int64_t expansion = 4;
  nn::Conv2d conv1, conv2, conv3;
  nn::BatchNorm2d bn1, bn2, bn3;
  Shortcut downsample;

  Bottleneck(int64_t in, int64_t channels, int64_t stride)
      : conv1(resnet_conv(in, channels, 1)),
        conv2(resnet_conv(channels, channels, 3, stride)),
        conv3(resnet_conv(channels, expansion * channels, 1)),
        bn1(channels),
        bn2(channels),
        bn3(expansion * channels),
        downsample(in, expansion * channels, stride) {
    bn3.weight->assign(zeros({expansion * channels}));
  }
  nn::Parts parts() const override {
    return {{"conv1", conv1}, {"bn1", bn1}, {"conv2", conv2},          {"bn2", bn2},
            {"conv3", conv3}, {"bn3", bn3}, {"downsample", downsample}};
  }

  Tensor operator()(const Tensor& x) const {
    Tensor y = relu(bn1(conv1(x)));
    y = relu(bn2(conv2(y)));
    return relu(bn3(conv3(y)) + downsample(x));
  }
};

/// The defaults are ResNet-18's.
struct ResNetConfig {
  bool bottleneck = false;
  std::array<int64_t, 4> blocks = {2, 2, 2, 2};
  std::array<int64_t, 4> channels = {64, 128, 256, 512};
  int64_t classes = 1000;

  int64_t features() const { return channels[3] * (bottleneck ? Bottleneck::expansion : BasicBlock::expansion); }
};

/// Maps normalised images of shape [batch, 3, height, width] to the logits of the classes.
struct ResNet : nn::Module {
  nn::Conv2d conv1 = resnet_conv(3, 64, 7, 2);
  nn::BatchNorm2d bn1{64};
  std::vector<nn::Sequential> stages;
  nn::Linear fc;

  explicit ResNet(const ResNetConfig& config)
      : stages(config.bottleneck ? make_stages<Bottleneck>(config) : make_stages<BasicBlock>(config)),
        fc(config.features(), config.classes) {}
  nn::Parts parts() const override {
    return {{"conv1", conv1},      {"bn1", bn1}, {"layer1", stages[0]}, {"layer2", stages[1]}, {"layer3", stages[2]},
            {"layer4", stages[3]}, {"fc", fc}};
  }

  Tensor operator()(const Tensor& images) const {
    Tensor x = max_pool2d(relu(bn1(conv1(images))), 3, {.stride = 2, .padding = 1});
    for (const nn::Sequential& stage : stages) x = stage(x);
    return fc(mean(x, {2, 3}));
  }

 private:
  // Each stage but the first begins by halving the image.
  template <class Block>
  static std::vector<nn::Sequential> make_stages(const ResNetConfig& config) {
    std::vector<nn::Sequential> made(4);
    int64_t in = 64;
    for (size_t stage = 0; stage < 4; ++stage) {
      for (int64_t block = 0; block < config.blocks[stage]; ++block) {
        made[stage].append(Block(in, config.channels[stage], stage > 0 && block == 0 ? 2 : 1));
        in = Block::expansion * config.channels[stage];
      }
    }
    return made;
  }
};

inline ResNet resnet18(int64_t classes = 1000) { return ResNet({.classes = classes}); }
inline ResNet resnet50(int64_t classes = 1000) {
  return ResNet({.bottleneck = true, .blocks = {3, 4, 6, 3}, .classes = classes});
}

}  // namespace reel::examples
