// Decoding and cropping pictures. The expected values are those of Pillow and timm;
// tools/reference/generate-models wrote them.
#include <catch2/catch_test_macros.hpp>
#include <set>

#include "examples/images/preprocessing.h"
#include "reel/reel.h"
#include "tests/api/files.h"
#include "tests/examples/pictures.h"
#include "tests/support/expect.h"

namespace reel::examples {
namespace {

using namespace reel::testing;

constexpr const char* expected_file = "tests/examples/reference/images.safetensors";

Image as_image(const Tensor& pixels) {
  Image image(pixels.shape()[1], pixels.shape()[0]);
  image.pixels = pixels.to_vector<uint8_t>();
  return image;
}

TEST_CASE("each kind of JPEG and PNG has Pillow's pixels, and is an error when it is cut short") {
  const TemporaryFolder folder;
  const StateDict images = io::load_safetensors(expected_file);
  for (const auto& [name, file] : images) {
    if (!name.starts_with("file.")) continue;
    CAPTURE(name);
    const std::string bytes = as_bytes(file);
    const Image image = load_image(folder.write("picture", bytes));
    expect_equal(from_vector(image.pixels, {image.height, image.width, 3}), images.at("pixels." + name.substr(5)));
    for (const size_t size : {size_t{0}, size_t{5}, size_t{30}, bytes.size() - 24}) {
      expect_error([&] { load_image(folder.write("picture", bytes.substr(0, size))); }, {"/picture'"});
    }
    if (!bytes.starts_with("\xFF\xD8")) continue;
    const std::string with_stray_bytes = std::string(bytes).insert(2 + 2 + static_cast<uint8_t>(bytes[5]), "stray");
    CHECK(load_image(folder.write("picture", with_stray_bytes)).width > 0);
    expect_error([&] { load_image(folder.write("picture", with_stray_bytes.substr(0, bytes.size() - 24))); },
                 {"/picture'"});
  }
  expect_error([] { Image(70'000, 70'000); }, {"70000 by 70000"});
}

TEST_CASE("the central crop is timm's, as a picture shrinks and as it grows") {
  const StateDict images = io::load_safetensors(expected_file);
  for (const auto& [prefix, interpolation] :
       {std::pair{"bicubic.", Interpolation::bicubic}, std::pair{"bilinear.", Interpolation::bilinear}}) {
    const Preprocessing how{.size = 8, .crop_share = 0.8, .interpolation = interpolation};
    for (const std::string name : {"large", "small"}) {
      expect_equal(how.centre_crop(as_image(images.at("source." + name))), images.at(prefix + name));
    }
  }
}

TEST_CASE("a random crop stays inside a picture of any shape, varies, and is mirrored some of the time") {
  const Preprocessing how{.size = 4, .mean = {0, 0, 0}, .stddev = {1, 1, 1}};
  for (const Shape& shape : {Shape{1, 1, 3}, Shape{1, 50, 3}, Shape{50, 2, 3}}) {
    expect_equal(how.random_crop(as_image(full(shape, 255))), ones({3, 4, 4}));
  }
  const Image ramp = as_image(broadcast_to(reshape(arange(0, 250, 5), {50, 1}), {50, 50, 3}));
  std::set<float> slopes;
  for (int i = 0; i < 30; ++i) {
    const Tensor row = how.random_crop(ramp)[{0, 0}];
    slopes.insert((row[-1] - row[0]).item<float>());
  }
  CHECK(slopes.size() > 10);
  CHECK(*slopes.begin() < -0.3);
  CHECK(*slopes.rbegin() > 0.3);
}

}  // namespace
}  // namespace reel::examples
