// A tiny GPT-2, and what transformers makes of it. tools/reference/generate-models wrote the files.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "reel/io/numpy.h"
#include "reel/io/safetensors.h"
#include "tests/examples/machine.h"

namespace reel::testing {

inline constexpr const char* tiny = "tests/examples/reference/tiny_gpt2";
inline constexpr const char* expected_file = "tests/examples/reference/gpt2.safetensors";

inline Tensor expected(const std::string& name) { return io::load_safetensors(expected_file).at(name); }
inline std::string expected_text(const std::string& name) {
  return io::load_safetensors_metadata(expected_file).at(name);
}

// It has the folder "model", and "story.txt".
struct Gpt2Machine : Machine {
  Gpt2Machine() : Machine("gpt2") {
    copy(tiny, "model");
    write("story.txt", expected_text("story"));
  }

  void edit_weights(const std::function<void(StateDict&)>& change) const {
    StateDict weights = io::load_safetensors(path() / "model/model.safetensors");
    change(weights);
    io::save_safetensors(path() / "model/model.safetensors", weights);
  }

  examples::ProgramResult generate(const Arguments& more = {}) const {
    return run(Arguments{"generate", "--model", "model"} + more);
  }

  Tensor logits(const std::string& model) const {
    expect(run({"generate", "--model", model, "--prompt", expected_text("prompt"), "--save-logits", "logits.npy"}), 0);
    return io::load_npy(path() / "logits.npy");
  }
};

}  // namespace reel::testing
