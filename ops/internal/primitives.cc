#include "reel/ops/internal/primitives.h"

namespace reel::prim {

std::span<const Op* const> all() {
#define REEL_ADDRESS_OF(name, ...) &(name),
  static constexpr const Op* primitives[] = {REEL_PRIMITIVES(REEL_ADDRESS_OF, REEL_ADDRESS_OF)};
#undef REEL_ADDRESS_OF
  return primitives;
}

}  // namespace reel::prim
