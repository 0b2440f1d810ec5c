// Pairs of a text and its translation.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace reel::examples {

struct TextPair {
  std::string source, target;
};

/// A line for each pair, with a tab between the two. Blank lines, and columns after the second, are passed over.
std::vector<TextPair> read_text_pairs(const std::filesystem::path& path);

/// `count` distinct numbers of up to six digits, in English words and in digits: "two hundred five" and "205".
std::vector<TextPair> spelled_numbers(int64_t count);

}  // namespace reel::examples
