// Tools for file formats of your own: saving bytes safely, decoding text, and checking that the contents fit in memory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "reel/core/device.h"

#pragma GCC visibility push(default)

namespace reel::io {

/// Writes `bytes` to a file. The save is atomic: an existing file is replaced only once the new file is complete.
void save_bytes(const std::filesystem::path& path, std::string_view bytes);

/// Turns the bytes of a text file into UTF-8 without a byte-order mark. UTF-16 is converted if it starts with its mark.
/// Other bytes are returned unchanged, so the ASCII characters of an encoding such as Windows-1252 can be read too.
/// Throws if the UTF-16 is damaged, or if the text holds a zero byte, as binary files do.
std::string decode_text(std::string bytes);

/// Throws OutOfMemory unless the device has room for `bytes` more bytes. Call it before allocating a size that a file
/// states: Linux grants almost any allocation, and kills the process once it uses more memory than there is.
void require_room(uint64_t bytes, Device device = Device::cpu());

}  // namespace reel::io

#pragma GCC visibility pop
