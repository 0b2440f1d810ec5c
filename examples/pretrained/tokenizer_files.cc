#include "examples/pretrained/tokenizer_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "examples/pretrained/json_file.h"
#include "examples/support/files.h"
#include "examples/text/byte_spelling.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

// Parses a merge that is written as "left right".
std::pair<std::string, std::string> split_merge(const std::string& merge) {
  const size_t space = merge.find(' ');
  return {merge.substr(0, space), space == std::string::npos ? "" : merge.substr(space + 1)};
}

// A token such as "<0xE2>" stands for that byte.
std::string fallback_byte(std::string_view token) {
  uint8_t byte = 0;
  const bool is_byte = token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
                       std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5];
  return is_byte ? std::string(1, static_cast<char>(byte)) : std::string(token);
}

// A vocabulary may lack bytes that its training text lacked, as SmolLM2's does. One that lacks plain ASCII is damaged.
void require_printable_bytes(const Vocabulary& vocabulary, const fs::path& file) {
  for (char c = '!'; c <= '~'; ++c) {
    if (!vocabulary.contains({c})) throw Error(fmt::format("'{}' lacks the token '{}'", file.string(), c));
  }
}

class TokenizerJson {
 public:
  explicit TokenizerJson(const fs::path& path) : file_(path) {
    read_model();
    read_added_tokens();
    for (const std::string& at : steps("/normalizer", "normalizers")) read_normalizer(at);
    for (const std::string& at : steps("/pre_tokenizer", "pretokenizers")) read_splitter(at);
    for (const std::string& at : steps("/post_processor", "processors")) read_post_processor(at);
    for (const std::string& at : steps("/decoder", "decoders")) read_decoder(at);
    if (is_byte_level_) {
      require_printable_bytes(stages.model.vocabulary, path);
      stages.decoders = {spelled_bytes};
    } else if (!stages.model.byte_fallback) {
      throw Error(fmt::format(
          "'{}' has neither a ByteLevel pre_tokenizer nor byte_fallback, and this example needs one", path.string()));
    }
  }

  TokenizerStages stages;

 private:
  std::string text(const std::string& at) const { return file_.get<std::string>(at); }

  [[noreturn]] void refuse(const std::string& at) const { file_.reject(at, "which this example does not support"); }

  // Where the steps of a stage are. A Sequence keeps its steps under `list`.
  std::vector<std::string> steps(const std::string& at, const std::string& list) const {
    if (!file_.has(at)) return {};
    if (text(at + "/type") != "Sequence") return {at};
    std::vector<std::string> all;
    for (const std::string& step : file_.elements(fmt::format("{}/{}", at, list))) {
      std::ranges::copy(steps(step, list), std::back_inserter(all));
    }
    return all;
  }

  Regex pattern(const std::string& at) const {
    if (file_.has(at + "/pattern/String")) return Regex::literal(text(at + "/pattern/String"));
    const std::string source = text(at + "/pattern/Regex");
    try {
      return Regex(source);
    } catch (const Error& error) {
      file_.reject(at + "/pattern/Regex", fmt::format("which is not a valid pattern: {}", error.what()));
    }
  }

  void read_model() {
    file_.require_if_present("/model/type", R"("BPE")");
    file_.require_if_present("/model/dropout", "0");
    file_.require_if_present("/model/continuing_subword_prefix", R"("")");
    file_.require_if_present("/model/end_of_word_suffix", R"("")");
    BytePairTables& model = stages.model;
    model.vocabulary = file_.get<Vocabulary>("/model/vocab");
    if (file_.has_string("/model/merges/0")) {
      std::ranges::transform(file_.get<std::vector<std::string>>("/model/merges"), std::back_inserter(model.merges),
                             split_merge);
    } else {
      model.merges = file_.get<decltype(model.merges)>("/model/merges");
    }
    model.whole_words = file_.get("/model/ignore_merges", false);
    model.byte_fallback = file_.get("/model/byte_fallback", false);
    model.fuses_unknown = file_.get("/model/fuse_unk", false);
    if (file_.has("/model/unk_token")) model.unknown = text("/model/unk_token");
  }

  void read_added_tokens() {
    for (const std::string& at : file_.elements("/added_tokens")) {
      file_.require_if_present(at + "/single_word", "false");
      stages.added_tokens.push_back({.text = text(at + "/content"),
                                     .token = file_.get<int64_t>(at + "/id"),
                                     .is_special = file_.get(at + "/special", false),
                                     .is_normalized = file_.get(at + "/normalized", false),
                                     .takes_space_before = file_.get(at + "/lstrip", false),
                                     .takes_space_after = file_.get(at + "/rstrip", false)});
    }
  }

  void read_normalizer(const std::string& at) {
    const std::string type = text(at + "/type");
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      stages.normalizers.push_back(unicode_normalizer(type));
    } else if (type == "Prepend") {
      stages.normalizers.push_back(prepender(text(at + "/prepend")));
    } else if (type == "Replace") {
      stages.normalizers.push_back(replacer(pattern(at), text(at + "/content")));
    } else if (type == "Strip") {
      const bool start = file_.get<bool>(at + "/strip_left"), end = file_.get<bool>(at + "/strip_right");
      stages.normalizers.emplace_back([=](std::string_view all) { return std::string(stripped(all, start, end)); });
    } else {
      refuse(at + "/type");
    }
  }

  Matches behavior(const std::string& at) const {
    const std::string name = text(at);
    if (name == "Isolated") return Matches::isolated;
    if (name == "Contiguous") return Matches::contiguous;
    if (name == "Removed") return Matches::removed;
    if (name == "MergedWithPrevious") return Matches::with_previous;
    if (name == "MergedWithNext") return Matches::with_next;
    refuse(at);
  }

  MarkedPieces marked_pieces(const std::string& at) const {
    const auto scheme = file_.get<std::string>(at + "/prepend_scheme", "always");
    if (scheme == "never" || !file_.get(at + "/add_prefix_space", true)) return MarkedPieces::none;
    if (scheme == "first") return MarkedPieces::first;
    if (scheme == "always") return MarkedPieces::all;
    refuse(at + "/prepend_scheme");
  }

  void read_splitter(const std::string& at) {
    const std::string type = text(at + "/type");
    std::vector<WordSplitter>& splitters = stages.splitters;
    if (type == "ByteLevel") {
      is_byte_level_ = true;
      splitters.push_back(
          byte_level_splitter(file_.get(at + "/add_prefix_space", true), file_.get(at + "/use_regex", true)));
    } else if (type == "Split") {
      splitters.push_back(pattern_splitter(pattern(at), behavior(at + "/behavior"), file_.get(at + "/invert", false)));
    } else if (type == "Digits") {
      splitters.push_back(digit_splitter(file_.get(at + "/individual_digits", false)));
    } else if (type == "Metaspace") {
      splitters.push_back(
          space_mark_splitter(text(at + "/replacement"), marked_pieces(at), file_.get(at + "/split", true)));
    } else {
      refuse(at + "/type");
    }
  }

  void read_post_processor(const std::string& at) {
    const std::string type = text(at + "/type");
    if (type == "ByteLevel") return;  // It changes only the tokens' offsets.
    std::vector<int64_t> before, after;
    if (type == "RobertaProcessing" || type == "BertProcessing") {
      before = {file_.get<int64_t>(at + "/cls/1")};
      after = {file_.get<int64_t>(at + "/sep/1")};
    } else if (type == "TemplateProcessing") {
      std::vector<int64_t>* side = &before;
      for (const std::string& item : file_.elements(at + "/single")) {
        if (file_.has(item + "/Sequence")) {
          side = &after;
          continue;
        }
        const std::string name = JsonFile::escaped(text(item + "/SpecialToken/id"));
        std::ranges::copy(file_.get<std::vector<int64_t>>(fmt::format("{}/special_tokens/{}/ids", at, name)),
                          std::back_inserter(*side));
      }
    } else {
      refuse(at + "/type");
    }
    stages.prefix.insert(stages.prefix.begin(), before.begin(), before.end());
    stages.suffix.insert(stages.suffix.end(), after.begin(), after.end());
  }

  void read_decoder(const std::string& at) {
    const std::string type = text(at + "/type");
    if (is_byte_level_) {
      if (type != "ByteLevel") refuse(at + "/type");
    } else if (type == "Replace") {
      stages.decoders.push_back(replacer(pattern(at), text(at + "/content")));
    } else if (type == "ByteFallback") {
      stages.decoders.emplace_back(fallback_byte);
    } else if (type == "Metaspace") {
      stages.decoders.push_back(replacer(Regex::literal(text(at + "/replacement")), " "));
      stages.drops_first_space = marked_pieces(at) != MarkedPieces::none;
    } else if (type == "Fuse") {
      is_fused_ = true;
    } else if (type == "Strip" && is_fused_) {
      file_.require_if_present(at + "/content", R"(" ")");
      file_.require_if_present(at + "/start", "1");
      file_.require_if_present(at + "/stop", "0");
      stages.drops_first_space = true;
    } else {
      refuse(at + "/type");
    }
  }

  JsonFile file_;
  bool is_byte_level_ = false;
  bool is_fused_ = false;  // The later decoders see the whole text, and not each token.
};

// A list that is cut short at the end of a line looks whole, but the vocabulary goes on with the next merge's token.
void require_all_merges(const BytePairTables& tables, const Vocabulary& added, const fs::path& file) {
  const auto& vocabulary = tables.vocabulary;
  int64_t last = 255;
  for (const auto& [left, right] : tables.merges) {
    const auto merged = vocabulary.find(left + right);
    if (merged == vocabulary.end()) {
      throw Error(fmt::format("'{}' merges {:?} and {:?}, which vocab.json does not", file.string(), left, right));
    }
    last = std::max(last, merged->second);
  }
  const auto next = std::ranges::find_if(
      vocabulary, [&](const auto& entry) { return entry.second > last && entry.second - 1 == last; });
  if (next == vocabulary.end()) return;
  const std::string& token = next->first;
  if (added.contains(token) || token.starts_with('<') || token.starts_with('[')) return;
  for (size_t split = 1; split < token.size(); ++split) {
    if (vocabulary.contains(token.substr(0, split)) && vocabulary.contains(token.substr(split))) {
      throw Error(fmt::format("'{}' is cut short: no merge makes the token {:?}", file.string(), token));
    }
  }
}

TokenizerStages read_vocab_and_merges(const fs::path& folder) {
  TokenizerStages stages{.splitters = {byte_level_splitter()}, .decoders = {spelled_bytes}};
  BytePairTables& model = stages.model;
  model.vocabulary = JsonFile(folder / "vocab.json").get<Vocabulary>("");
  std::istringstream lines(read_text(folder / "merges.txt"));
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty() && !line.starts_with("#version")) model.merges.push_back(split_merge(line));
  }
  Vocabulary added;
  if (const fs::path file = folder / "added_tokens.json"; fs::exists(file)) added = JsonFile(file).get<Vocabulary>("");
  if (const auto end = model.vocabulary.find("<|endoftext|>"); end != model.vocabulary.end()) added.insert(*end);
  for (const auto& [text, token] : added) stages.added_tokens.push_back({text, token});
  require_printable_bytes(model.vocabulary, folder / "vocab.json");
  require_all_merges(model, added, folder / "merges.txt");
  return stages;
}

}  // namespace

Tokenizer read_tokenizer(const fs::path& folder) {
  const fs::path single_file = folder / "tokenizer.json";
  TokenizerStages stages = fs::exists(single_file) ? TokenizerJson(single_file).stages : read_vocab_and_merges(folder);
  try {
    return Tokenizer(std::move(stages));
  } catch (const Error& error) {
    throw Error(fmt::format("the tokeniser in '{}' is damaged: {}", folder.string(), error.what()));
  }
}

}  // namespace reel::examples
