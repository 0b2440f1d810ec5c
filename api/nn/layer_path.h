// What modules report about themselves, so that an error in a layer can name the layer's path in its model.
#pragma once

#include <cstddef>

#include "reel/nn/module.h"

namespace reel::nn::layer_path {

/// Lists a new module. `mode` is the id of its training mode, which all copies of a module share.
void note_created(const Module& module, const void* mode) noexcept;
void note_assigned(const Module& module, const void* mode) noexcept;
void note_moved_from(const Module& module) noexcept;
void note_destroyed(const Module& module) noexcept;

/// Notes that the program has called the module's parts(), which named `submodules`.
void note_parts(const Module& module, const std::vector<const Module*>& submodules);

// A search for a path calls parts() of modules whose members may not all be constructed yet. So Part asks these
// functions before it touches a member. Outside a search, they allow everything.

/// Whether Part may copy a Variable.
bool may_read_variable();

/// Ends the search's call of parts() with an exception, unless a live module is at that address.
void require_live(const Module* module);

/// Like detail::rethrow_in_layer, for an error that came from the layer at `position` in a Sequential.
[[noreturn]] void rethrow_in_step(Error& error, const Module& sequential, size_t position);

}  // namespace reel::nn::layer_path
