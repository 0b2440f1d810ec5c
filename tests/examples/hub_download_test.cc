// A model's download, with the real curl, from a server that misbehaves.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <deque>
#include <map>

#include "tests/examples/tiny_gpt2.h"
#include "tests/examples/web_server.h"

namespace reel::testing {
namespace {

namespace fs = std::filesystem;

// It serves the folder "model" as someone/tiny, as a plain web server would unless it is given a commit.
struct Hub : Gpt2Machine {
  Hub() {
    for (const std::string program : {"curl", "sha1sum", "sha256sum"}) install(program, "exec " + program + R"( "$@")");
    variables = {"HF_ENDPOINT=" + server.url()};
  }

  std::string bytes_of(const std::string& file) const { return contents_of(path() / "model" / file); }

  std::string headers_with_tag(const std::string& script, const std::string& file, const std::string& name) const {
    const std::string line = examples::run_program({"sh", "-c", script, "sh", file}, path() / "model").output;
    return "X-Repo-Commit: " + commit + "\r\n" + name + ": \"" + line.substr(0, line.find(' ')) + "\"\r\n";
  }

  // As the Hub does: Git's hash for a small file, and for a large one its SHA-256 and a redirection.
  std::string headers_for(const std::string& file) const {
    if (commit.empty()) return "";
    if (file.ends_with(".safetensors")) return headers_with_tag(R"(sha256sum "$1")", file, "X-Linked-ETag");
    return headers_with_tag(R"sh((printf 'blob %s\0' "$(wc -c <"$1")"; cat "$1") | sha1sum)sh", file, "ETag");
  }

  std::string answer(const std::string& request) {
    const std::string file = fs::path(request).filename();
    if (std::deque<std::string>& next = faults[file]; !next.empty()) {
      std::string fault = std::move(next.front());
      next.pop_front();
      return fault;
    }
    if (!fs::exists(path() / "model" / file)) return reply(404, "<html>");
    if (request.starts_with("/store/")) return reply(200, bytes_of(file), "ETag: \"" + std::string(64, 'f') + "\"\r\n");
    if (commit.empty() || !file.ends_with(".safetensors")) return reply(200, bytes_of(file), headers_for(file));
    return reply(302, "", headers_for(file) + "Location: /store/" + file + "\r\n");
  }

  examples::ProgramResult generate_by_name() const {
    return run({"generate", "--model", "someone/tiny", "--prompt", expected_text("prompt"), "--tokens", "14"});
  }

  void expect_nothing_kept(std::initializer_list<std::string_view> parts) const {
    expect(generate_by_name(), 1, parts);
    CHECK_FALSE(fs::exists(cached));
    CHECK_FALSE(fs::exists(cached.string() + ".partial"));
  }

  std::string commit;
  std::map<std::string, std::deque<std::string>> faults;  // The first replies for each file.
  fs::path cached = path() / "home/.cache/huggingface/assets/reel/someone--tiny";
  WebServer server{[this](const std::string& request) { return answer(request); }};
};

TEST_CASE_METHOD(Hub, "a download keeps no page, empty reply or cut file, and names the cause") {
  const auto always = [&](const std::string& file, const std::string& bytes) { faults[file].assign(5, bytes); };
  const std::string weights = bytes_of("model.safetensors");
  always("config.json", reply(200, "\n<!DOCTYPE html><title>Log in</title>"));
  expect_nothing_kept({"config.json: the server sent a web page", "--model FOLDER"});
  always("config.json", reply(200, ""));
  expect_nothing_kept({"config.json: the server sent an empty file"});
  always("config.json", reply(202, "", "Retry-After: 0\r\n"));
  expect_nothing_kept({"status 202", "busy", "5 attempts"});
  always("config.json", reply(401, "", "X-Error-Message: Gated\r\n"));
  expect_nothing_kept({"status 401", "Gated", "login"});
  faults.clear();
  always("model.safetensors", reply_without_length(200, weights.substr(0, weights.size() - 1)));
  expect_nothing_kept({"model.safetensors: the reply has no length", "cut short"});

  fs::remove(path() / "model/tokenizer.json");
  const std::string merges = bytes_of("merges.txt");
  always("merges.txt", reply_without_length(200, merges.substr(0, merges.rfind('\n', merges.size() - 2) + 1)));
  expect_nothing_kept({"tokenizer.json: the server answered with status 404", "merges.txt' is cut short"});
}

TEST_CASE_METHOD(Hub, "a download tries again after a busy server or a cut, and takes all files of one revision") {
  commit = std::string(40, 'a');
  const std::string weights = bytes_of("model.safetensors");
  std::string flipped = weights;
  flipped.back() ^= 1;
  faults["config.json"] = {reply(429, "", "Retry-After: 0\r\n"), reply(503, "<html>", "Retry-After: 0\r\n"), ""};
  faults["tokenizer.json"] = {reply(200, "{}", headers_for("tokenizer.json")), reply_without_length(200, "{")};
  faults["model.safetensors"] = {reply(200, weights).substr(0, 2000),
                                 reply(200, flipped, headers_for("model.safetensors"))};
  expect(generate_by_name(), 0, {"status 429", "status 503", "connection broke", "checksum", expected_text("greedy")});
  CHECK((contents_of(cached / "model.safetensors") == weights));
  CHECK(std::distance(fs::directory_iterator(cached), {}) == 3);
  const std::vector<std::string> requests = server.take_requests();
  CHECK(std::ranges::count(requests, "/someone/tiny/resolve/main/config.json") == 4);
  CHECK(std::ranges::count(requests, "/someone/tiny/resolve/" + commit + "/tokenizer.json") == 3);
  CHECK(std::ranges::count(requests, "/someone/tiny/resolve/" + commit + "/model.safetensors") == 3);

  fs::remove_all(cached);
  faults["model.safetensors"] = {reply(200, weights, "X-Repo-Commit: " + std::string(40, 'b') + "\r\n")};
  expect_nothing_kept({"model.safetensors: it is of revision bbbb"});
}

TEST_CASE_METHOD(Hub, "a damaged file in the cache is replaced, and what a killed download left is removed") {
  fs::remove(path() / "model/tokenizer.json");
  expect(generate_by_name(), 0, {expected_text("greedy")});
  const std::string file = GENERATE("config.json", "merges.txt", "model.safetensors"), sound = bytes_of(file);
  for (const std::string& damaged : {std::string(), std::string("<html>\n"), sound.substr(0, sound.size() / 2)}) {
    write(cached / file, damaged);
    expect(generate_by_name(), 0, {"The cached copy cannot be used", file, expected_text("greedy")});
    CHECK((contents_of(cached / file) == sound));
  }
  server.take_requests();
  write(cached.string() + ".partial/model.safetensors", "half");
  expect(generate_by_name(), 0, {expected_text("greedy")});
  CHECK(server.take_requests().empty());
  CHECK_FALSE(fs::exists(cached.string() + ".partial"));
}

}  // namespace
}  // namespace reel::testing
