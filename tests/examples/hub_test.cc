// How a model's name leads to its files: in Hugging Face's cache, or from a stand-in for curl.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/examples/tiny_gpt2.h"

namespace reel::testing {
namespace {

namespace fs = std::filesystem;

TEST_CASE("a model's name finds it in Hugging Face's cache") {
  Gpt2Machine machine;
  fs::path cache = "home/.cache/huggingface/hub";
  SECTION("in its usual place") {}
  SECTION("under HF_HOME") {
    machine.variables = {"HF_HOME=~/big disk"};
    cache = "home/big disk/hub";
  }
  SECTION("at HF_HUB_CACHE") {
    machine.variables = {"HF_HUB_CACHE=" + machine.path().string() + "/models"};
    cache = "models";
  }
  SECTION("at HF_HUB_CACHE, for a user with no home") {
    machine.variables = {"HOME=", "HF_HUB_CACHE=" + machine.path().string() + "/models"};
    cache = "models";
  }
  const fs::path model = machine.write(cache / "models--openai-community--gpt2/refs/main", "607a").parent_path() / "..";
  fs::create_directory(model / "snapshots");
  fs::create_directory_symlink(machine.path() / "model", model / "snapshots/607a");
  expect(machine.run({"generate", "--prompt", expected_text("prompt"), "--tokens", "14"}), 0,
         {expected_text("greedy")});
}

TEST_CASE("a model that is not cached is downloaded, whole or not at all") {
  Gpt2Machine machine;
  machine.variables = {"HF_ENDPOINT=mirror://hub/"};
  machine.install("curl", R"(
    while [ "$1" != --output ]; do shift; done
    echo part >"$2"
    cp "$HOME/../model/${3#mirror://hub/someone/tiny/resolve/main/}" "$2" 2>/dev/null || { echo "error: 404"; exit 22; })");
  const Arguments command = {"generate", "--model", "someone/tiny", "--prompt", expected_text("prompt"),
                             "--tokens", "14"};
  const fs::path cached = machine.path() / "home/.cache/huggingface/assets/reel/someone--tiny";

  fs::rename(machine.path() / "model/model.safetensors", machine.path() / "aside");
  expect(machine.run(command), 1, {"model.safetensors: curl failed with status 22: error: 404", "--model FOLDER"});
  CHECK_FALSE(fs::exists(cached));
  CHECK_FALSE(fs::exists(cached.string() + ".partial"));
  fs::rename(machine.path() / "aside", machine.path() / "model/model.safetensors");

  machine.variables.emplace_back("HF_HUB_OFFLINE=1");
  expect(machine.run(command), 1, {"HF_HUB_OFFLINE"});
  machine.variables.pop_back();

  fs::remove(machine.path() / "model" / GENERATE("tokenizer.json", "vocab.json"));
  expect(machine.run(command), 0, {"Getting someone/tiny from mirror://hub,", expected_text("greedy")});
  fs::remove_all(machine.path() / "bin");
  expect(machine.run(command), 0, {expected_text("greedy")});
  expect(machine.run({"generate"}), 1, {"curl is not installed"});
  for (const std::string name : {"../up", "a/b/c", "./typo", "a b", "a?b", ""}) {
    expect(machine.run({"generate", "--model", name}), 1, {"neither a folder nor a name"});
  }
}

}  // namespace
}  // namespace reel::testing
