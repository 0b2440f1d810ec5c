#include "reel/core/default_dtype.h"

#include "reel/core/fail.h"
#include "reel/core/mode.h"

namespace reel {
namespace {

const Mode& mode() {
  static const auto* const instance = new Mode("bits of the default dtype", 32);  // Never destroyed, for use at exit.
  return *instance;
}

}  // namespace

DType default_dtype() { return mode().get() == 64 ? DType::f64 : DType::f32; }

void set_default_dtype(DType dtype) {
  if (dtype != DType::f32 && dtype != DType::f64) {
    fail("set_default_dtype: the dtype is {}, but must be f32 or f64; for f16 and bf16, use Autocast", dtype);
  }
  mode().set(dtype == DType::f64 ? 64 : 32);
}

}  // namespace reel
