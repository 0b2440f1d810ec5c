#include "examples/datasets/words.h"

#include <algorithm>
#include <cctype>
#include <unordered_map>

namespace reel::examples {
namespace {

bool is_in_word(unsigned char c) { return c == '\'' || (std::isspace(c) == 0 && std::ispunct(c) == 0); }

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const auto letters = static_cast<size_t>(std::ranges::find_if_not(text, is_in_word) - text.begin());
    const std::string_view word = text.substr(0, std::max<size_t>(letters, 1));
    const bool ends_line = word == "\n" && !words.empty() && words.back() != "\n";
    if (ends_line || std::isspace(static_cast<unsigned char>(word[0])) == 0) words.push_back(word);
    text.remove_prefix(word.size());
  }
  return words;
}

}  // namespace

Words cut_into_words(std::string_view text, int64_t limit) {
  const std::vector<std::string_view> words = words_of(text);
  std::unordered_map<std::string_view, int64_t> counts;
  std::vector<std::string_view> distinct;
  for (const std::string_view word : words) {
    if (counts[word]++ == 0) distinct.push_back(word);
  }
  std::ranges::stable_sort(distinct, std::greater(), [&](std::string_view word) { return counts[word]; });
  distinct.resize(std::min(std::ssize(distinct), limit - 1));

  Words found{.vocabulary = {"<unknown>"}};
  std::unordered_map<std::string_view, int64_t> places;
  for (const std::string_view word : distinct) {
    places[word] = std::ssize(found.vocabulary);
    found.vocabulary.emplace_back(word);
  }
  for (const std::string_view word : words) found.tokens.push_back(places[word]);
  return found;
}

}  // namespace reel::examples
