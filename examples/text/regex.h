// Regular expressions over Unicode text, as tokenisers' files write them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace reel::examples {

class Regex {
 public:
  /// Throws if the pattern is not valid.
  explicit Regex(std::string_view pattern);

  /// Matches just `text`.
  static Regex literal(std::string_view text);

  /// Divides the whole text into matches and the stretches between them, and visits those that are not empty, in order.
  /// A run of bytes that are not UTF-8 is a stretch of its own.
  void divide(std::string_view text, const std::function<void(std::string_view part, bool is_match)>& visit) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace reel::examples
