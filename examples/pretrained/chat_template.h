// The form in which a model expects a conversation.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "examples/jinja/template.h"
#include "examples/text/tokenizer.h"

namespace reel::examples {

struct Message {
  std::string role;  ///< "system", "user" or "assistant".
  std::string content;
};

class ChatTemplate {
 public:
  /// Reads the folder's chat_template.jinja, or else the template in its tokenizer_config.json.
  explicit ChatTemplate(const std::filesystem::path& folder);

  /// The tokens after which the assistant's reply comes. A message's content never makes a special token.
  std::vector<int64_t> prompt(const std::vector<Message>& messages, const Tokenizer& tokenizer) const;

  /// The tokeniser's own end of a text, such as "<|im_end|>". It may be empty.
  std::string end_of_text() const;

 private:
  std::filesystem::path file_;
  std::string source_;
  jinja::Object special_tokens_;
};

}  // namespace reel::examples
