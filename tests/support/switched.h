// Keeps a setting on for one scope of a test.
#pragma once

#include "reel/core/default_dtype.h"

namespace reel::testing {

/// For a switch that starts off: `const Switched deterministic(set_deterministic);`.
class Switched {
 public:
  explicit Switched(void (*set)(bool)) : set_(set) { set_(true); }
  Switched(const Switched&) = delete;
  Switched& operator=(const Switched&) = delete;
  ~Switched() { set_(false); }

 private:
  void (*set_)(bool);
};

inline void set_default_f64(bool on) { set_default_dtype(on ? DType::f64 : DType::f32); }

}  // namespace reel::testing
