// Fashion-MNIST: Zalando Research's 70,000 greyscale pictures of clothes, in ten classes.
#pragma once

#include <filesystem>

#include "reel/core/tensor.h"

namespace reel::examples {

struct LabelledImages {
  Tensor images;  ///< f32[count, 1, 28, 28], from 0 to 1.
  Tensor labels;  ///< i64[count], from 0 to 9.
};

struct FashionMnist {
  LabelledImages train;
  LabelledImages test;
};

/// Reads the four IDX files, gzipped or not, from `folder`. If that is empty, it finds or downloads them.
FashionMnist load_fashion_mnist(const std::filesystem::path& folder);

}  // namespace reel::examples
