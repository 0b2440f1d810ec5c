// The two switches that trade a GPU's speed against its results. They apply to all threads, and to graphs that have
// already been traced. The CPU ignores them.
#pragma once

#pragma GCC visibility push(default)

namespace reel {

/// Whether f32 matrix products and convolutions may round their inputs to TF32's 10 bits of mantissa. It starts off.
bool uses_tf32();
void set_tf32(bool on);

/// Whether only kernels that give the same bits in every run are used. It starts off.
bool is_deterministic();
void set_deterministic(bool on);

}  // namespace reel

#pragma GCC visibility pop
