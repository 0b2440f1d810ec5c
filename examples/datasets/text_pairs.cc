#include "examples/datasets/text_pairs.h"

#include <fmt/format.h>

#include <array>
#include <random>
#include <set>
#include <sstream>
#include <stdexcept>

#include "examples/support/files.h"

namespace reel::examples {
namespace {

std::string in_words(uint64_t number) {
  constexpr std::array small{"zero",     "one",     "two",     "three",     "four",     "five",    "six",
                             "seven",    "eight",   "nine",    "ten",       "eleven",   "twelve",  "thirteen",
                             "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"};
  constexpr std::array tens{"twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"};
  const auto rest = [&](uint64_t unit, const char* joint) {
    return number % unit == 0 ? "" : joint + in_words(number % unit);
  };
  if (number >= 1000) return in_words(number / 1000) + " thousand" + rest(1000, " ");
  if (number >= 100) return in_words(number / 100) + " hundred" + rest(100, " ");
  return number >= 20 ? tens[number / 10 - 2] + rest(10, "-") : small[number];
}

}  // namespace

std::vector<TextPair> read_text_pairs(const std::filesystem::path& path) {
  std::istringstream text(read_text(path));
  std::vector<TextPair> pairs;
  int64_t number = 1;
  for (std::string line; std::getline(text, line); ++number) {
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    const size_t tab = line.find('\t');
    if (tab == std::string::npos) {
      throw std::runtime_error(fmt::format("{}, line {}: there is no tab before a translation", path.string(), number));
    }
    pairs.push_back({line.substr(0, tab), line.substr(tab + 1, line.find('\t', tab + 1) - tab - 1)});
  }
  return pairs;
}

std::vector<TextPair> spelled_numbers(int64_t count) {
  constexpr std::array<uint64_t, 4> limits{1'000, 10'000, 100'000, 1'000'000};  // So that short ones are not rare.
  std::mt19937_64 generator;  // NOLINT(bugprone-random-generator-seed): the data set is the same in every run.
  std::set<uint64_t> taken;
  std::vector<TextPair> pairs;
  for (size_t draw = 0; std::ssize(pairs) < count; ++draw) {
    const uint64_t number = generator() % limits[draw % limits.size()];
    if (taken.insert(number).second) pairs.push_back({in_words(number), std::to_string(number)});
  }
  return pairs;
}

}  // namespace reel::examples
