// GPT-2's words and tokens.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "examples/pretrained/gpt2.h"
#include "examples/text/words.h"
#include "tests/examples/tiny_gpt2.h"

namespace reel::examples {
namespace {

using namespace reel::testing;
namespace fs = std::filesystem;

std::string decoded(const Tokenizer& tokenizer, const std::vector<int64_t>& tokens) {
  std::string bytes;
  for (const int64_t token : tokens) bytes += tokenizer.decode(token);
  return bytes;
}

TEST_CASE("words and tokens are those of transformers, from either kind of tokeniser file") {
  const Gpt2Machine machine;
  fs::remove(machine.path() / "model" / GENERATE("tokenizer.json", "vocab.json"));
  const Tokenizer tokenizer = Gpt2Folder(machine.path() / "model").tokenizer;
  for (const char digit : std::string_view("012345678")) {
    const std::string text = expected_text(std::string("text.") + digit);
    CAPTURE(text);
    std::vector<int64_t> sizes;
    for_each_word(text, [&](std::string_view word) { sizes.push_back(std::ssize(word)); });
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

}  // namespace
}  // namespace reel::examples
