#include "reel/debug/nan_guard.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cpptrace/basic.hpp>
#include <cpptrace/utils.hpp>
#include <string_view>

#include "reel/core/autocast.h"
#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/ops/comparison.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/reduction.h"

namespace reel::debug {
namespace {

constexpr size_t deepest_stack = 256;
constexpr size_t frames_shown = 6;

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string_view shortened(std::string_view file) {
  for (const std::string_view prefix : {"/proc/self/cwd/", "./"}) {  // Bazel compiles in a folder of this name.
    if (file.starts_with(prefix)) file.remove_prefix(prefix.size());
  }
  return file;
}

// Code from the headers is compiled into the user's program, so it has line numbers whenever that program does.
bool is_library_header(std::string_view file) {
  constexpr std::array folders{"/include/c++/", "/include/reel/", "/_virtual_includes/"};
  return std::ranges::any_of(folders, [&](std::string_view folder) { return contains(file, folder); }) &&
         (contains(file, "/reel/") || contains(file, "/c++/"));
}

// Reel's own sources have line numbers only in a debug build. The symbol is checked too, since a user's program may
// have folders of the same names.
bool is_library_source(std::string_view file, const std::string& symbol) {
  constexpr std::array layers{"api/", "autograd/", "core/", "device/", "graph/", "ops/"};
  if (file.starts_with("external/")) file.remove_prefix(file.find('/', sizeof "external") + 1);
  return contains(symbol, "reel::") &&
         std::ranges::any_of(layers, [&](std::string_view layer) { return file.starts_with(layer); });
}

struct Frame {
  std::string file;
  int64_t line = 0;
  std::string function;
};

// This is cheap, since it collects only the return addresses.
std::vector<uintptr_t> capture_stack() { return cpptrace::generate_raw_trace(1, deepest_stack).frames; }

// The innermost few frames that have a line number, and belong neither to Reel nor to the standard library.
// The functions that call `main` and start threads have lines where the C library's debug information is installed.
bool is_in_c_library(const cpptrace::stacktrace_frame& frame) {
  return contains(frame.get_object_info().object_path, "/libc.so");
}

std::vector<Frame> users_frames(const std::vector<uintptr_t>& stack) {
  const std::vector<cpptrace::stacktrace_frame> all = cpptrace::raw_trace{stack}.resolve().frames;
  std::vector<Frame> chosen;
  for (auto frame = all.begin(); frame != all.end() && chosen.size() < frames_shown; ++frame) {
    // The name of an inlined function may lack its namespace. The function that it was inlined into has its full name.
    const auto holder = std::find_if(frame, all.end(), [](const auto& outer) { return !outer.is_inline; });
    const std::string_view file = shortened(frame->filename);
    if (!frame->line.has_value() || is_library_header(file)) continue;
    if (holder != all.end() && (is_library_source(file, holder->symbol) || is_in_c_library(*holder))) continue;
    chosen.push_back({std::string(file), frame->line.value(), cpptrace::prune_symbol(frame->symbol)});
    if (frame->symbol == "main") break;
  }
  return chosen;
}

bool is_finite(const Tensor& x) { return !is_floating(x.dtype()) || all(isfinite(x)).item<bool>(); }

int64_t count(const Tensor& mask) { return sum(mask).item<int64_t>(); }
int64_t nans_in(const Tensor& x) { return is_floating(x.dtype()) ? count(isnan(x)) : 0; }

// Describes a tensor's values: "f32[2, 3] from -1 to 2.5, with 1 NaN".
std::string describe(const Tensor& x) {
  const Tensor wide = x.astype(DType::f64), finite = isfinite(wide);
  std::string text = format_as(x.spec());
  if (count(finite) > 0) {
    const auto low = min(where(finite, wide, INFINITY)).item<double>();
    const auto high = max(where(finite, wide, -INFINITY)).item<double>();
    text += low == high ? message(" equal to {:.6g}", low) : message(" from {:.6g} to {:.6g}", low, high);
  }
  for (const auto& [name, mask] :
       {std::pair{"NaN", isnan(wide)}, {"inf", wide == INFINITY}, {"-inf", wide == -INFINITY}}) {
    if (const int64_t found = count(mask); found > 0) text += message(", with {} {}", found, name);
  }
  return text;
}

std::string describe(const std::vector<Frame>& frames, std::string_view op) {
  if (frames.empty()) return "\n  To learn which line called it, compile your program with -g.";
  std::string text;
  for (const Frame& frame : frames) {
    text += message("\n  {} {}:{}, in {}", text.empty() ? message("{} was called at", op) : "  from", frame.file,
                    frame.line, frame.function);
  }
  return text;
}

[[noreturn]] void report(const Call& call, const Tensor& result, bool is_inherited) {
  const inspection::Origin* known = inspection::current_origin();  // Null if the last guard has just ended.
  const inspection::Origin origin = known ? *known : inspection::Origin{capture_stack()};
  const std::string_view op = (origin.differentiated ? *origin.differentiated : call.op).name;
  const char* fault = is_inherited ? "was given a NaN" : nans_in(result) > 0 ? "made a NaN" : "made an infinity";

  std::string text = origin.differentiated
                         ? message("NaN guard: the gradient of {} {}, in its {}", op, fault, call.op.name)
                         : message("NaN guard: {} {}", op, fault);
  for (size_t i = 0; i < call.inputs.size(); ++i) text += message("\n  input {}: {}", i, describe(call[i]));
  text += "\n  result:  " + describe(result);
  const std::vector<Frame> frames = users_frames(origin.stack);
  text += describe(frames, op);
  text += is_inherited
              ? "\n  It came with the data, or was made while the guard was off or paused."
              : "\n  A `where` that discards such values does not keep them out of the gradient: give the op a "
                "safe argument, as in where(ok, log(where(ok, x, 1)), 0).";
  const Frame line = frames.empty() ? Frame() : frames[0];
  throw NonFinite(text, {std::string(op), origin.differentiated != nullptr, line.file, line.line});
}

void check(const Call& call, const Tensors& results) {
  const Autocast exact(std::nullopt);
  const auto any_input = [&](const auto& holds) {
    return std::ranges::any_of(call.inputs, [&](const Tensor* input) { return holds(*input); });
  };
  for (const Tensor& result : std::span(results).first(results.size() - call.op.auxiliary_outputs)) {
    if (is_finite(result)) continue;
    if (nans_in(result) == 0) {
      if (!any_input([](const Tensor& x) { return !is_finite(x); })) report(call, result, false);
    } else if (&call.op != &prim::astype && &call.op != &prim::contiguous) {  // These two may be preparing a constant.
      report(call, result, any_input([](const Tensor& x) { return nans_in(x) > 0; }));
    }
  }
}

constexpr inspection::OpChecker checker{capture_stack, check};

}  // namespace

NanGuard::NanGuard() : switched_on_(inspection::switch_on(checker)) {}

NanGuard::Pause::Pause() : scope_(std::make_shared<inspection::Unchecked>()) {}

}  // namespace reel::debug
