#include "reel/debug/stack.h"

#include <algorithm>
#include <array>
#include <cpptrace/basic.hpp>
#include <cpptrace/utils.hpp>
#include <string_view>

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

// Code from the headers is compiled into the user's program, and has lines wherever that does.
bool is_library_header(std::string_view file) {
  constexpr std::array folders{"/include/c++/", "/include/reel/", "/_virtual_includes/"};
  return std::ranges::any_of(folders, [&](std::string_view folder) { return contains(file, folder); }) &&
         (contains(file, "/reel/") || contains(file, "/c++/"));
}

// Reel's own sources have lines only in a build for debugging. A user's program may have folders of the same names.
bool is_library_source(std::string_view file, const std::string& symbol) {
  constexpr std::array layers{"api/", "autograd/", "core/", "device/", "graph/", "ops/"};
  if (file.starts_with("external/")) file.remove_prefix(file.find('/', sizeof "external") + 1);
  return contains(symbol, "reel::") &&
         std::ranges::any_of(layers, [&](std::string_view layer) { return file.starts_with(layer); });
}

}  // namespace

std::vector<uintptr_t> capture_stack() { return cpptrace::generate_raw_trace(1, deepest_stack).frames; }

std::vector<Frame> users_frames(const std::vector<uintptr_t>& stack) {
  const std::vector<cpptrace::stacktrace_frame> all = cpptrace::raw_trace{stack}.resolve().frames;
  std::vector<Frame> chosen;
  for (auto frame = all.begin(); frame != all.end() && chosen.size() < frames_shown; ++frame) {
    // The name of an inlined function may lack its namespace. That of the one which holds it is whole.
    const auto holder = std::find_if(frame, all.end(), [](const auto& outer) { return !outer.is_inline; });
    const std::string_view file = shortened(frame->filename);
    if (!frame->line.has_value() || is_library_header(file)) continue;
    if (holder != all.end() && is_library_source(file, holder->symbol)) continue;
    chosen.push_back({std::string(file), frame->line.value(), cpptrace::prune_symbol(frame->symbol)});
    if (frame->symbol == "main") break;
  }
  return chosen;
}

}  // namespace reel::debug
