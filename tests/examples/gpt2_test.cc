// The gpt2 example on a tiny model. The expected values are transformers'; tools/reference/generate-models wrote them.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <sstream>

#include "examples/pretrained/gpt2.h"
#include "tests/examples/tiny_gpt2.h"
#include "tests/support/expect.h"

namespace reel::examples {
namespace {

using namespace reel::testing;
namespace fs = std::filesystem;

constexpr Tolerance rounding{.absolute = 1e-4};

Arguments finetune(const Arguments& more = {}) {
  return Arguments{"finetune", "story.txt", "--model", "model", "--output", "tuned", "--batch-size", "2"} + more;
}

TEST_CASE("a new GPT-2 has the published one's distributions") {
  const Gpt model({.vocabulary = 200, .context = 200, .width = 64, .heads = 4, .layers = 2});
  for (const auto& [name, weight] : model.named_parameters()) {
    CAPTURE(name);
    const double root_mean_square = sqrt(mean(square(weight))).item<double>();
    if (weight.ndim() == 1) {
      CHECK(root_mean_square == (name.ends_with("bias") ? 0 : 1));
    } else {
      CHECK(std::abs(root_mean_square / (name.ends_with("c_proj.weight") ? 0.01 : 0.02) - 1) < 0.05);
    }
  }
}

TEST_CASE("the logits are those of transformers, also from a file in the published one's form") {
  const Gpt2Machine machine;
  expect_close(machine.logits("model"), expected("logits"), rounding);
  machine.edit_weights([](StateDict& weights) {
    StateDict renamed{{"h.0.attn.bias", ones({1, 1, 32, 32})}, {"h.1.attn.masked_bias", tensor(-1e4)}};
    for (const auto& [name, value] : weights) renamed[name.substr(name.find('.') + 1)] = value;
    renamed["lm_head.weight"] = renamed.at("wte.weight");
    weights = renamed;
  });
  expect_close(machine.logits("model"), expected("logits"), rounding);
}

TEST_CASE("greedy text is that of transformers, within the context and beyond it") {
  const Gpt2Machine machine;
  const Arguments mode = GENERATE(Arguments{}, Arguments{"--eager"});
  CHECK(machine.generate(mode + Arguments{"--prompt", expected_text("prompt"), "--tokens", "14"}).output ==
        expected_text("greedy") + "\n");
  machine.write("prompt.txt", expected_text("long_prompt"));
  const ProgramResult result = machine.generate(mode + Arguments{"--prompt-file", "prompt.txt", "--tokens", "60"});
  expect(result, 0, {"sees the last 32.\n" + expected_text("long_greedy") + "\n"});
}

TEST_CASE("samples follow the softmax of the top k logits over the temperature, and the end token ends them") {
  const Gpt2Machine machine;
  const Gpt2Folder folder(tiny);
  // The last norm then gives (1, 0, 0, ...) whatever the input, so the logits are the table's first column.
  const auto set_logits = [&](const std::map<std::string, double>& logits) {
    machine.edit_weights([&](StateDict& weights) {
      weights["transformer.ln_f.weight"] = zeros({16});
      weights["transformer.ln_f.bias"] = one_hot(tensor(0), 16);
      Tensor table = zeros({folder.config.vocabulary, 16});
      for (const auto& [text, logit] : logits) table = at(table, {folder.tokenizer.encode(text)[0], 0}).set(logit);
      weights["transformer.wte.weight"] = table;
    });
  };
  set_logits({{"a", 2 * std::log(6) + 1}, {"b", 2 * std::log(3) + 1}, {"c", 1}, {"d", 0.9}});
  const Arguments sample = {"--temperature", "2", "--top-k", "3", "--tokens"};
  const std::string text = machine.generate(sample + Arguments{"2000"}).output;
  REQUIRE(text.size() == 2001);
  CHECK(text.find_first_not_of("abc\n") == std::string::npos);
  for (const auto& [letter, chance] : {std::pair{'a', 0.6}, {'b', 0.3}, {'c', 0.1}}) {
    CHECK(std::abs(std::ranges::count(text, letter) - 2000 * chance) < 4 * std::sqrt(2000 * chance * (1 - chance)));
  }
  CHECK(machine.generate(sample + Arguments{"50", "--eager"}).output == text.substr(0, 50) + "\n");
  CHECK(machine.generate(sample + Arguments{"50", "--seed", "1"}).output != text.substr(0, 50) + "\n");

  set_logits({{"<|endoftext|>", 1}});
  CHECK(machine.generate({"--prompt", "{so} far"}).output == "{so} far\n");
}

TEST_CASE("ten steps of fine-tuning give the losses and the model of transformers") {
  Gpt2Machine machine;
  machine.ranks = GENERATE(0, 2);
  const ProgramResult result = machine.run(
      finetune({"--steps", "10", "--length", "24", "--learning-rate", "0.01", "--dropout", "0", "--in-order"}) +
      Arguments{"--print-every", "1"} + GENERATE(Arguments{}, Arguments{"--eager"}));
  expect(result, 0, {"Saved the model in"});
  if (machine.ranks > 0) expect(machine.generate(), 1, {"without mpirun"});
  machine.ranks = 0;
  expect_close(from_vector(figures(result, "loss ")).astype(DType::f32), expected("losses"), rounding);
  expect_close(machine.logits("tuned")[-1], expected("finetuned_logits"), Tolerance{.absolute = 1e-3});
  CHECK(machine.read("tuned/config.json").find("float16") == std::string::npos);
  CHECK(machine.checkpoint_count() == 0);
}

TEST_CASE("sharded fine-tuning gives them too, and its checkpoint resumes without mpirun") {
  Gpt2Machine machine;
  machine.ranks = 2;
  const Arguments command =
      finetune({"--steps", "10", "--length", "24", "--learning-rate", "0.01", "--dropout", "0", "--in-order"}) +
      Arguments{"--print-every", "1", "--checkpoint", "run", "--overwrite"} +
      Arguments{GENERATE("--shard-optimizer", "--shard-parameters")};
  const ProgramResult result = machine.run(command);
  expect(result, 0, {"Saved the model in"});
  expect_close(from_vector(figures(result, "loss ")).astype(DType::f32), expected("losses"), rounding);
  CHECK(exists(machine.path() / "run.shards"));
  machine.ranks = 0;
  expect_close(machine.logits("tuned")[-1], expected("finetuned_logits"), Tolerance{.absolute = 1e-3});

  const std::string weights = machine.read("tuned/model.safetensors");
  expect(machine.run(command), 0, {"after step 10", "Saved the model in"});
  CHECK(machine.read("tuned/model.safetensors") == weights);
}

TEST_CASE("fine-tuning with dropout and shuffling resumes to the same bits") {
  expect_exact_resumption(Gpt2Machine(), finetune({"--steps", "20", "--length", "8", "--overwrite"}));
}

TEST_CASE("a run keeps a checkpoint of its own until it is complete") {
  const Gpt2Machine machine;
  const Arguments command = finetune({"--steps", "20", "--length", "8", "--print-every", "1", "--overwrite"});
  expect(machine.run(command), 0);
  const std::string undisturbed = machine.read("tuned/model.safetensors");
  fs::remove_all(machine.path() / "tuned");

  SECTION("after SIGTERM, and another run in between") {
    expect(machine.interrupt(command, SIGTERM), 130, {"stopped after step", ".checkpoint.safetensors"});
    expect(machine.run(command + Arguments{"--seed", "1"}), 0, {"Starting anew", "step 1/"});
  }
  SECTION("after it was killed between periodic saves") {
    expect(machine.interrupt(command + Arguments{"--save-every", "0"}, SIGKILL), 128 + SIGKILL);
  }
  CHECK(machine.checkpoint_count() == 1);
  expect(machine.run(command), 0, {"Resuming from", "is removed"});
  CHECK((machine.read("tuned/model.safetensors") == undisturbed));
  CHECK(machine.checkpoint_count() == 0);
}

TEST_CASE("a named checkpoint stays, goes on to more steps, and is never replaced by another run") {
  const Gpt2Machine machine;
  const Arguments command = finetune({"--overwrite", "--print-every", "1", "--checkpoint", "runs/first", "--steps"});
  expect(machine.run(command + Arguments{"2", "--log-dir", "logs"}), 0);
  CHECK(machine.read(*fs::directory_iterator(machine.path() / "logs")).find("train/loss") != std::string::npos);
  const std::string saved = machine.read("runs/first");
  expect(machine.run(command + Arguments{"2"}), 0, {"Nothing is left to train"});
  expect(machine.run(command + Arguments{"1"}), 1, {"has taken 2 steps"});
  expect(machine.run(command + Arguments{"2", "--seed", "4", "--length", "9"}), 1,
         {"it has --seed 0, and this run has --seed 4", "it has --length 32, and this run has --length 9"});
  machine.write("story.txt", expected_text("story") + "The end.");
  expect(machine.run(command + Arguments{"2"}), 1, {"it has the text"});
  CHECK((machine.read("runs/first") == saved));

  machine.write("story.txt", expected_text("story"));
  const ProgramResult more = machine.run(command + Arguments{"3"});
  expect(more, 0, {"step 3/3"});
  CHECK(figures(more, "loss ").size() == 1);

  for (const std::string file : {"story.txt", "model/model.safetensors"}) {
    const std::string before = machine.read(file);
    expect(machine.run(finetune({"--overwrite", "--checkpoint", file})), 1, {"cannot resume from", file});
    CHECK((machine.read(file) == before));
  }
}

TEST_CASE("a text is the same however it was saved") {
  const Gpt2Machine machine;
  std::string text = "\xEF\xBB\xBF";
  for (const char c : expected_text("story")) text += c == '\n' ? "\r\n" : std::string(1, c);
  machine.write("my story; $(x).txt", text);
  std::istringstream printed(machine.run({"tokenize", "my story; $(x).txt", "--model", "model"}).output);
  CHECK(std::vector(std::istream_iterator<int64_t>(printed), {}) == expected("story").to_vector<int64_t>());
}

TEST_CASE("fine-tuning refuses what cannot work, and loses nothing") {
  const Gpt2Machine machine;
  expect(machine.run({}), 2, {"generate", "finetune", "tokenize"});
  expect(machine.run({"finetune", "story.txt"}), 2, {"--output"});
  expect(machine.run(finetune({"--learning-rate", "nan"})), 2, {"--learning-rate", "'nan' is not a number"});
  expect(machine.run(finetune({"--checkpoint", ""})), 2, {"--checkpoint", "empty"});
  expect(machine.run(finetune({"--checkpoint", "story.txt/run"})), 1, {"cannot write in the folder"});
  expect(machine.run(finetune({"--length", "33"})), 1, {"--length is 33", "context is 32"});
  expect(machine.run({"finetune", "story.txt", "--model", "model", "--output", "model"}), 1, {"--overwrite"});
  machine.edit_weights([](StateDict& weights) { weights["transformer.ln_f.bias"] = full({16}, NAN); });
  expect(machine.run(finetune({"--steps", "1"})), 1, {"nan at step 1"});
  machine.write("story.txt", "Short.");
  expect(machine.run(finetune()), 1, {"story.txt' has", "needs 33"});
  CHECK(fs::is_empty(machine.path() / "tuned"));
}

TEST_CASE("a folder that is not a GPT-2 gets a message that names the file") {
  const Gpt2Machine machine;
  const auto expect_refusal = [&](const std::string& file, const std::string& old_text, const std::string& new_text,
                                  std::initializer_list<std::string_view> parts) {
    const std::string before = machine.read("model/" + file);
    machine.edit("model/" + file, old_text, new_text);
    expect(machine.generate(), 1, parts);
    machine.write("model/" + file, before);
  };
  expect_refusal("config.json", "{", "", {"config.json' is not JSON"});
  expect_refusal("config.json", R"("gpt2")", R"("llama")", {R"(model_type is "llama")"});
  expect_refusal("config.json", "gelu_new", "relu", {"activation_function"});
  expect_refusal("config.json", "n_layer", "layers", {"lacks n_layer"});
  expect_refusal("config.json", R"("n_head": 2)", R"("n_head": 3)", {"n_head is 3", "divide"});
  expect_refusal("config.json", R"("n_head": 2)", R"("n_head": 0)", {"n_head is 0"});
  expect_refusal("config.json", R"("n_embd": 16)", R"("n_embd": 500000)", {"wte.weight", "500000"});
  expect_refusal("config.json", R"("n_layer": 2)", R"("n_layer": 3)",
                 {"model.safetensors", "missing: 'h.2.ln_1.bias'"});
  expect_refusal("tokenizer.json", R"("!":)", R"("!?!":)", {"lacks the token '!'"});
  expect_refusal("tokenizer.json", R"("!":)", R"("!":900,"!?!":)", {"vocab_size", "901 tokens"});
  fs::remove(machine.path() / "model/model.safetensors");
  expect(machine.generate(), 1, {"lacks model.safetensors"});
}

}  // namespace
}  // namespace reel::examples
