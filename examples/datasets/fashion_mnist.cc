#include "examples/datasets/fashion_mnist.h"

#include <fmt/format.h>

#include <string>

#include "examples/datasets/download.h"
#include "reel/core/error.h"
#include "reel/io/idx.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

constexpr int64_t image_side = 28;
constexpr int64_t classes = 10;

DatasetSource source() {
  return {.name = "fashion-mnist",
          .publisher_url = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
          .files = {{"train-images-idx3-ubyte", "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"},
                    {"train-labels-idx1-ubyte", "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"},
                    {"t10k-images-idx3-ubyte", "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"},
                    {"t10k-labels-idx1-ubyte", "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"}}};
}

fs::path require_file(const fs::path& folder, const std::string& name) {
  if (const auto path = find_file(folder, name)) return *path;
  if (!fs::is_directory(folder)) throw Error(fmt::format("'{}' is not a folder", folder.string()));
  throw Error(fmt::format("'{}' holds neither {} nor {}.gz", folder.string(), name, name));
}

LabelledImages load_split(const fs::path& folder, const std::string& split) {
  const fs::path images_path = require_file(folder, split + "-images-idx3-ubyte");
  const Tensor images = io::load_idx(images_path);
  const int64_t count = images.ndim() > 0 ? images.shape()[0] : 0;
  if (count == 0 || images.dtype() != DType::u8 || images.shape() != Shape{count, image_side, image_side}) {
    throw Error(fmt::format("'{}' holds {}, not one or more images of u8[{}, {}]", images_path.string(), images.spec(),
                            image_side, image_side));
  }

  const fs::path labels_path = require_file(folder, split + "-labels-idx1-ubyte");
  const Tensor labels = io::load_idx(labels_path);
  if (labels.dtype() != DType::u8 || labels.shape() != Shape{count}) {
    throw Error(fmt::format("'{}' holds {}, not a u8 label for each of the {} images", labels_path.string(),
                            labels.spec(), count));
  }
  if (const auto highest = max(labels).item<int64_t>(); highest >= classes) {
    throw Error(fmt::format("'{}' holds the label {}, and the classes go from 0 to {}", labels_path.string(), highest,
                            classes - 1));
  }
  return {expand_dims(images, 1).astype(DType::f32) / 255, labels.astype(DType::i64)};
}

}  // namespace

FashionMnist load_fashion_mnist(const fs::path& folder) {
  FashionMnist data;
  const auto read = [&](const fs::path& found) {
    data = {.train = load_split(found, "train"), .test = load_split(found, "t10k")};
  };
  folder.empty() ? read_or_download(source(), read) : read(folder);
  return data;
}

}  // namespace reel::examples
