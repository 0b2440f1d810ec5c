// How a traced function notices that the program may have replaced a tensor or a Variable that the graph captured.
#pragma once

#include <cstdint>

#include "reel/core/variable.h"

namespace reel {

/// A snapshot of the handles that refer to one tensor or Variable: how many there are, and how many have left so far.
/// A handle leaves when it is assigned to or moved from.
class Holders {
 public:
  /// A tensor starts to count the handles that leave it at its first snapshot. A Variable always counts them.
  explicit Holders(const Tensor& tensor);
  explicit Holders(const Variable& variable);

  /// Whether a handle has been assigned to, moved from or destroyed since `earlier`. A destroyed handle goes unnoticed
  /// if a new copy has been made too.
  bool lost_one_since(const Holders& earlier) const {
    return departures_ != earlier.departures_ || count_ < earlier.count_;
  }

  /// Called when a module or an optimizer is assigned to. It may hold its Variables through a pointer, so this counts
  /// as a departure from every Variable.
  static void note_departure_of_any();

  /// A scope for the engine's own work, in which this thread's assignments and moves are not counted.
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
