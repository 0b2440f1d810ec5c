// Where the debugging tools take part. They lie beneath every Interceptor, so they see what really runs, on all
// threads. While none is on, an op pays one load for them, and a compiled kernel nothing.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "reel/core/backend.h"

namespace reel::inspection {

/// Where an op comes from. Equal ones are one object, which is never destroyed.
struct Origin {
  std::vector<uintptr_t> stack;        ///< Of the forward op's call.
  const Op* differentiated = nullptr;  ///< That forward op, if this one is part of its gradient.
  bool unchecked = false;

  friend auto operator<=>(const Origin&, const Origin&) = default;
};

/// Looks at the results of every op. For it, graphs and control flow run op by op, and no op overwrites its input.
struct OpChecker {
  std::vector<uintptr_t> (*capture_stack)();

  /// It may throw. The ops that it uses are not checked.
  void (*check)(const Call& call, const Tensors& results);
};

/// Changes a kernel that has just been prepared. For it, a GPU runs a graph's kernels one by one.
using KernelWrapper = std::function<void(Kernel& kernel, const KernelRequest& request)>;

/// Each is on until the last copy of its result is destroyed. All checkers that are on at once must be the same.
std::shared_ptr<const void> switch_on(const OpChecker& checker);
std::shared_ptr<const void> switch_on(KernelWrapper wrapper);

/// Switches on what the environment asks for. It is defined in api/, and runs once, before the first op.
void start_from_environment();

/// False only if no tool is on.
inline constinit std::atomic<bool> may_be_on = true;

/// The checker, or null; and whether there is a wrapper.
const OpChecker* op_checker();
bool wraps_kernels();

/// Applies the wrappers to a kernel for these tensors.
void wrap(Kernel& kernel, const KernelRequest& request);

/// That of an op that is called now on this thread. Null without a checker.
const Origin* current_origin();

/// That of the ops in the derivative rule of `op`, which came from `forward`.
const Origin* gradient_origin(const Origin& forward, const Op& op);

/// While it lives, this thread's ops come from `origin`, unless that is null.
class OriginScope {
 public:
  explicit OriginScope(const Origin* origin);
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope();

 private:
  const Origin* outer_;
};

/// While it lives, this thread's ops are not checked; nor later, in a graph or a gradient. It is for values that are
/// meant to be NaN or infinite, or that are discarded where they are.
class Unchecked {
 public:
  Unchecked();
  Unchecked(const Unchecked&) = delete;
  Unchecked& operator=(const Unchecked&) = delete;
  ~Unchecked();

  static bool is_active();
};

}  // namespace reel::inspection
