#include "examples/pretrained/chat_template.h"

#include <fmt/format.h>

#include "examples/pretrained/json_file.h"
#include "examples/support/files.h"
#include "reel/core/error.h"

namespace reel::examples {

namespace fs = std::filesystem;

ChatTemplate::ChatTemplate(const fs::path& folder) : file_(folder / "tokenizer_config.json") {
  if (fs::exists(file_)) {
    const JsonFile config(file_);
    for (const std::string name : {"bos_token", "eos_token", "pad_token", "unk_token"}) {
      const std::string at = config.has_string("/" + name) ? "/" + name : fmt::format("/{}/content", name);
      if (config.has(at)) special_tokens_[name] = config.get<std::string>(at);
    }
    if (config.has_string("/chat_template")) {
      source_ = config.get<std::string>("/chat_template");
    } else {
      for (const std::string& at : config.elements("/chat_template")) {
        if (config.get<std::string>(at + "/name") == "default") source_ = config.get<std::string>(at + "/template");
      }
    }
  }
  if (const fs::path own_file = folder / "chat_template.jinja"; fs::exists(own_file)) {
    file_ = own_file;
    source_ = read_text(file_);
  }
  if (source_.empty()) {
    throw Error(
        fmt::format("'{}' has no chat template, in chat_template.jinja or in tokenizer_config.json; choose a "
                    "model that was trained to chat, or use generate",
                    folder.string()));
  }
}

std::vector<int64_t> ChatTemplate::prompt(const std::vector<Message>& messages, const Tokenizer& tokenizer) const {
  jinja::List quoted;
  for (const auto& [role, content] : messages) {
    quoted.emplace_back(jinja::Object{{"role", role}, {"content", Tokenizer::quote(content)}});
  }
  jinja::Object variables = special_tokens_;
  variables.insert({{"messages", quoted}, {"add_generation_prompt", true}, {"tools", nullptr}, {"documents", nullptr}});
  try {
    return tokenizer.encode_quoted(jinja::render(source_, variables));
  } catch (const Error& error) {
    throw Error(fmt::format("the chat template in '{}': {}", file_.string(), error.what()));
  }
}

std::string ChatTemplate::end_of_text() const {
  const auto found = special_tokens_.find("eos_token");
  return found == special_tokens_.end() ? "" : found->second.text();
}

}  // namespace reel::examples
