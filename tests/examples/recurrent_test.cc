// The language model and the translator. PyTorch's results are from tools/reference/recurrent_models.py.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "examples/datasets/text_pairs.h"
#include "examples/datasets/words.h"
#include "examples/models/translator.h"
#include "examples/models/word_model.h"
#include "tests/examples/machine.h"
#include "tests/support/expect.h"
#include "tests/support/fixtures.h"

using namespace reel;
using namespace reel::examples;
using namespace reel::testing;

namespace {

StateDict load_case(const std::string& name, const nn::Module& model) {
  StateDict saved = under(name, io::load_safetensors("tests/examples/reference/recurrent_models.safetensors"));
  model.load_state_dict(under("state", saved));
  return saved;
}

// `loss_of` gets the number of the step, as a tensor.
void expect_ten_steps(const nn::Module& model, bool traced, const StateDict& saved,
                      const std::function<Tensor(const Tensor&)>& loss_of) {
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 0.02});
  optimizer.add_gradient_transform(optim::clip_grad_norm(0.25));
  std::function<Tensor(const Tensor&)> step = [&](const Tensor& i) {
    return optimizer.minimize([&] { return loss_of(i); });
  };
  if (traced) step = trace(step);
  std::vector<Tensor> losses(10);
  for (int64_t i = 0; i < 10; ++i) losses[i] = step(tensor(i));
  expect_close(stack(losses), saved.at("results/losses"), Tolerance{1e-5, 0});
}

// The word after each "x" is the last "a" or "b" again, so a window of one word has to get it from the carried state.
// It is as likely to be either, which makes the best perplexity 2^(1/4) with a memory, and 2^(3/4) or more without one.
std::string echoes(int lines) {
  std::string text;
  uint32_t bits = 1;
  for (int i = 0; i < lines; ++i) {
    bits = bits * 1664525 + 1013904223;
    text += bits >> 31 ? "a x a\n" : "b x b\n";
  }
  return text;
}

}  // namespace

TEST_CASE("ten steps of the language model, with its state carried, give PyTorch's losses") {
  const WordModel model({.vocabulary = 11, .width = 6});
  const StateDict saved = load_case("word model", model);
  const Variable hidden(zeros({2, 3, 6})), cell(zeros({2, 3, 6}));
  expect_ten_steps(model, GENERATE(false, true), saved, [&](const Tensor& i) {
    const Tensor window = saved.at("inputs/windows")[i];
    const auto [logits, state] = model(window[Slice(0, -1)], {hidden, cell});
    hidden.assign(state.hidden);
    cell.assign(state.cell);
    return nn::cross_entropy(flatten(logits, 0, 1), flatten(window[Slice(1, {})]));
  });
}

TEST_CASE("the translator gives PyTorch's translation, and its losses in ten steps") {
  const Translator model(2);
  const StateDict saved = load_case("translator", model);
  const Tensor source = saved.at("inputs/source"), lengths = saved.at("inputs/lengths");
  expect_equal(model.translate(source, lengths, 5), saved.at("results/first translation"));
  expect_ten_steps(model, GENERATE(false, true), saved,
                   [&](const Tensor&) { return model.loss(source, lengths, saved.at("inputs/target")); });
}

TEST_CASE("a text is cut into words, marks and ends of lines") {
  const Words words = cut_into_words("\n the caf\xc3\xa9's  cat, the\tend\n\n \nthe cat\n", 5);
  CHECK(words.vocabulary == std::vector<std::string>{"<unknown>", "the", "cat", "\n", "caf\xc3\xa9's"});
  CHECK(words.tokens == std::vector<int64_t>{1, 4, 2, 0, 1, 0, 3, 1, 2, 3});
}

TEST_CASE("numbers are spelled as in English") {
  std::map<std::string, std::string> words;
  for (const auto& [source, target] : spelled_numbers(20000)) words[target] = source;
  CHECK(words.size() == 20000);
  CHECK(words.at("0") == "zero");
  CHECK(words.at("90") == "ninety");
  CHECK(words.at("413") == "four hundred thirteen");
  CHECK(words.at("999") == "nine hundred ninety-nine");
}

TEST_CASE("the language model carries its state from batch to batch, traced as in eager code") {
  const Machine machine("language_model");
  machine.write("my text.txt", echoes(1500));
  const Arguments arguments{"my text.txt", "--width=16",           "--layers=1",
                            "--window=2",  "--learning-rate=0.02", "--epochs=2"};
  const ProgramResult traced = machine.run(arguments), eager = machine.run(arguments + Arguments{"--eager"});
  expect(traced, 0, {"6000 words, and a vocabulary of 5", "epoch 2/2: perplexity"});
  const double perplexity = figures(traced, "validation perplexity: ").at(0);
  CHECK((perplexity > 1.15 && perplexity < 1.3));
  CHECK(std::abs(figures(eager, "validation perplexity: ").at(0) - perplexity) < 0.01);
}

TEST_CASE("the translator learns to reverse texts of varying length") {
  const Machine machine("translate");
  std::string pairs = "\xef\xbb\xbf";
  for (unsigned number = 2; number < 1024; ++number) {
    std::string text;
    for (unsigned bits = number; bits > 1; bits /= 2) text += bits % 2 ? 'a' : 'b';
    pairs += text + '\t' + std::string(text.rbegin(), text.rend()) + "\ta remark\r\n\r\n";
  }
  machine.write("pairs.tsv", pairs);
  const ProgramResult result = machine.run({"--pairs=pairs.tsv", "--width=16", "--batch-size=16", "--epochs=12"});
  expect(result, 0, {" -> "});
  CHECK(figures(result, "of 51 unseen texts: ").at(0) > 0.9);
}

TEST_CASE("both examples resume after Ctrl-C with the same bits") {
  const Machine language("language_model"), translation("translate");
  language.write("text", echoes(110));
  expect_exact_resumption(language, {"text", "--width=8", "--batch-size=3", "--window=6", "--epochs=1"});
  std::string pairs;
  for (const auto& [source, target] : spelled_numbers(46)) pairs += source + '\t' + target + '\n';
  translation.write("pairs", pairs);
  expect_exact_resumption(translation, {"--pairs=pairs", "--width=4", "--batch-size=4", "--epochs=2"});
}

TEST_CASE("both examples say what is wrong with a file") {
  const Machine language("language_model"), translation("translate");
  language.write("short", "too few words\n");
  expect(language.run({"short"}), 1, {"short has 4 words", "at least 400"});
  expect(language.run({"absent"}), 1, {"absent"});
  translation.write("commas", "a\tb\nc,d\n");
  expect(translation.run({"--pairs=commas"}), 1, {"commas, line 2", "no tab"});
  translation.write("few", "a\tb\n");
  expect(translation.run({"--pairs=few"}), 1, {"has 1 pairs"});
}
