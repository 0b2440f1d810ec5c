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

  /// The classes' names: the lines of `file`, unless that is empty; or those in the folder; or ImageNet's, for such a
  /// model that was given by name, if they can be downloaded. Otherwise there are none.
  std::vector<std::string> class_names(const std::filesystem::path& file) const;

  /// Throws unless `save_model` can write to `output`, and may replace what is there.
  static void prepare_output(const std::filesystem::path& output, bool overwrite);

  /// Writes a folder like this one, but for the weights and the classes.
  void save_model(const ResNet& model, const std::vector<std::string>& classes,
                  const std::filesystem::path& output) const;

  std::filesystem::path path;
  ResNetConfig config;
  Preprocessing preprocessing;

 private:
  bool is_published_for_imagenet_;
};

}  // namespace reel::examples
