// A byte-pair tokeniser, with the stages of Hugging Face's tokenizers library.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "examples/text/byte_pairs.h"
#include "examples/text/normalizers.h"
#include "examples/text/words.h"

namespace reel::examples {

/// A token that is found in the text as it is, before the text is divided into words.
struct AddedToken {
  std::string text;
  int64_t token = 0;
  bool is_special = true;      ///< It has a meaning of its own, as "<|endoftext|>" has.
  bool is_normalized = false;  ///< It is looked for in the normalised text.
  bool takes_space_before = false, takes_space_after = false;
};

/// What a tokeniser's files say.
struct TokenizerStages {
  std::vector<AddedToken> added_tokens = {};
  std::vector<Normalizer> normalizers = {};
  std::vector<WordSplitter> splitters = {};  ///< Each divides the words of the one before.
  BytePairTables model = {};
  std::vector<int64_t> prefix = {}, suffix = {};  ///< The tokens that the model expects around a text.
  std::vector<Normalizer> decoders = {};          ///< They turn one token's spelling into its bytes.
  bool drops_first_space = false;                 ///< Encoding adds a space before a text, which decoding must drop.
};

class Tokenizer {
 public:
  /// Throws if the tables contradict each other.
  explicit Tokenizer(TokenizerStages stages);

  /// Takes any bytes. A run of those that are not UTF-8 counts as a word. The result has no prefix and no suffix.
  std::vector<int64_t> encode(std::string_view text) const { return encode(text, false); }

  /// Marks a stranger's text, so that `encode_quoted` finds no special tokens in it. The marks are two bytes that UTF-8
  /// never uses, and they go inside any white space at the ends. Bytes that are not UTF-8 become U+FFFD.
  static std::string quote(std::string_view text);

  /// Encodes a text, of which some parts come from `quote`.
  std::vector<int64_t> encode_quoted(std::string_view text) const { return encode(text, true); }

  /// A token's bytes, which may be part of a character. A number that is no token's gives none.
  std::string decode(int64_t token, bool starts_text = false) const;

  /// One more than the highest token.
  int64_t size() const { return size_; }

  const std::vector<int64_t>& prefix() const { return stages_.prefix; }
  const std::vector<int64_t>& suffix() const { return stages_.suffix; }

  // The spellings point into the encoder's vocabulary.
  Tokenizer(Tokenizer&&) = default;
  Tokenizer& operator=(Tokenizer&&) = default;

 private:
  class Encoding;

  std::vector<int64_t> encode(std::string_view text, bool has_quotes) const;

  BytePairEncoder encoder_;
  TokenizerStages stages_;  // Without the model, which the encoder has taken.
  std::unordered_map<int64_t, std::string_view> spellings_;
  int64_t size_ = 0;
};

}  // namespace reel::examples
