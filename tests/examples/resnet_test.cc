// The resnet example on narrow models. The expected values are timm's; tools/reference/generate-models wrote them.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "examples/pretrained/resnet.h"
#include "examples/support/files.h"
#include "tests/examples/machine.h"
#include "tests/examples/pictures.h"
#include "tests/support/expect.h"

namespace reel::examples {
namespace {

using namespace reel::testing;
namespace fs = std::filesystem;

constexpr const char* reference = "tests/examples/reference/";
constexpr Tolerance rounding{.absolute = 1e-4};

StateDict expected() { return io::load_safetensors(fs::path(reference) / "resnet.safetensors"); }

// It has the folders "model" and "pets".
struct ResNetMachine : Machine {
  explicit ResNetMachine(const std::string& model = "tiny_resnet18") : Machine("resnet") {
    for (const fs::path& file : fs::directory_iterator(reference + model)) {
      write("model" / file.filename(), read_file(file));
    }
    for (const auto& [name, file] : expected()) {
      if (name.starts_with("file.")) write("pets/" + name.substr(5), as_bytes(file));
    }
  }

  ProgramResult classify(const Arguments& more) const {
    return run(Arguments{"classify", "pets/cats/0.png", "pets/dogs/1.jpg", "pets/cats/2.jpg", "pets/dogs/3.jpg"} +
               more);
  }

  Tensor logits(const Arguments& more) const {
    expect(classify(more + Arguments{"--save-logits", "logits.npy"}), 0);
    return io::load_npy(path() / "logits.npy");
  }
};

Arguments finetune(const Arguments& more = {}) {
  return Arguments{"finetune", "pets", "--model", "model", "--output", "tuned"} + more;
}

TEST_CASE("ResNet-18 and ResNet-50 have the published numbers of parameters") {
  const auto count = [](const ResNet& model) {
    int64_t total = 0;
    for (const Variable& parameter : model.parameters()) total += parameter.size();
    return total;
  };
  CHECK(count(resnet18()) == 11'689'512);
  CHECK(count(resnet50()) == 25'557'032);
}

TEST_CASE("the logits, and ten steps of fine-tuning, are those of timm") {
  const std::string model = GENERATE("tiny_resnet18", "tiny_resnet50");
  const Arguments mode = GENERATE(Arguments{}, Arguments{"--eager"});
  CAPTURE(model, mode);
  const ResNetMachine machine(model);
  const StateDict timm = expected();
  expect_close(machine.logits(mode + Arguments{"--model", "model"}), timm.at(model + ".logits"), rounding);
  for (const auto& [kind, flags] : {std::pair{".whole", mode}, std::pair{".frozen", mode + Arguments{"--freeze"}}}) {
    const ProgramResult result = machine.run(finetune({"--epochs", "10", "--learning-rate", "0.005",
                                                       "--no-augmentation", "--print-every", "1", "--overwrite"}) +
                                             flags);
    expect(result, 0, {"4 pictures of 2 classes"});
    expect_close(from_vector(figures(result, "loss ")).astype(DType::f32), timm.at(model + kind + ".losses"), rounding);
    expect_close(machine.logits({"--model", "tuned"}), timm.at(model + kind + ".logits"), Tolerance{.absolute = 1e-3});
  }
}

TEST_CASE("fine-tuning with random crops on workers resumes to the same bits") {
  expect_exact_resumption(ResNetMachine(), finetune({"--epochs", "10", "--batch-size", "3", "--overwrite"}));
}

TEST_CASE("a folder as people keep it is learnt, and the new model names its classes") {
  const ResNetMachine machine;
  machine.write("test/dogs \"&\" wolves/1.jpg", machine.read("pets/dogs/1.jpg"));
  machine.write("pets/dogs \"&\" wolves/summer/ONE.JPEG", machine.read("pets/dogs/1.jpg"));
  machine.write("pets/dogs \"&\" wolves/really a jpeg.png", machine.read("pets/dogs/3.jpg"));
  fs::remove_all(machine.path() / "pets/dogs");
  for (const char* litter : {"cats/._0.png", "cats/Thumbs.db", ".git/a.png", "__MACOSX/a.png", "notes/a.txt"}) {
    machine.write(std::string("pets/") + litter, "litter");
  }
  expect(
      machine.run(finetune({"--epochs", "30", "--learning-rate", "0.05", "--no-augmentation", "--validation", "test"})),
      0, {"4 pictures of 2 classes", "left out: 2, such as", "epoch 30/30: validation accuracy 1.0000"});
  expect(machine.run({"classify", "test/dogs \"&\" wolves/1.jpg", "pets/cats/0.png", "--model", "tuned", "--top", "1"}),
         0, {"class 1: dogs \"&\" wolves\n" + machine.path().string() + "/pets/cats/0.png\n", "class 0: cats\n"});
}

TEST_CASE("class names come from a file, or for a published ImageNet model from the Hub") {
  ResNetMachine machine;
  machine.write("names.txt", "a\r\nb\r\nc\r\nd\r\ne\r\nf\r\ng\r\n\r\n");
  expect(machine.classify({"--model", "model", "--labels", "names.txt", "--top", "99"}), 0, {"class 6: g\n"});
  machine.write("names.txt", "a\nb");
  expect(machine.classify({"--model", "model", "--labels", "names.txt"}), 1, {"names 2 classes", "has 7"});

  ResNetFolder folder(machine.path() / "model");
  folder.config.classes = 1000;
  const ResNet model(folder.config);
  model.fc.bias->assign(1000 * one_hot(tensor(281), 1000));
  const fs::path site = machine.path() / "home/site";
  fs::create_directories(site / "timm/resnet18.a1_in1k/resolve/main");
  io::save_safetensors(site / "timm/resnet18.a1_in1k/resolve/main/model.safetensors", model.state_dict());
  std::string config = machine.read("model/config.json"), names;
  machine.write(site / "timm/resnet18.a1_in1k/resolve/main/config.json",
                config.replace(config.find(": 7"), 3, ": 1000"));
  machine.variables = {"HF_ENDPOINT=" + site.string()};
  machine.install("curl", R"(while [ "$1" != --output ]; do shift; done; cp "$3" "$2")");
  expect(machine.classify({}), 0, {"--labels FILE", "100.0%  class 281\n"});

  for (int i = 0; i < 1000; ++i) names += '"' + std::to_string(i) + (i == 281 ? R"(": "tabby",)" : R"(": "other",)");
  machine.write(site / "microsoft/resnet-50/resolve/main/config.json", R"({"id2label": {)" + names + R"("": ""}})");
  expect(machine.classify({}), 0, {"100.0%  class 281: tabby\n"});
}

TEST_CASE("bad pictures, folders and models get a message that names them") {
  const ResNetMachine machine;
  expect(machine.run({"classify", "--model", "model"}), 2, {"FILE"});
  expect(machine.run({"classify", "absent.jpg", "--model", "model"}), 1, {"absent.jpg", "No such file"});
  expect(machine.run({"finetune", "pets/cats", "--model", "model", "--output", "tuned"}), 1, {"subfolder"});
  expect(machine.run(finetune({"--validation", "."})), 1, {"/pets' is no class"});
  machine.write("pets/dogs/3.jpg", machine.read("pets/dogs/3.jpg").substr(0, 700));
  machine.write("test/cats/cut.png", machine.read("pets/cats/0.png").substr(0, 100));
  const ProgramResult cut = machine.run(finetune({"--validation", "test", "--batch-size", "1", "--print-every", "1"}));
  expect(cut, 1, {"2 of 5 pictures cannot be read", "dogs/3.jpg", "Premature end", "cats/cut.png"});
  CHECK(figures(cut, "loss ").empty());
  machine.write("pets/dogs/3.jpg", "<html>");
  expect(machine.run(finetune()), 1, {"dogs/3.jpg", "neither a JPEG nor a PNG"});
  machine.write("model/config.json", R"({"architecture": "vit_base"})");
  expect(machine.run({"classify", "pets/cats/0.png", "--model", "model"}), 1, {"config.json", "vit_base"});
}

}  // namespace
}  // namespace reel::examples
