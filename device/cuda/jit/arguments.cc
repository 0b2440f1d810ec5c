#include "reel/device/cuda/jit/arguments.h"

#include "reel/core/fail.h"
#include "reel/core/write_guard.h"

namespace reel::cuda {

std::string Arguments::constant(uint64_t value) {
  words_.push_back(value);
  return message("p.w[{}]", words_.size() - 1);
}

std::string Arguments::address(Place place, size_t alignment) {
  addresses_.push_back({words_.size(), place, alignment});
  return constant(0);
}

const uint64_t* Arguments::fill(const Buffers& buffers, uint64_t stage_number) {
  uint64_t misalignment = 0, guarded_outputs = 0;
  for (const auto& [word, place, alignment] : addresses_) {
    words_[word] = reinterpret_cast<uint64_t>(place.in(buffers));
    misalignment |= words_[word] & (alignment - 1);
    if (place.kind == Place::Kind::output && WriteGuard::Scope::guards(buffers.outputs[place.position])) {
      guarded_outputs |= bit_of(place.position);
    }
  }
  words_[0] = misalignment == 0;
  words_[1] = stage_number;
  words_[2] = guarded_outputs;
  return words_.data();
}

}  // namespace reel::cuda
