#include "examples/jinja/template.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "examples/jinja/builtins.h"
#include "examples/jinja/scanner.h"
#include "reel/core/error.h"

namespace reel::examples::jinja {
namespace {

using Kind = Word::Kind;

// Evaluates as it parses. Code that must not run, such as a branch that is not taken, is parsed with `is_live_` off.
class Interpreter {
 public:
  Interpreter(std::string_view source, const Object& variables) : words_(scan(source)), scopes_{variables} {
    body();
    if (words_[at_].kind != Kind::end) unexpected();
  }

  std::string output;

 private:
  bool sees(std::string_view text, size_t ahead = 0) const {
    const Word& word = words_[std::min(at_ + ahead, words_.size() - 1)];
    return (word.kind == Kind::name || word.kind == Kind::symbol) && word.text == text;
  }

  bool accept(std::string_view text) { return sees(text) && ++at_ > 0; }

  void expect(std::string_view text) {
    if (!accept(text)) unexpected();
  }

  [[noreturn]] void unexpected() const {
    throw Error(fmt::format("this example does not support '{:.40}' after '{:.40}'", words_[at_].text,
                            words_[std::max<size_t>(at_, 1) - 1].text));
  }

  std::string name() {
    if (words_[at_].kind != Kind::name) unexpected();
    return words_[at_++].text;
  }

  // Parses a nested part, which runs only if `condition` holds.
  Value only_if(bool condition, Value (Interpreter::*part)()) {
    if (++depth_ > 100) throw Error("it is nested too deeply");
    const bool was_live = std::exchange(is_live_, is_live_ && condition);
    Value result = (this->*part)();
    is_live_ = was_live;
    --depth_;
    return result;
  }

  // Stops after the "{%" of a statement that is not its own, such as `endif`.
  Value body() {
    while (words_[at_].kind != Kind::end) {
      if (words_[at_].kind == Kind::text) {
        print(words_[at_++].text);
      } else if (accept("{{")) {
        print(expression());
        expect("}}");
      } else {
        expect("{%");
        if (accept("if")) {
          if_statement();
        } else if (accept("for")) {
          for_statement();
        } else if (accept("set")) {
          set_statement();
        } else if (!accept("generation") && !accept("endgeneration")) {  // These only label the assistant's text.
          break;
        }
        expect("%}");
      }
    }
    return {};
  }

  void print(const Value& value) {
    if (is_live_) output += value.text();
  }

  void if_statement() {
    bool is_settled = false;
    for (bool has_branch = true; has_branch; has_branch = accept("elif")) {
      const bool is_taken = only_if(!is_settled, &Interpreter::expression).is_true() && !is_settled;
      expect("%}");
      only_if(is_taken, &Interpreter::body);
      is_settled = is_settled || is_taken;
    }
    if (accept("else")) {
      expect("%}");
      only_if(!is_settled, &Interpreter::body);
    }
    expect("endif");
  }

  void for_statement() {
    List names{name()};
    while (accept(",")) names.emplace_back(name());
    expect("in");
    const Value source = disjunction();
    const List items = is_live_ && source.kind() != "undefined" ? source.list() : List();
    const size_t condition = at_;
    const auto enter = [&](const Value& item) {
      Object& scope = scopes_.emplace_back();
      for (int64_t i = 0; i < std::ssize(names); ++i)
        scope[names[i].string()] = names.size() == 1 ? item : element(item, i);
    };
    List kept;
    for (const Value& item : items) {
      enter(item);
      at_ = condition;
      if (!accept("if") || expression().is_true()) kept.push_back(item);
      scopes_.pop_back();
    }
    at_ = condition;
    if (accept("if")) only_if(false, &Interpreter::expression);
    expect("%}");

    const size_t start = at_;
    only_if(false, &Interpreter::body);
    for (int64_t i = 0, count = std::ssize(kept); i < count; ++i) {
      enter(kept[i]);
      scopes_.back()["loop"] = Object{{"index", i + 1},
                                      {"index0", i},
                                      {"revindex", count - i},
                                      {"revindex0", count - i - 1},
                                      {"first", i == 0},
                                      {"last", i == count - 1},
                                      {"length", count},
                                      {"previtem", i > 0 ? kept[i - 1] : Value()},
                                      {"nextitem", i + 1 < count ? kept[i + 1] : Value()}};
      at_ = start;
      only_if(true, &Interpreter::body);
      scopes_.pop_back();
    }
    expect("endfor");
  }

  void set_statement() {
    const std::string target = name(), member = accept(".") ? name() : "";
    expect("=");
    const Value value = expression();
    if (!is_live_) return;
    (member.empty() ? scopes_.back()[target] : look_up(target).object()[member]) = value;
  }

  Value look_up(const std::string& variable) const {
    for (const Object& scope : std::views::reverse(scopes_)) {
      if (const auto found = scope.find(variable); found != scope.end()) return found->second;
    }
    return is_function(variable) ? Value(true) : Value();  // Templates ask whether a function is defined.
  }

  // In `a if b else c`, the condition comes second. So `a` is first skipped, and then parsed again.
  Value expression() {
    const size_t start = at_;
    only_if(false, &Interpreter::disjunction);
    bool is_first = true;
    Value result;
    if (accept("if")) {
      is_first = only_if(true, &Interpreter::disjunction).is_true();
      if (accept("else")) result = only_if(!is_first, &Interpreter::expression);
    }
    if (!is_live_ || !is_first) return result;
    const size_t end = std::exchange(at_, start);
    result = only_if(true, &Interpreter::disjunction);
    at_ = end;
    return result;
  }

  Value disjunction() {
    Value result = conjunction();
    while (accept("or")) {
      const Value other = only_if(!result.is_true(), &Interpreter::conjunction);
      if (!result.is_true()) result = other;
    }
    return result;
  }

  Value conjunction() {
    Value result = negation();
    while (accept("and")) {
      const Value other = only_if(result.is_true(), &Interpreter::negation);
      if (result.is_true()) result = other;
    }
    return result;
  }

  Value negation() { return accept("not") ? Value(!only_if(true, &Interpreter::negation).is_true()) : comparison(); }

  Value combined(const std::string& operation, const Value& left, const Value& right) const {
    return is_live_ ? combine(operation, left, right) : Value();
  }

  Value comparison() {
    Value left = sum();
    if (sees("not") && sees("in", 1)) {
      at_ += 2;
      return combined("not in", left, sum());
    }
    for (const char* operation : {"==", "!=", "<", ">", "<=", ">=", "in"}) {
      if (accept(operation)) return combined(operation, left, sum());
    }
    return left;
  }

  Value chain(std::initializer_list<std::string_view> operations, Value (Interpreter::*operand)()) {
    Value result = (this->*operand)();
    while (std::ranges::any_of(operations, [&](std::string_view operation) { return sees(operation); })) {
      const std::string& operation = words_[at_++].text;
      result = combined(operation, result, (this->*operand)());
    }
    return result;
  }

  Value sum() { return chain({"+", "-"}, &Interpreter::concatenation); }
  Value concatenation() { return chain({"~"}, &Interpreter::product); }
  Value product() { return chain({"*", "/", "%"}, &Interpreter::filters); }

  Value filters() {
    Value result = accept("-") ? combined("-", int64_t{0}, accesses()) : accesses();
    while (sees("|") || sees("is")) {
      const bool is_test = words_[at_++].text == "is", is_negated = is_test && accept("not");
      const std::string function = name();
      const List given = accept("(") ? arguments(")") : List();
      if (is_live_)
        result = is_test ? passes(result, function, given) != is_negated : filtered(result, function, given);
    }
    return result;
  }

  Value accesses() {
    Value result = primary();
    while (sees(".") || sees("[")) {
      if (accept("[")) {
        result = subscript(result);
        continue;
      }
      expect(".");
      const std::string member = name();
      if (accept("(")) {
        const List given = arguments(")");
        if (is_live_) result = filtered(result, member, given);
      } else if (is_live_) {
        result = element(result, member);
      }
    }
    return result;
  }

  Value subscript(const Value& container) {
    const Value start = sees(":") ? Value() : expression();
    const bool is_slice = accept(":");
    const Value stop = is_slice && !sees("]") ? expression() : Value();
    expect("]");
    if (!is_live_) return {};
    return is_slice ? sliced(container, start, stop) : element(container, start);
  }

  // Parses up to the closing bracket. Only a function, which gives `keywords`, can have named arguments.
  List arguments(std::string_view closing, Object* keywords = nullptr) {
    List values;
    while (!accept(closing)) {
      if (sees("=", 1)) {
        const std::string keyword = name();
        if (is_live_ && !keywords) unexpected();
        expect("=");
        const Value value = expression();
        if (keywords) (*keywords)[keyword] = value;
      } else {
        values.push_back(expression());
      }
      if (!sees(closing)) expect(",");
    }
    return values;
  }

  Value mapping() {
    Object members;
    while (!accept("}")) {
      const std::string key = expression().text();
      expect(":");
      members[key] = expression();
      if (!sees("}")) expect(",");
    }
    return members;
  }

  Value primary() {
    if (words_[at_].kind == Kind::integer) return int64_t{std::stoi(words_[at_++].text)};
    if (words_[at_].kind == Kind::string) {
      std::string text;
      while (words_[at_].kind == Kind::string) text += words_[at_++].text;
      return text;
    }
    if (accept("[")) return arguments("]");
    if (accept("{")) return mapping();
    if (accept("(")) {
      const List values = arguments(")");
      return values.size() == 1 ? values[0] : values;
    }
    if (accept("true") || accept("True")) return true;
    if (accept("false") || accept("False")) return false;
    if (accept("none") || accept("None")) return nullptr;
    const std::string word = name();
    if (!accept("(")) return look_up(word);
    Object keywords;
    const List given = arguments(")", &keywords);
    return is_live_ ? call(word, given, keywords) : Value();
  }

  std::vector<Word> words_;
  size_t at_ = 0;
  std::vector<Object> scopes_;
  bool is_live_ = true;
  int depth_ = 0;
};

}  // namespace

std::string render(std::string_view source, const Object& variables) { return Interpreter(source, variables).output; }

}  // namespace reel::examples::jinja
