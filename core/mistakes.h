// Declarations that exist only to turn a newcomer's mistake into a compile error that says what to write.
#pragma once

/// Marks a function that must not be called. The compiler prints `advice` in its first error, at the caller's line.
#define REEL_MISTAKE(advice) __attribute__((unavailable(advice)))

#pragma GCC visibility push(default)

namespace reel::detail {

/// A parameter that accepts any argument, and any braced list.
struct Anything {
  template <class... Ts>
  Anything(const Ts&... values);
};

/// Methods that PyTorch's tensors have and Reel's do not. Tensor and Variable inherit them.
struct PyTorchMethods {
  REEL_MISTAKE("run the forward pass under `GradientTape tape;`, then call `tape.gradient(loss, parameters)`")
  void backward() const;
  REEL_MISTAKE("a tensor stores no gradient: write `tape.gradient(loss, x)`")
  void grad() const;
  REEL_MISTAKE("write `tape.watch(x)`, or keep the value in a Variable, which every tape watches")
  void requires_grad_(bool on = true) const;  // NOLINT(readability-identifier-naming): PyTorch's name.
  REEL_MISTAKE("write `stop_gradient(x)`")
  void detach() const;
  REEL_MISTAKE("write `x.shape()`")
  void sizes() const;
  REEL_MISTAKE("write `x.ndim()`")
  void dim() const;
  REEL_MISTAKE("write `x.size()`")
  void numel() const;

  REEL_MISTAKE("ops are free functions: write `sum(x)` or `sum(x, axis)`")
  void sum(long axis = 0) const;
  REEL_MISTAKE("ops are free functions: write `mean(x)` or `mean(x, axis)`")
  void mean(long axis = 0) const;
  REEL_MISTAKE("ops are free functions: write `argmax(x)` or `argmax(x, axis)`")
  void argmax(long axis = 0) const;
  REEL_MISTAKE("ops are free functions: write `swapaxes(x, a, b)`, or `transpose(x)` to reverse all axes")
  void transpose(long a = 0, long b = 0) const;
  REEL_MISTAKE("ops are free functions: write `reshape(x, {rows, columns})`")
  void reshape(Anything shape, Anything second = {}, Anything third = {}) const;
  REEL_MISTAKE("for a new shape, write `reshape(x, {rows, columns})`; for a new dtype, `x.astype(dtype)`")
  void view(Anything shape, Anything second = {}, Anything third = {}) const;
  REEL_MISTAKE("ops are free functions: write `matmul(a, b)`")
  void matmul(Anything b) const;
};

}  // namespace reel::detail

#pragma GCC visibility pop
