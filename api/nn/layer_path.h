// The path of a layer in its model, which errors in the layer name.
//
// A model's forward function is plain C++, so a running layer cannot ask which model it belongs to. Instead, each
// submodule notes its path whenever the model's parts are listed, as by parameters(). Nothing lists them when an error
// is thrown: the model might be only half constructed, and calling its parts() could then crash.
#pragma once

#include <string>

#include "reel/nn/module.h"

namespace reel::nn::detail {

struct LayerPaths {
  /// The module's path. It is empty for a whole model, and for a layer that no model has listed.
  static std::string of(const Module& module);

  /// The path of the part of `holder` that has this name.
  static std::string of_part(const Module& holder, const std::string& name);

  static void set(const Module& module, std::string path);

  /// Calls the module's parts(), and gives the submodules that it names their paths.
  static Parts list(const Module& module);

  /// Gives the module's submodules their paths, at all depths.
  static void list_all(const Module& module);

  /// Puts "in `place`: " before the error's message, unless a layer further inside has already been named.
  static void add_place(Error& error, const std::string& place);
};

}  // namespace reel::nn::detail
