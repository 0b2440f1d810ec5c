// The llama example on tiny models. The expected values are transformers'; tools/reference/generate-models wrote them.
#include "examples/pretrained/llama.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "examples/pretrained/adapters.h"
#include "tests/examples/machine.h"
#include "tests/support/expect.h"

namespace reel::examples {
namespace {

using namespace reel::testing;
namespace fs = std::filesystem;

constexpr Tolerance rounding{.absolute = 1e-4};

fs::path reference(const std::string& name) { return fs::path("tests/examples/reference") / name; }
Tensor expected(const std::string& name) { return io::load_safetensors(reference("llama.safetensors")).at(name); }
std::string expected_text(const std::string& name) {
  return io::load_safetensors_metadata(reference("llama.safetensors")).at(name);
}

// It has the folders "model" and "adapters", and "story.txt".
struct LlamaMachine : Machine {
  explicit LlamaMachine(const std::string& kind = "llama") : Machine("llama") {
    copy(reference("tiny_" + kind), "model");
    copy(reference("tiny_adapters"), "adapters");
    write("story.txt", expected_text("story"));
  }

  ProgramResult generate(const Arguments& more = {}) const {
    return run(Arguments{"generate", "--model", "model", "--prompt", expected_text("prompt"), "--tokens", "14"} + more);
  }

  ProgramResult chat(const std::string& lines, const Arguments& more = {}) {
    input = lines;
    return run(Arguments{"chat", "--model", "model", "--dtype", "f32", "--tokens", "8"} + more);
  }

  Tensor last_logits(const Arguments& more) const {
    expect(generate(more + Arguments{"--save-logits", "logits.npy"}), 0);
    return io::load_npy(path() / "logits.npy")[Slice(-3, {})];
  }

  double perplexity(const Arguments& more) const {
    const ProgramResult result = run(Arguments{"perplexity", "story.txt", "--model", "model", "--length", "24"} + more);
    expect(result, 0);
    return figures(result, "perplexity ").at(0);
  }
};

Arguments finetune(const Arguments& more) {
  return Arguments{"finetune", "story.txt",    "--model", "model",    "--output",
                   "tuned",    "--batch-size", "2",       "--length", "24"} +
         more;
}

TEST_CASE("the default sizes are SmolLM2-135M's") {
  const nn::SkipInitialization unfilled;
  int64_t count = 0;
  for (const Variable& parameter : Llama().parameters()) count += parameter.size();
  CHECK(count == 134'515'008);
}

TEST_CASE("logits, greedy text and perplexity are those of transformers, for each kind of model") {
  const std::string kind = GENERATE("llama", "biased", "mistral", "qwen");
  CAPTURE(kind);
  const LlamaMachine machine(kind);
  const Arguments in_f32{"--dtype", "f32"};
  expect_close(machine.last_logits(in_f32), expected(kind + ".logits"), rounding);
  CHECK(machine.generate(in_f32).output == expected_text(kind + ".greedy") + "\n");
  CHECK(machine.generate(in_f32 + Arguments{"--eager"}).output == expected_text(kind + ".greedy") + "\n");
  CHECK(std::abs(machine.perplexity(in_f32) / expected(kind + ".perplexity").item<double>() - 1) < 2e-4);
}

TEST_CASE("decoding with caches gives the logits of a whole pass, from one graph") {
  const Llama model = LlamaFolder(reference(GENERATE("tiny_llama", "tiny_mistral"))).load_model({.dtype = DType::f32});
  const Tensor tokens = random::integers({2, 12}, 0, 300), whole = model(tokens);
  const std::vector<nn::KeyValueCache> caches = model.make_caches(2, 16);
  const auto step = trace([&](const Tensor& token) { return model.next_logits(token, caches); });
  expect_close(model.next_logits(tokens[{Slice(), Slice(0, 3)}], caches), whole[{Slice(), 2}], rounding);
  for (int64_t i = 3; i < 12; ++i)
    expect_close(step(tokens[{Slice(), Slice(i, i + 1)}]), whole[{Slice(), i}], rounding);
}

TEST_CASE("a model that is loaded in a narrow format equals one that is converted afterwards") {
  const LlamaFolder folder(reference(GENERATE("tiny_llama", "tiny_mistral")));
  CHECK(folder.load_model().embed_tokens.weight.dtype() == DType::bf16);
  const QuantizeOptions options{.bits = GENERATE(8, 4), .group_size = 16};
  Llama converted = folder.load_model({.dtype = DType::f32});
  nn::quantize(converted, options);
  const StateDict loaded = folder.load_model({.quantization = options}).state_dict();
  CHECK(loaded.size() == converted.state().size());
  for (const auto& [name, variable] : converted.state()) expect_equal(loaded.at(name), variable);
}

TEST_CASE("a model in 16 or 8 bits writes the same text, and loses under 1% in perplexity") {
  const LlamaMachine machine;
  const Arguments format = GENERATE(Arguments{}, Arguments{"--dtype", "f16"}, Arguments{"--bits", "8"});
  CHECK(machine.generate(format).output == expected_text("llama.greedy") + "\n");
  CHECK(std::abs(machine.perplexity(format) / expected("llama.perplexity").item<double>() - 1) < 0.01);
}

TEST_CASE("a converted folder gives the same logits and replies as converting at each start") {
  LlamaMachine machine(GENERATE("llama", "biased", "mistral"));
  const Arguments format = GENERATE(Arguments{"--dtype", "f32"}, Arguments{"--dtype", "f16"}, Arguments{"--bits", "8"},
                                    Arguments{"--bits", "4", "--group-size", "16"});
  const Tensor logits = machine.last_logits(format);
  machine.input = expected_text("lines");
  const Arguments chat{"chat", "--model", "model", "--tokens", "8"};
  const ProgramResult replies = machine.run(chat + format);
  expect(replies, 0);

  expect(machine.run(Arguments{"convert", "--model", "model", "--output", "new"} + format), 0, {"Saved the model"});
  fs::remove_all(machine.path() / "model");
  fs::rename(machine.path() / "new", machine.path() / "model");
  expect_equal(machine.last_logits({}), logits);
  CHECK(machine.run(chat).output == replies.output);
}

TEST_CASE("converting never replaces the original, and a quantized folder must fit its config") {
  const LlamaMachine machine;
  const Arguments convert{"convert", "--model", "model", "--bits", "4", "--output"};
  expect(machine.run({"convert", "--model", "model", "--output", "new"}), 1, {"--bits or --dtype"});
  expect(machine.run(convert + Arguments{"./model", "--overwrite"}), 1, {"holds the original weights"});
  expect(machine.run(convert + Arguments{"new"}), 0);
  expect(machine.run(convert + Arguments{"new"}), 1, {"already holds", "--overwrite"});
  expect(machine.run({"generate", "--model", "new", "--bits", "8"}), 1, {"quantized to 4 bits already"});
  machine.edit("new/config.json", R"("bits": 4)", R"("bits": 8)");
  expect(machine.run({"generate", "--model", "new"}), 1, {"do not fit its config.json", "but must be u32"});
}

TEST_CASE("an empty prompt starts a document, and of a long one the model sees the end") {
  const LlamaMachine machine(GENERATE("llama", "qwen"));
  const Arguments generate{"generate", "--model", "model", "--save-logits", "logits.npy"};
  expect(machine.run(generate), 0);
  CHECK(io::load_npy(machine.path() / "logits.npy").shape()[0] == 1);
  expect(machine.run(generate + Arguments{"--prompt-file", "story.txt"}), 0, {"the model sees the last 128"});
  CHECK(io::load_npy(machine.path() / "logits.npy").shape()[0] == 128);
}

TEST_CASE("any of the end tokens ends the text") {
  const LlamaMachine machine;
  const std::string text = expected_text("llama.greedy");
  const int64_t ending = LlamaFolder(reference("tiny_llama")).tokenizer.encode(" the").at(0);
  machine.write("model/generation_config.json", R"({"eos_token_id": [1, )" + std::to_string(ending) + "]}");
  CHECK(machine.generate().output == text.substr(0, text.find(" the harbour")) + "\n");
}

TEST_CASE("a chat's replies are those of transformers") {
  LlamaMachine machine;
  CHECK(machine.chat(expected_text("lines")).output == expected_text("chat"));
  machine.write("lines.txt", "\xEF\xBB\xBF" + expected_text("lines") + "\r\n");
  machine.edit("lines.txt", "\n", "\r\n \r\n");
  CHECK(machine.chat(machine.read("lines.txt"), {"--eager"}).output == expected_text("chat"));
}

TEST_CASE("a chat forgets its oldest turns, and leaves out a message that cannot fit") {
  LlamaMachine machine;
  const std::string alone = machine.chat("The ships that").output;
  expect(machine.chat(expected_text("lines"), {"--context", "56"}), 0, {"are forgotten.\n" + alone});
  expect(machine.chat(std::string(200, '?') + "\nThe ships that"), 0, {"the context is 128.\n" + alone});
  fs::remove(machine.path() / "model/chat_template.jinja");
  expect(machine.chat("Hello"), 1, {"has no chat template"});
}

TEST_CASE("adapters change the logits, and train, as in PyTorch") {
  const LlamaMachine machine;
  expect_close(machine.last_logits({"--dtype", "f32", "--adapters", "adapters"}), expected("adapted.logits"), rounding);

  const LlamaFolder folder(reference("tiny_llama"));
  Llama model = folder.load_model({.dtype = DType::f32});
  load_adapters(model, reference("tiny_adapters"));
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 0.01, .weight_decay = 0});
  optimizer.set_schedule(optim::linear_decay(4));
  optimizer.add_gradient_transform(optim::clip_grad_norm(1.0));
  const Tensor story = from_vector(folder.tokenizer.encode(expected_text("story")));
  const Tensor targets = reshape(story[Slice(0, 96)], {4, 1, 24});
  for (int64_t step = 0; step < 4; ++step) {
    const Tensor inputs = concat({zeros({1, 1}, DType::i64), targets[{step, Slice(), Slice(0, 23)}]}, 1);
    expect_close(optimizer.minimize([&] { return model.loss(inputs, targets[step]); }),
                 expected("adapted.losses")[step], rounding);
  }
}

TEST_CASE("fine-tuning starts from the model's own loss, and its adapters lower the perplexity in each format") {
  const LlamaMachine machine;
  const Arguments format =
      GENERATE(Arguments{"--dtype", "f32"}, Arguments{"--dtype", "bf16"}, Arguments{"--bits", "4"});
  const ProgramResult result = machine.run(
      finetune(format + Arguments{"--steps", "40", "--learning-rate", "0.01", "--in-order", "--print-every", "1"}));
  expect(result, 0, {"Saved the adapters in"});
  if (format[1] == "f32")
    CHECK(std::abs(figures(result, "loss ").at(0) - expected("first_loss").item<double>()) < 1e-4);
  CHECK(machine.perplexity(format + Arguments{"--adapters", "tuned"}) < 0.9 * machine.perplexity(format));
  expect(machine.run(finetune(format)), 1, {"already holds", "--overwrite"});
}

TEST_CASE("fine-tuning a quantized model resumes to the same bits") {
  expect_exact_resumption(LlamaMachine(), finetune({"--steps", "20", "--bits", "8", "--overwrite"}));
}

TEST_CASE("two ranks train adapters as one does") {
  LlamaMachine machine;
  const Arguments command = finetune({"--bits", "8", "--steps", "4", "--print-every", "1", "--overwrite"});
  const std::vector<double> alone = figures(machine.run(command), "loss ");
  machine.ranks = 2;
  const std::vector<double> together = figures(machine.run(command), "loss ");
  REQUIRE(alone.size() == 4);
  expect_close(from_vector(together), from_vector(alone), rounding);
}

TEST_CASE("a download takes all the shards, and the optional files that the model has") {
  LlamaMachine machine;
  machine.variables = {"HF_ENDPOINT=mirror://hub"};
  machine.install("curl", R"(
    while [ "$1" != --dump-header ]; do shift; done
    cp "$HOME/../model/${5##*/}" "$4" 2>/dev/null || echo "HTTP/1.1 404 Not Found" >"$2")");
  const Arguments command{"chat", "--model", "someone/tiny", "--dtype", "f32", "--tokens", "8"};
  const fs::path shard = machine.path() / "model/model-00002-of-00002.safetensors";
  machine.input = expected_text("lines");
  fs::remove(machine.path() / "model/generation_config.json");
  fs::rename(shard, machine.path() / "aside");
  expect(machine.run(command), 1, {"model-00002-of-00002.safetensors: the server answered with status 404"});
  fs::rename(machine.path() / "aside", shard);
  expect(machine.run(command), 0, {"Getting someone/tiny", expected_text("chat")});
  fs::remove_all(machine.path() / "bin");
  CHECK(machine.run(command).output == expected_text("chat"));
}

TEST_CASE("what the example cannot run gets a message that names it") {
  const LlamaMachine machine;
  const auto expect_refusal = [&](const std::string& file, const std::string& old_text, const std::string& new_text,
                                  std::initializer_list<std::string_view> parts) {
    const std::string before = machine.read(file);
    machine.edit(file, old_text, new_text);
    expect(machine.generate({"--adapters", "adapters"}), 1, parts);
    machine.write(file, before);
  };
  const std::string config = "model/config.json", adapters = "adapters/adapter_config.json";
  expect_refusal(config, R"("llama")", R"("gemma")", {R"(model_type is "gemma")"});
  expect_refusal(config, R"("llama3")", R"("yarn")", {R"(rope_type is "yarn")"});
  expect_refusal(config, "silu", "gelu", {"hidden_act"});
  expect_refusal(config, "{", R"({"quantization_config": {},)", {"quantization_config", "--bits"});
  expect_refusal(config, R"(value_heads": 2)", R"(value_heads": 3)", {"num_key_value_heads is 3", "divide"});
  expect_refusal(config, R"(hidden_size": 16)", R"(hidden_size": 500000)", {"model.embed_tokens.weight", "500000"});
  expect_refusal(config, R"(layers": 2)", R"(layers": 1)", {"model.layers.1.", "not part of the model"});
  expect_refusal(config, R"(word_embeddings": true)", R"(word_embeddings": false)", {"lm_head.weight is missing"});
  expect_refusal("model/model.safetensors.index.json", "model-0", "../model-0", {"in the same folder"});
  expect_refusal(adapters, "{", R"({"use_dora": true,)", {"use_dora"});
  expect_refusal(adapters, "q_proj", "lm_head", {"'lm_head' cannot have an adapter"});
  expect_refusal(adapters, R"("r": 2)", R"("r": 3)", {"adapter_model.safetensors' is not for this model"});
  expect(machine.generate({"--dtype", "int8"}), 1, {"--dtype is 'int8'"});
  expect(machine.generate({"--bits", "3"}), 1, {"8 or 4"});
  machine.write("story.txt", "The keeper");
  expect(machine.run(finetune({})), 1, {"story.txt' has", "a sequence needs 25"});
  fs::remove(machine.path() / "model/model-00001-of-00002.safetensors");
  expect(machine.generate(), 1, {"model-00001-of-00002.safetensors"});
}

}  // namespace
}  // namespace reel::examples
