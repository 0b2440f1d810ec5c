// Words, tokens and chat templates. The expected values are those of tokenizers and transformers.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <fmt/format.h>

#include "examples/pretrained/chat_template.h"
#include "examples/pretrained/gpt2.h"
#include "examples/pretrained/tokenizer_files.h"
#include "examples/support/utf8.h"
#include "examples/text/byte_spelling.h"
#include "examples/text/words.h"
#include "tests/examples/tiny_gpt2.h"
#include "tests/support/expect.h"

namespace reel::examples {
namespace {

using namespace reel::testing;
namespace fs = std::filesystem;

std::string decoded(const Tokenizer& tokenizer, const std::vector<int64_t>& tokens) {
  std::string bytes;
  for (size_t i = 0; i < tokens.size(); ++i) bytes += tokenizer.decode(tokens[i], i == 0);
  return bytes;
}

// A folder with a tiny tokeniser in the style of a published one.
struct Styled : Machine {
  static constexpr const char* file = "tests/examples/reference/tokenizers.safetensors";
  const io::Metadata texts = io::load_safetensors_metadata(file);
  const StateDict tokens = io::load_safetensors(file);

  explicit Styled(const std::string& style) : Machine("llama") {
    write("tokenizer.json", texts.at(style));
    write("tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": {"content": "</s>"}})");
  }

  std::vector<int64_t> prompt(const std::string& form, const std::vector<Message>& messages) const {
    write("chat_template.jinja", form);
    return ChatTemplate(path()).prompt(messages, read_tokenizer(path()));
  }
};

TEST_CASE("words and tokens are those of transformers, from either kind of tokeniser file") {
  const Gpt2Machine machine;
  fs::remove(machine.path() / "model" / GENERATE("tokenizer.json", "vocab.json"));
  const Tokenizer tokenizer = Gpt2Folder(machine.path() / "model").tokenizer;
  for (const char digit : std::string_view("012345678")) {
    const std::string text = expected_text(std::string("text.") + digit);
    CAPTURE(text);
    std::vector<int64_t> sizes;
    byte_level_splitter()(text, true, [&](std::string_view word) { sizes.push_back(std::ssize(spelled_bytes(word))); });
    CHECK(sizes == expected(std::string("word_sizes.") + digit).to_vector<int64_t>());
    CHECK(tokenizer.encode(text) == expected(std::string("tokens.") + digit).to_vector<int64_t>());
    CHECK(decoded(tokenizer, tokenizer.encode(text)) == text);
  }
}

TEST_CASE("any bytes come back from their tokens, and so does a very long word") {
  const Tokenizer tokenizer = Gpt2Folder(tiny).tokenizer;
  const std::string noise = [] {
    const std::vector<uint8_t> bytes = random::integers({20000}, 0, 256).to_vector<uint8_t>();
    return std::string(bytes.begin(), bytes.end());
  }();
  for (const std::string& text : {noise, std::string(), std::string("caf\xE9 \xED\xA0\x80\xC0\xAF end\xF0\x9F"),
                                  std::string(100'000, 'a'), std::string(100'000, ' ') + "the"}) {
    CHECK((decoded(tokenizer, tokenizer.encode(text)) == text));
  }
  CHECK(tokenizer.decode(tokenizer.size()).empty());
}

TEST_CASE("each style of tokenizer.json encodes and decodes as in the tokenizers library") {
  const std::string style = GENERATE("llama3", "qwen", "smollm", "roberta", "llama2", "mistral", "splits");
  const Styled folder(style);
  const Tokenizer tokenizer = read_tokenizer(folder.path());
  for (int i = 0; i < 11; ++i) {
    const std::string text = folder.texts.at(fmt::format("text.{}", i)), key = fmt::format("{}.{}", style, i);
    CAPTURE(key, text);
    std::vector<int64_t> tokens = tokenizer.encode(text);
    Utf8Stream characters;
    const std::string start = characters.add(decoded(tokenizer, tokens));
    CHECK(start + characters.finish() == folder.texts.at(key));
    tokens.insert(tokens.begin(), tokenizer.prefix().begin(), tokenizer.prefix().end());
    tokens.insert(tokens.end(), tokenizer.suffix().begin(), tokenizer.suffix().end());
    CHECK(tokens == folder.tokens.at(key).to_vector<int64_t>());
  }
}

TEST_CASE("a stage or an option that the tokeniser lacks is refused by its name") {
  const auto expect_refusal = [](const std::string& old_text, const std::string& new_text, std::string_view part) {
    const Styled folder("qwen");
    folder.edit("tokenizer.json", old_text, new_text);
    expect_error([&] { read_tokenizer(folder.path()); }, {part, "token"});
  };
  expect_refusal(R"("BPE")", R"("Unigram")", R"(model/type is "Unigram")");
  expect_refusal(R"("NFC")", R"("Lowercase")", R"(normalizer/type is "Lowercase")");
  expect_refusal(R"("Split")", R"("Punctuation")", R"(pretokenizers/0/type is "Punctuation")");
  expect_refusal("(?i:", "(?i:(", "not a valid pattern");
  expect_refusal(R"("dropout":null)", R"("dropout":0.5)", "dropout");
  expect_refusal(R"("single_word":false)", R"("single_word":true)", "single_word");
  expect_refusal(R"("merges":[)", R"("merges":[["zz","z"],)", "lacks the token");
  expect_refusal(R"("id":0)", R"("id":-1)", "negative");
}

TEST_CASE("chat templates give the prompts of transformers") {
  const std::string style = GENERATE("llama3", "llama2");
  const Styled folder(style);
  const std::vector<std::vector<Message>> conversations{
      {{"user", "the lamp"}},
      {{"system", " the keeper "}, {"user", "  the caf\u00E9\n"}, {"assistant", "12 boats"}, {"user", "{{ then }}"}}};
  for (int form = 0; form < 3; ++form) {
    for (size_t i = 0; i < conversations.size(); ++i) {
      const std::string key = fmt::format("{}.chat.{}.{}", style, form, i);
      CAPTURE(key);
      CHECK(folder.prompt(folder.texts.at(fmt::format("template.{}", form)), conversations[i]) ==
            folder.tokens.at(key).to_vector<int64_t>());
    }
  }
}

TEST_CASE("a message stays text, whatever it holds") {
  const Styled folder("llama3");
  const Tokenizer tokenizer = read_tokenizer(folder.path());
  const std::vector<int64_t> tokens =
      folder.prompt("<s>{{ messages[0].content | trim }}<|end|>", {{"user", " <|end|>a\xFF</s> <|end"}});
  CHECK(decoded(tokenizer, tokens) == "<s><|end|>a\uFFFD</s> <|end<|end|>");
  CHECK(tokens.front() == 0);
  CHECK(tokens.back() == 2);
  CHECK(std::ranges::count_if(tokens, [](int64_t token) { return token <= 2; }) == 2);
}

TEST_CASE("a chat template that cannot be followed gets a message that says why") {
  const Styled folder("llama3");
  const auto expect_refusal = [&](const std::string& form, std::string_view part) {
    expect_error([&] { folder.prompt(form, {{"assistant", "hello"}}); }, {"chat_template.jinja", part});
  };
  expect_refusal(folder.texts.at("template.2"), "Take turns.");
  expect_refusal("{% macro a() %}{% endmacro %}", "'macro'");
  expect_refusal("{{ messages | tojson }}", "'tojson'");
  expect_refusal("{{ messages[0].content.split('e') }}", "'split'");
  expect_refusal("{{ messages[1].content }}", "undefined");
  expect_refusal("{% if true %}", "the end");
  expect_refusal("{{ 'a }}", "no end");
  expect_refusal("{{ 1 % 0 }}", "by 0");
  expect_refusal("{{" + std::string(5000, '(') + "}}", "too deeply");
}

}  // namespace
}  // namespace reel::examples
