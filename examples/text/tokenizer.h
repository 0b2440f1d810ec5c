// GPT-2's tokeniser: byte-pair encoding of the bytes of each word.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace reel::examples {

/// What a tokeniser's files say. They spell each byte of a token as one printable character.
struct TokenizerTables {
  std::map<std::string, int64_t> vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;  ///< Those that are made first come first.
  std::map<std::string, int64_t> special_tokens;            ///< Such as "<|endoftext|>". They are plain text.
};

class Tokenizer {
 public:
  /// Throws unless there is a token for every byte, and for both the parts and the result of every merge.
  explicit Tokenizer(const TokenizerTables& tables);

  /// Takes any bytes. A run of those that are not UTF-8 counts as a word.
  std::vector<int64_t> encode(std::string_view text) const;

  /// A token's bytes, which may be part of a character. A number that is no token's gives none.
  std::string_view decode(int64_t token) const;

  /// One more than the highest token.
  int64_t size() const { return bytes_.rbegin()->first + 1; }

 private:
  struct Merge {
    int64_t rank;
    int64_t result;
  };

  const Merge* find_merge(int64_t left, int64_t right) const;
  std::vector<int64_t> encode_word(std::string_view word) const;

  std::map<int64_t, std::string> bytes_;
  std::array<int64_t, 256> token_of_byte_{};
  std::unordered_map<int64_t, Merge> merges_;
  std::map<std::string, int64_t> special_tokens_;
};

}  // namespace reel::examples
