// The exceptions that Reel throws.
#pragma once

#include <memory>
#include <stdexcept>

namespace reel::detail {
struct ErrorPlace;
}

#pragma GCC visibility push(default)

namespace reel {

/// The base of every failure. The message says what was asked, what was wrong and, where it can, what to do. An error
/// that leaves a layer gets the layer's path in front: "in encoder.layers.1.linear2: ...".
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

 private:
  friend struct detail::ErrorPlace;
  std::shared_ptr<const detail::ErrorPlace> place_;
};

/// A tensor did not fit in memory, or under the limit of memory::set_limit. The program may catch this exception and
/// go on using Reel.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace reel

#pragma GCC visibility pop
