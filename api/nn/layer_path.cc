#include "reel/nn/layer_path.h"

#include <mutex>

#include "reel/core/fail.h"

namespace reel::nn::detail {
namespace {

// Guards every module's path, since threads that share a model may list its parts at the same time.
constinit std::mutex paths_mutex;

}  // namespace

LayerPath::LayerPath(const LayerPath& other) noexcept {
  const std::scoped_lock lock(paths_mutex);
  text_ = other.text_;
}

std::string LayerPaths::of(const Module& module) {
  const std::scoped_lock lock(paths_mutex);
  return module.path_.text_ ? *module.path_.text_ : "";
}

std::string LayerPaths::of_part(const Module& holder, const std::string& name) {
  const std::string path = of(holder);
  return path.empty() ? name : path + "." + name;
}

void LayerPaths::set(const Module& module, std::string path) {
  const std::scoped_lock lock(paths_mutex);
  auto& text = module.path_.text_;
  if (!text || *text != path) text = std::make_shared<const std::string>(std::move(path));
}

Parts LayerPaths::list(const Module& module) {
  Parts parts = module.parts();
  for (const Part& part : parts) {
    for (const auto& [name, submodule] : part.modules_) set(*submodule, of_part(module, name));
  }
  return parts;
}

void LayerPaths::list_all(const Module& module) {
  for (const Part& part : list(module)) {
    for (const auto& [name, submodule] : part.modules_) list_all(*submodule);
  }
}

void LayerPaths::add_place(Error& error, const std::string& place) {
  if (place.empty() || error.names_layer_) return;
  const bool is_position = place[0] >= '0' && place[0] <= '9';
  // The message is replaced in place, so that the exception keeps its type.
  error.std::runtime_error::operator=(
      std::runtime_error(message("in {}{}: {}", is_position ? "layer " : "", place, error.std::runtime_error::what())));
  error.names_layer_ = true;
}

void rethrow_in_layer(Error& error, const Module& layer, std::string_view type, const std::optional<Variable>& weight) {
  try {
    std::string place = LayerPaths::of(layer);
    if (place.empty() && !type.empty() && !std::string_view(error.what()).starts_with(message("{}:", type))) {
      place = weight ? message("{} with weight {}", type, weight->spec()) : std::string(type);
    }
    LayerPaths::add_place(error, place);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the error goes on without a path.
  }
  throw;
}

}  // namespace reel::nn::detail
