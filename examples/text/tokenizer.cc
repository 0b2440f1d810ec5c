#include "examples/text/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "examples/support/utf8.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

constexpr char quote_start = '\xFE', quote_end = '\xFF';

std::string passed_through(const std::vector<Normalizer>& steps, std::string_view text) {
  std::string result(text);
  for (const Normalizer& step : steps) result = step(result);
  return result;
}

// Finds the added tokens of one kind, from the left. Of two that start at the same place, it takes the longer.
class AddedTokenFinder {
 public:
  AddedTokenFinder(const std::vector<AddedToken>& longest_first, bool normalized, bool has_quotes)
      : has_quotes_(has_quotes) {
    for (const AddedToken& added : longest_first) {
      if (added.is_normalized == normalized) by_first_byte_[static_cast<uint8_t>(added.text[0])].push_back(&added);
    }
  }

  // Adds them to `tokens`, and visits the text between them. A quotation may go on from one call to the next.
  void divide(std::string_view text, std::vector<int64_t>& tokens, const WordVisitor& visit) {
    size_t done = 0;
    for (size_t at = 0; at < text.size(); at = std::max(at + 1, done)) {
      if (has_quotes_ && (text[at] == quote_start || text[at] == quote_end)) is_quoted_ = text[at] == quote_start;
      const AddedToken* added = token_at(text.substr(at));
      if (!added) continue;
      const std::string_view before = stripped(text.substr(done, at - done), false, added->takes_space_before);
      if (!before.empty()) visit(before);
      tokens.push_back(added->token);
      done = text.size() - stripped(text.substr(at + added->text.size()), added->takes_space_after, false).size();
    }
    if (done < text.size()) visit(text.substr(done));
  }

 private:
  const AddedToken* token_at(std::string_view rest) const {
    for (const AddedToken* added : by_first_byte_[static_cast<uint8_t>(rest[0])]) {
      if (!(added->is_special && is_quoted_) && rest.starts_with(added->text)) return added;
    }
    return nullptr;
  }

  std::array<std::vector<const AddedToken*>, 256> by_first_byte_;
  bool has_quotes_;
  bool is_quoted_ = false;
};

}  // namespace

// Takes one text through the stages.
class Tokenizer::Encoding {
 public:
  Encoding(const Tokenizer& tokenizer, std::string_view text, bool has_quotes) : tokenizer_(tokenizer) {
    const TokenizerStages& stages = tokenizer.stages_;
    AddedTokenFinder raw(stages.added_tokens, false, has_quotes), normalized(stages.added_tokens, true, has_quotes);
    raw.divide(text, tokens, [&](std::string_view stretch) {
      normalized.divide(passed_through(stages.normalizers, stretch), tokens, [&](std::string_view piece) {
        std::string plain(piece);
        if (has_quotes) std::erase_if(plain, [](char c) { return c == quote_start || c == quote_end; });
        if (!plain.empty()) add_piece(plain, 0);
      });
    });
  }

  std::vector<int64_t> tokens;

 private:
  void add_piece(std::string_view piece, size_t stage) {
    const std::vector<WordSplitter>& splitters = tokenizer_.stages_.splitters;
    if (stage < splitters.size()) {
      splitters[stage](piece, tokens.empty(), [this, stage](std::string_view word) { add_piece(word, stage + 1); });
      return;
    }
    const auto [known, is_new] = known_words_.try_emplace(std::string(piece));
    if (is_new) known->second = tokenizer_.encoder_.encode(known->first);
    tokens.insert(tokens.end(), known->second.begin(), known->second.end());
  }

  const Tokenizer& tokenizer_;
  std::unordered_map<std::string, std::vector<int64_t>> known_words_;
};

Tokenizer::Tokenizer(TokenizerStages stages) : encoder_(std::exchange(stages.model, {})), stages_(std::move(stages)) {
  std::vector<AddedToken>& added_tokens = stages_.added_tokens;
  for (AddedToken& added : added_tokens) {
    require_token_number(added.token);
    if (added.is_normalized) added.text = passed_through(stages_.normalizers, added.text);
  }
  std::erase_if(added_tokens, [](const AddedToken& added) { return added.text.empty(); });
  std::ranges::stable_sort(added_tokens, std::greater(), [](const AddedToken& added) { return added.text.size(); });

  for (const auto& [spelling, token] : encoder_.vocabulary()) spellings_[token] = spelling;
  for (const AddedToken& added : added_tokens) spellings_[added.token] = added.text;
  for (const auto& [token, spelling] : spellings_) size_ = std::max(size_, token + 1);
  for (const std::vector<int64_t>& ends : {prefix(), suffix()}) {
    for (const int64_t token : ends) {
      if (!spellings_.contains(token)) throw Error(fmt::format("it adds {} to a text, which is no token", token));
    }
  }
}

std::vector<int64_t> Tokenizer::encode(std::string_view text, bool has_quotes) const {
  return Encoding(*this, text, has_quotes).tokens;
}

std::string Tokenizer::quote(std::string_view text) {
  Utf8Stream characters;
  std::string valid = characters.add(text);
  valid += characters.finish();
  const size_t start = valid.size() - stripped(valid, true, false).size(), size = stripped(valid).size();
  if (size > 0) valid.insert(start + size, 1, quote_end).insert(start, 1, quote_start);
  return valid;
}

std::string Tokenizer::decode(int64_t token, bool starts_text) const {
  const auto found = spellings_.find(token);
  if (found == spellings_.end()) return "";
  std::string bytes = passed_through(stages_.decoders, found->second);
  if (starts_text && stages_.drops_first_space && bytes.starts_with(' ')) bytes.erase(0, 1);
  return bytes;
}

}  // namespace reel::examples
