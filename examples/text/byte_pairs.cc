#include "examples/text/byte_pairs.h"

#include <fmt/format.h>

#include <functional>
#include <queue>

#include "examples/support/utf8.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

constexpr int64_t token_limit = int64_t{1} << 31;

int64_t pair_key(int64_t left, int64_t right) { return left * token_limit + right; }

}  // namespace

void require_token_number(int64_t token) {
  if (token < 0 || token >= token_limit) throw Error("the vocabulary has a number that is negative, or 2^31 or more");
}

BytePairEncoder::BytePairEncoder(BytePairTables tables) : tables_(std::move(tables)) {
  const auto token_of = [&](const std::string& spelling) {
    const std::optional<int64_t> token = find_token(spelling);
    if (!token) throw Error(fmt::format("the vocabulary lacks the token '{}'", spelling));
    return static_cast<int32_t>(*token);
  };
  for (const auto& [spelling, token] : tables_.vocabulary) require_token_number(token);
  if (tables_.unknown) token_of(*tables_.unknown);
  for (int32_t rank = 0; const auto& [left, right] : std::exchange(tables_.merges, {})) {
    merges_[pair_key(token_of(left), token_of(right))] = {rank++, token_of(left + right)};
  }
}

std::optional<int64_t> BytePairEncoder::find_token(const std::string& spelling) const {
  const auto found = tables_.vocabulary.find(spelling);
  return found == tables_.vocabulary.end() ? std::nullopt : std::optional(found->second);
}

std::vector<int64_t> BytePairEncoder::characters_of(std::string_view word) const {
  std::vector<int64_t> tokens;
  const auto add = [&](const std::string& spelling) {
    const std::optional<int64_t> token = find_token(spelling);
    if (token) tokens.push_back(*token);
    return token.has_value();
  };
  const auto add_bytes = [&](const std::string& character) {
    const size_t before = tokens.size();
    for (const unsigned char byte : character) add(fmt::format("<0x{:02X}>", byte));
    if (tokens.size() == before + character.size()) return true;
    tokens.resize(before);
    return false;
  };
  for (bool follows_unknown = false; !word.empty();) {
    const std::string character(word.substr(0, first_character(word).size));
    word.remove_prefix(character.size());
    const bool is_known = add(character) || (tables_.byte_fallback && add_bytes(character));
    if (!is_known && tables_.unknown && !(follows_unknown && tables_.fuses_unknown)) add(*tables_.unknown);
    follows_unknown = !is_known;
  }
  return tokens;
}

// Always makes the merge of the lowest rank, at its leftmost place.
std::vector<int64_t> BytePairEncoder::merged(const std::vector<int64_t>& characters) const {
  struct Piece {
    int64_t token;  // Negative once the piece before it has absorbed it.
    int64_t previous, next;
  };
  const int64_t size = std::ssize(characters);
  std::vector<Piece> pieces(size);
  for (int64_t at = 0; at < size; ++at) pieces[at] = {characters[at], at - 1, at + 1};

  const auto merge_at = [&](int64_t at) -> const Merge* {
    if (at < 0 || pieces[at].token < 0 || pieces[at].next == size) return nullptr;
    const auto found = merges_.find(pair_key(pieces[at].token, pieces[pieces[at].next].token));
    return found == merges_.end() ? nullptr : &found->second;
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

std::vector<int64_t> BytePairEncoder::encode(const std::string& word) const {
  if (const auto whole = tables_.whole_words ? find_token(word) : std::nullopt) return {*whole};
  return merged(characters_of(word));
}

}  // namespace reel::examples
