// A ResNet in a folder, as the timm library saves and loads it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "examples/images/preprocessing.h"
#include "examples/models/resnet.h"

namespace reel::examples {

class ResNetFolder {
 public:
  /// Finds or downloads the model, and reads all but its weights.
  explicit ResNetFolder(const std::string& name_or_folder);

  ResNet load_model() const;

  /// The names of the classes. They are the lines of `file` if it is given, or else the names in the folder. Failing
  /// that, ImageNet's names are downloaded for an ImageNet model that was given by name. Otherwise the list is empty.
  std::vector<std::string> class_names(const std::filesystem::path& file) const;

  /// Throws unless `save_model` can write to `output`, and may replace what is there.
  static void prepare_output(const std::filesystem::path& output, bool overwrite);

  /// Writes a copy of this folder with new weights and classes.
  void save_model(const ResNet& model, const std::vector<std::string>& classes,
                  const std::filesystem::path& output) const;

  std::filesystem::path path;
  ResNetConfig config;
  Preprocessing preprocessing;

 private:
  bool is_published_for_imagenet_;
};

}  // namespace reel::examples
