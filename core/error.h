// The exceptions that Reel throws.
#pragma once

#include <stdexcept>

namespace reel::nn::detail {
struct LayerPaths;
}  // namespace reel::nn::detail

#pragma GCC visibility push(default)

namespace reel {

/// The base of every failure. The message says what was asked, what was wrong and, where it can, what to do. An error
/// in a layer starts with the layer's path: "in encoder.layers.1.linear2: ...".
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

 private:
  friend struct nn::detail::LayerPaths;
  bool names_layer_ = false;
};

/// A tensor did not fit in memory, or under the limit of memory::set_limit. The program may catch this and go on using
/// Reel.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace reel

#pragma GCC visibility pop
