// The version of Reel.
#pragma once

#include <string_view>

// The version of these headers.
#define REEL_VERSION_MAJOR 0
#define REEL_VERSION_MINOR 1
#define REEL_VERSION_PATCH 0

#define REEL_DETAIL_QUOTE(major, minor, patch) #major "." #minor "." #patch
#define REEL_DETAIL_TEXT(major, minor, patch) REEL_DETAIL_QUOTE(major, minor, patch)

// The same as text, such as "0.1.0".
#define REEL_VERSION REEL_DETAIL_TEXT(REEL_VERSION_MAJOR, REEL_VERSION_MINOR, REEL_VERSION_PATCH)

#pragma GCC visibility push(default)

namespace reel {

/// The version of the library that the program has loaded. Compare it with REEL_VERSION, the version of the headers
/// that the program was compiled with. The macros REEL_VERSION_MAJOR, _MINOR and _PATCH have that version's parts.
std::string_view version();

}  // namespace reel

#pragma GCC visibility pop
