// Runs the example on a tiny made-up data set.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <string_view>

#include "tests/examples/machine.h"
#include "tests/examples/web_server.h"

using namespace reel::examples;
using namespace reel::testing;
namespace fs = std::filesystem;

namespace {

constexpr size_t image_bytes = size_t{28} * 28;

class FashionMachine : public Machine {
 public:
  FashionMachine() : Machine("fashion_mnist") {}

  // An image of class k has a white band over the rows 7k to 7k + 6. The last of the four test labels is wrong.
  void write_dataset(const fs::path& folder, bool gzip) const {
    const auto write_file = [&](const std::string& name, const std::string& bytes) {
      write(folder / (gzip ? name + ".gz" : name), gzip ? gzipped(bytes) : bytes);
    };
    for (const auto& [split, count] : {std::pair{"train", 42U}, std::pair{"t10k", 4U}}) {
      std::string images = idx_header(0x08, {count, 28, 28});
      std::string labels = idx_header(0x08, {count});
      for (size_t i = 0; i < count; ++i) {
        images +=
            std::string(image_bytes, 0).replace(i % 4 * image_bytes / 4, image_bytes / 4, image_bytes / 4, '\xff');
        labels += static_cast<char>(count == 4 && i == 3 ? 0 : i % 4);
      }
      write_file(split + std::string("-images-idx3-ubyte"), images);
      write_file(split + std::string("-labels-idx1-ubyte"), labels);
    }
  }

  fs::path cache() const { return path() / "home/.cache/reel/datasets"; }
};

// What a run prints, but for the epochs' times.
std::string without_times(const ProgramResult& result) {
  std::string text = result.output;
  for (size_t at = 0; (at = text.find(", trained in ", at)) != std::string::npos;) {
    text.erase(at, text.find('\n', at) - at);
  }
  return text;
}

}  // namespace

TEST_CASE("the example learns, and reports plain lines when its output is not a terminal") {
  const FashionMachine machine;
  machine.write_dataset("my data; $(x)", false);
  const ProgramResult result = machine.run({"--data", "my data; $(x)", "--epochs", "4", "--batch-size", "4"});
  expect(result, 0,
         {"epoch 1/4: step 11/11, loss ", "epoch 4/4: step 11/11", "epoch 4/4: accuracy 0.7500, trained in "});
  CHECK(result.output.ends_with("\ntest accuracy: 0.7500\n"));
  CHECK(result.output.find_first_of("\r\x1b") == std::string::npos);
}

TEST_CASE("traced and eager training agree in every epoch, with a short last batch") {
  const FashionMachine machine;
  machine.write_dataset("data", false);
  const ProgramResult traced = machine.run({"--data", "data", "--epochs", "3", "--batch-size", "16"});
  const ProgramResult eager = machine.run({"--data", "data", "--epochs", "3", "--batch-size", "16", "--eager"});
  INFO(traced.output << eager.output);
  REQUIRE(figures(eager, ": accuracy ").size() == 3);
  CHECK(figures(traced, ": accuracy ") == figures(eager, ": accuracy "));
  CHECK(figures(traced, "test accuracy: ") == std::vector{figures(eager, ": accuracy ").back()});

  const std::vector<double> traced_losses = figures(traced, "loss "), eager_losses = figures(eager, "loss ");
  REQUIRE(eager_losses.size() == 9);
  REQUIRE(traced_losses.size() == 9);
  for (size_t step = 0; step < 9; ++step) CHECK(std::abs(traced_losses[step] - eager_losses[step]) < 1e-3);
}

TEST_CASE("the seed decides the run, and gzip does not") {
  const FashionMachine machine;
  machine.write_dataset("plain", false);
  machine.write_dataset("packed", true);
  const ProgramResult first = machine.run({"--data", "plain", "--seed", "1", "--threads", "1"});
  expect(first, 0, {"epoch 2/2: step 1/1"});
  CHECK(without_times(machine.run({"--data", machine.path() / "packed", "--seed", "1", "--threads", "1"})) ==
        without_times(first));
  CHECK(without_times(machine.run({"--data", "plain", "--seed", "2", "--threads", "1"})) != without_times(first));
}

TEST_CASE("a run that Ctrl-C stopped resumes to the same bits, and a complete one is only evaluated") {
  const FashionMachine machine;
  machine.write_dataset("data", false);
  const Arguments command = {"--data", "data", "--epochs", "2", "--batch-size", "4"};
  expect_exact_resumption(machine, command);
  expect(machine.run(command + Arguments{"--checkpoint", "resumed"}), 0, {"Nothing is left", "test accuracy: 0.7500"});
}

TEST_CASE("bad options get a message that names them") {
  const FashionMachine machine;
  expect(machine.run({"--help"}), 0, {"--data", "--epochs", "--batch-size", "--seed", "--threads", "--eager"});
  expect(machine.run({"--epochs", "two"}), 2, {"--epochs", "'two' is not a whole number"});
  expect(machine.run({"--epochs", "1.5"}), 2, {"--epochs", "'1.5'"});
  expect(machine.run({"--batch-size", "0"}), 2, {"--batch-size", "'0'"});
  expect(machine.run({"--seed", "-1"}), 2, {"--seed", "'-1'"});
  expect(machine.run({"--threads", "5000"}), 2, {"--threads", "1024"});
  expect(machine.run({"--epoch-count", "3"}), 2, {"--epoch-count"});
}

TEST_CASE("bad data gets a message that names the file, before any training") {
  const FashionMachine machine;
  machine.write_dataset("data", false);
  const auto expect_failure = [&](std::initializer_list<std::string_view> parts) {
    const ProgramResult result = machine.run({"--data", "data"});
    expect(result, 1, parts);
    CHECK(result.output.starts_with("fashion_mnist: "));
  };
  const fs::path images = "data/t10k-images-idx3-ubyte";
  const fs::path labels = "data/t10k-labels-idx1-ubyte";
  SECTION("no folder") {
    fs::remove_all(machine.path() / "data");
    expect_failure({"/data' is not a folder"});
  }
  SECTION("no file") {
    fs::remove(machine.path() / labels);
    expect_failure({"t10k-labels-idx1-ubyte.gz"});
  }
  SECTION("a truncated file") {
    fs::resize_file(machine.path() / images, 100);
    expect_failure({images.native(), "only 84"});
  }
  SECTION("images of another size") {
    machine.write(images, idx_header(0x08, {4, 1, 1}) + "abcd");
    expect_failure({images.native(), "u8[4, 1, 1]", "28"});
  }
  SECTION("no images") {
    machine.write(images, idx_header(0x08, {0, 28, 28}));
    expect_failure({images.native(), "one or more"});
  }
  SECTION("too few labels") {
    machine.write(labels, idx_header(0x08, {3}) + "\1\2\3");
    expect_failure({labels.native(), "u8[3]", "4 images"});
  }
  SECTION("a label that is no class") {
    machine.write(labels, idx_header(0x08, {4}) + "\1\2\3\x0a");
    expect_failure({labels.native(), "label 10"});
  }
}

TEST_CASE("an installed copy is used where it lies") {
  const FashionMachine machine;
  machine.write_dataset("share/datasets/fashion-mnist", true);
  expect(machine.run({}), 0, {"test accuracy: "});
  CHECK_FALSE(fs::exists(machine.cache()));
}

TEST_CASE("Debian's package fills the cache, which then serves later runs") {
  const FashionMachine machine;
  machine.write_dataset("home/package/usr/share/datasets/fashion-mnist", true);
  machine.install("dpkg", R"sh([ "$1 $(cat "$2")" = "-x dataset-fashion-mnist" ] && cp -r "$HOME/package" "$3")sh");
  SECTION("with the system's package lists") {
    machine.install("apt-get", R"([ "$1" = download ] && echo "$2" >data.deb)");
  }
  SECTION("with none, and one repository that cannot be updated") {
    machine.install("apt-get", R"(
      for argument; do
        case $argument in
          --option=Dir::State::Lists=*) lists=${argument##*=} ;;
          update) [ -d "$lists/partial" ] && touch "$lists/main"; exit 100 ;;
        esac
      done
      [ -n "$lists" ] && [ -e "$lists/main" ] && echo "$argument" >data.deb)");
  }
  SECTION("after a download that was interrupted") {
    machine.install("apt-get", R"(echo "$2" >data.deb)");
    machine.write(machine.cache() / "fashion-mnist.partial/half.deb", "");
    machine.write(machine.cache() / "fashion-mnist/train-images-idx3-ubyte", "");
  }
  SECTION("in place of a damaged copy") {
    machine.install("apt-get", R"(echo "$2" >data.deb)");
    machine.write_dataset(machine.cache() / "fashion-mnist", false);
    fs::resize_file(machine.cache() / "fashion-mnist/t10k-images-idx3-ubyte", 100);
  }
  expect(machine.run({}), 0, {"Debian's package", "test accuracy: "});
  CHECK_FALSE(fs::exists(machine.cache() / "fashion-mnist.partial"));
  fs::remove_all(machine.path() / "bin");
  expect(machine.run({}), 0, {"test accuracy: "});
}

TEST_CASE("the publisher is the next source, and its files must have the right checksums") {
  const FashionMachine machine;
  machine.write_dataset("home/site", true);
  std::vector<std::string> faults = {reply(200, "<html>")};
  const WebServer site([&](const std::string& path) {
    if (faults.empty()) return reply(200, contents_of(machine.path() / ("home/site" + path)));
    std::string fault = std::move(faults.back());
    faults.pop_back();
    return fault;
  });
  // The real curl, with the server in the publisher's place.
  machine.install("curl", "site=" + site.url() + R"(
    for word; do
      shift
      case $word in *://*) word=$site/${word##*/} ;; esac
      set -- "$@" "$word"
    done
    exec curl "$@")");
  for (const std::string program : {"gzip", "sha256sum"}) machine.install(program, "exec " + program + R"( "$@")");
  expect(machine.run({}), 1, {"apt-get is not installed", "train-images-idx3-ubyte.gz: the server sent a web page"});
  expect(machine.run({}), 1, {"train-images-idx3-ubyte.gz: it has the wrong checksum"});
  CHECK_FALSE(fs::exists(machine.cache() / "fashion-mnist"));

  machine.install("sha256sum", R"(
    case $1 in
      train-images*) echo c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888 ;;
      train-labels*) echo bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9 ;;
      t10k-images*) echo 5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b ;;
      t10k-labels*) echo 0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34 ;;
    esac)");
  faults = {reply(503, "", "Retry-After: 0\r\n"), reply(202, "", "Retry-After: 0\r\n"),
            reply_without_length(200, machine.read("home/site/train-images-idx3-ubyte.gz").substr(0, 50))};
  expect(machine.run({}), 0, {"its publisher", "cut short", "status 202", "status 503", "test accuracy: "});
}

TEST_CASE("when no source works, the message says why and what to do, and nothing is left behind") {
  const FashionMachine machine;
  machine.install("apt-get", "echo Reading package lists...; echo E: Unable to locate package >&2; exit 100");
  machine.install("curl", "echo Could not resolve host >&2; exit 6");
  expect(machine.run({}), 1, {"status 100: E: Unable to locate package", "Could not resolve host", "--data DIR"});
  CHECK_FALSE(fs::exists(machine.cache() / "fashion-mnist"));
  CHECK_FALSE(fs::exists(machine.cache() / "fashion-mnist.partial"));
}

TEST_CASE("two ranks learn what one does, and a run goes on with another number of them") {
  FashionMachine machine;
  machine.write_dataset("data", false);
  const Arguments command{"--data", "data", "--batch-size", "6", "--print-every", "1", "--epochs", "2"};
  const ProgramResult alone = machine.run(command);
  machine.ranks = 2;
  const ProgramResult together = machine.run(command + Arguments{"--checkpoint", "run", "--log-dir", "logs"});
  expect(together, 0);
  // The losses differ, since a batch norm sees only its rank's examples. GPT-2's test compares them.
  CHECK(figures(together, "loss ").size() == 14);
  CHECK(figures(together, "test accuracy: ") == figures(alone, "test accuracy: "));
  CHECK(std::distance(fs::directory_iterator(machine.path() / "logs"), {}) == 1);

  machine.ranks = 3;
  expect(machine.run({"--data", "data", "--batch-size", "6", "--epochs", "3", "--checkpoint", "run"}), 0,
         {"after step 14 of 21", "epoch 3/3: accuracy"});
}
