// A tokeniser's last stage: byte-pair encoding, which merges the characters of a word into tokens.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace reel::examples {

using Vocabulary = std::unordered_map<std::string, int64_t>;

struct BytePairTables {
  Vocabulary vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;  ///< Those that are made first come first.
  bool whole_words = false;  ///< A word that is in the vocabulary is one token, whatever the merges would make of it.

  /// A character that is not in the vocabulary becomes a token such as "<0xE2>" for each of its bytes. Failing that, it
  /// becomes `unknown`. Failing that too, it is left out.
  bool byte_fallback = false;
  std::optional<std::string> unknown = {};
  bool fuses_unknown = false;  ///< A run of unknown characters is one token.
};

class BytePairEncoder {
 public:
  /// Throws unless there is a token for both the parts and the result of every merge.
  explicit BytePairEncoder(BytePairTables tables);

  /// A word of n characters takes time in proportion to n log n.
  std::vector<int64_t> encode(const std::string& word) const;

  const Vocabulary& vocabulary() const { return tables_.vocabulary; }

 private:
  struct Merge {
    int32_t rank;
    int32_t result;
  };

  std::optional<int64_t> find_token(const std::string& spelling) const;
  std::vector<int64_t> characters_of(std::string_view word) const;
  std::vector<int64_t> merged(const std::vector<int64_t>& characters) const;

  BytePairTables tables_;  // Without the merges, which are kept by their tokens.
  std::unordered_map<int64_t, Merge> merges_;
};

/// Throws unless `token` is from 0 to 2^31 - 1.
void require_token_number(int64_t token);

}  // namespace reel::examples
