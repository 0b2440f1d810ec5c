#include "examples/text/tokenizer.h"

#include <fmt/format.h>

#include <functional>
#include <queue>

#include "examples/support/utf8.h"
#include "examples/text/words.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

constexpr int64_t token_limit = int64_t{1} << 31;

int64_t pair_key(int64_t left, int64_t right) { return left * token_limit + right; }

// A byte that is visible in Latin-1 stands for itself, and the others take the characters from 256 on.
std::array<std::string, 256> byte_spellings() {
  std::array<std::string, 256> spellings;
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    spellings[byte] = to_utf8(visible ? byte : spare++);
  }
  return spellings;
}

std::string unspelled(std::string_view spelling, const std::unordered_map<std::string_view, char>& byte_of) {
  std::string bytes;
  while (!spelling.empty()) {
    const std::string_view character = spelling.substr(0, first_character(spelling).size);
    const auto byte = byte_of.find(character);
    bytes += byte == byte_of.end() ? character : std::string_view(&byte->second, 1);
    spelling.remove_prefix(character.size());
  }
  return bytes;
}

}  // namespace

Tokenizer::Tokenizer(const TokenizerTables& tables) : special_tokens_(tables.special_tokens) {
  const auto token_of = [&](const std::string& spelling) {
    const auto found = tables.vocabulary.find(spelling);
    if (found == tables.vocabulary.end()) throw Error(fmt::format("the vocabulary lacks the token '{}'", spelling));
    return found->second;
  };
  const std::array<std::string, 256> spellings = byte_spellings();
  std::unordered_map<std::string_view, char> byte_of;
  for (size_t byte = 0; byte < 256; ++byte) {
    byte_of[spellings[byte]] = static_cast<char>(byte);
    token_of_byte_[byte] = token_of(spellings[byte]);
  }

  special_tokens_.erase("");
  for (const auto& [spelling, token] : tables.vocabulary) bytes_[token] = unspelled(spelling, byte_of);
  for (const auto& [text, token] : special_tokens_) bytes_[token] = text;
  if (bytes_.begin()->first < 0 || bytes_.rbegin()->first >= token_limit) {
    throw Error("the vocabulary has a number that is negative, or 2^31 or more");
  }

  for (int64_t rank = 0; const auto& [left, right] : tables.merges) {
    merges_[pair_key(token_of(left), token_of(right))] = {rank++, token_of(left + right)};
  }
}

const Tokenizer::Merge* Tokenizer::find_merge(int64_t left, int64_t right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

// Always makes the merge of the lowest rank, at its leftmost place. With a queue, a word of n bytes takes n log n.
std::vector<int64_t> Tokenizer::encode_word(std::string_view word) const {
  struct Piece {
    int64_t token;  // Negative once the piece before it has absorbed it.
    int64_t previous, next;
  };
  const int64_t size = std::ssize(word);
  std::vector<Piece> pieces(size);
  for (int64_t at = 0; at < size; ++at) pieces[at] = {token_of_byte_[static_cast<uint8_t>(word[at])], at - 1, at + 1};

  const auto merge_at = [&](int64_t at) -> const Merge* {
    if (at < 0 || pieces[at].token < 0 || pieces[at].next == size) return nullptr;
    return find_merge(pieces[at].token, pieces[pieces[at].next].token);
  };
  using RankAndPlace = std::pair<int64_t, int64_t>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> queue;
  const auto offer = [&](int64_t at) {
    if (const Merge* merge = merge_at(at)) queue.emplace(merge->rank, at);
  };

  for (int64_t at = 0; at < size; ++at) offer(at);
  while (!queue.empty()) {
    const auto [rank, at] = queue.top();
    queue.pop();
    const Merge* merge = merge_at(at);
    if (!merge || merge->rank != rank) continue;  // One of the two pieces has changed since.
    Piece &left = pieces[at], &right = pieces[left.next];
    left = {merge->result, left.previous, right.next};
    right.token = -1;
    if (left.next < size) pieces[left.next].previous = at;
    offer(left.previous);
    offer(at);
  }

  std::vector<int64_t> tokens;
  for (int64_t at = 0; at < size; at = pieces[at].next) tokens.push_back(pieces[at].token);
  return tokens;
}

std::vector<int64_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int64_t> tokens;
  std::unordered_map<std::string_view, std::vector<int64_t>> known_words;
  const auto encode_plain = [&](std::string_view plain) {
    for_each_word(plain, [&](std::string_view word) {
      std::vector<int64_t>& known = known_words[word];
      if (known.empty()) known = encode_word(word);
      tokens.insert(tokens.end(), known.begin(), known.end());
    });
  };

  size_t done = 0;
  for (size_t at = 0; at < text.size(); at = std::max(at + 1, done)) {
    // Of two special tokens that start here, the longer sorts last.
    for (auto special = special_tokens_.rbegin(); special != special_tokens_.rend(); ++special) {
      if (!text.substr(at).starts_with(special->first)) continue;
      encode_plain(text.substr(done, at - done));
      tokens.push_back(special->second);
      done = at + special->first.size();
      break;
    }
  }
  encode_plain(text.substr(done));
  return tokens;
}

std::string_view Tokenizer::decode(int64_t token) const {
  const auto found = bytes_.find(token);
  return found == bytes_.end() ? std::string_view() : found->second;
}

}  // namespace reel::examples
