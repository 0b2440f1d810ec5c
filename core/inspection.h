// The hooks for the debugging tools. They lie beneath every Interceptor, so they see what really runs, on all threads.
// While no tool is on, they cost an eager op one load, and a compiled kernel nothing.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "reel/core/backend.h"

namespace reel::inspection {

/// Where in the user's code an op comes from. Equal origins share one object, which is never destroyed.
struct Origin {
  std::vector<uintptr_t> stack;        ///< The call stack of the forward op.
  const Op* differentiated = nullptr;  ///< The forward op, if this op is part of its gradient.
  bool unchecked = false;

  friend auto operator<=>(const Origin&, const Origin&) = default;
};

/// Looks at the results of every op. While a checker is on, graphs and control flow run op by op, and no op
/// overwrites its input.
struct OpChecker {
  std::vector<uintptr_t> (*capture_stack)();

  /// It may throw. The ops that it uses are not checked.
  void (*check)(const Call& call, const Tensors& results);
};

/// Changes a kernel that has just been prepared. While a wrapper is on, a GPU runs a graph's kernels one by one.
using KernelWrapper = std::function<void(Kernel& kernel, const KernelRequest& request)>;

/// The tool stays on until the last copy of the result is destroyed. All checkers that are on at once must be the same.
std::shared_ptr<const void> switch_on(const OpChecker& checker);
std::shared_ptr<const void> switch_on(KernelWrapper wrapper);

/// Switches on what the environment asks for. It is defined in api/, and runs once, before the first op.
void start_from_environment();

/// False only if no tool is on.
inline constinit std::atomic<bool> may_be_on = true;

/// The checker that is on, or null.
const OpChecker* op_checker();

/// Whether any wrapper is on.
bool wraps_kernels();

/// Applies the wrappers to a kernel for these tensors.
void wrap(Kernel& kernel, const KernelRequest& request);

/// The origin of an op that this thread calls now. Null if no checker is on.
const Origin* current_origin();

/// The origin of the ops in the derivative rule of `op`, whose own origin was `forward`.
const Origin* gradient_origin(const Origin& forward, const Op& op);

/// A scope in which this thread's ops have `origin`. A null origin changes nothing.
class OriginScope {
 public:
  explicit OriginScope(const Origin* origin);
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope();

 private:
  const Origin* outer_;
};

/// A scope whose ops are never checked, even when a graph replays them or a tape differentiates them. Use it for values
/// that are meant to be NaN or infinite, and for values whose NaN or infinite elements are discarded.
class Unchecked {
 public:
  Unchecked();
  Unchecked(const Unchecked&) = delete;
  Unchecked& operator=(const Unchecked&) = delete;
  ~Unchecked();

  static bool is_active();
};

}  // namespace reel::inspection
