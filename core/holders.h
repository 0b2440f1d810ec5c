// How a graph notices that the program may have put something else in the place of a tensor or a Variable that it uses.
#pragma once

#include <cstdint>

#include "reel/core/variable.h"

namespace reel {

/// The handles that refer to one tensor or Variable, at one moment.
class Holders {
 public:
  /// From its first use here, a tensor counts the handles that leave it. A Variable always does.
  explicit Holders(const Tensor& tensor);
  explicit Holders(const Variable& variable);

  /// Whether a handle has been assigned to, moved from or destroyed since `earlier`. A new copy hides a destroyed one.
  bool lost_one_since(const Holders& earlier) const {
    return departures_ != earlier.departures_ || count_ < earlier.count_;
  }

  /// A module or an optimizer has been assigned to. It may hold its Variables by pointer, so this counts for them all.
  static void note_departure_of_any();

  /// While it lives, what this thread assigns and moves is the engine's own business, and is not counted.
  class Uncounted {
   public:
    Uncounted();
    Uncounted(const Uncounted&) = delete;
    Uncounted& operator=(const Uncounted&) = delete;
    ~Uncounted();

    static bool is_active();
  };

 private:
  static uint64_t departures_of_any();

  int64_t count_;
  uint64_t departures_;
};

}  // namespace reel
