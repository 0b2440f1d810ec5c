#include "reel/graph/call_key.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "reel/core/default_device.h"
#include "reel/core/fail.h"

namespace reel::detail {

// How each kind of item is compared and named.
struct ItemFacts {
  using Item = CallKey::Item;

  static bool same(const TensorSpec& a, const TensorSpec& b) { return a.is_like(b); }
  static bool same(CallKey::SameAs a, CallKey::SameAs b) { return a.tensor == b.tensor; }
  static bool same(const Variable& a, const Variable& b) { return a.id() == b.id(); }
  static bool same(CallKey::Count a, CallKey::Count b) { return a.elements == b.elements; }
  static bool same(int64_t a, int64_t b) { return a == b; }
  static bool same(uint64_t a, uint64_t b) { return a == b; }
  static bool same(double a, double b) { return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b); }
  static bool same(const std::string& a, const std::string& b) { return a == b; }

  static bool same_item(const Item& a, const Item& b) {
    return a.value.index() == b.value.index() &&
           std::visit([&]<class T>(const T& value) { return same(value, std::get<T>(b.value)); }, a.value);
  }

  static std::string name(const TensorSpec& spec) {
    return spec.device == default_device() ? format_as(spec) : message("{} on {}", spec, spec.device);
  }
  static std::string name(CallKey::SameAs item) {
    return message("the same tensor as tensor {} of the call", item.tensor);
  }
  static std::string name(const Variable& variable) {
    return message("the Variable of {} at {}", variable.spec(), variable.id());
  }
  static std::string name(CallKey::Count count) { return message("a size of {}", count.elements); }
  static std::string name(int64_t number) { return std::to_string(number); }
  static std::string name(uint64_t number) { return std::to_string(number); }
  static std::string name(double number) { return message("{}", number); }
  static std::string name(const std::string& text) { return message("{:?}", text); }

  static std::string item_name(const Item& item) {
    return std::visit([](const auto& value) { return name(value); }, item.value);
  }
};

void CallKey::add_value(Value value) { items_.push_back({argument_count_, std::move(value)}); }

// A number that fits int64_t is stored as one, so that equal numbers compare equal whatever their C++ types.
void CallKey::add_unsigned(uint64_t number) {
  add_value(std::in_range<int64_t>(number) ? Value(static_cast<int64_t>(number)) : Value(number));
}

void CallKey::add_tensor(std::vector<Tensor>& tensors, const Tensor& tensor) {
  add_value(tensor.spec());
  tensors.push_back(tensor);
}

// Records which arguments are the same tensor. A tape sees such arguments as one value, so a graph must too.
void CallKey::note_repeats(const std::vector<Tensor>& tensors) {
  struct Use {
    const TensorNode* node;
    size_t position;
    Item* item;
    auto operator<=>(const Use&) const = default;
  };
  InlineVector<Use, 16> uses;
  for (Item& item : items_) {
    if (std::holds_alternative<TensorSpec>(item.value))
      uses.push_back({&tensors[uses.size()].node(), uses.size(), &item});
  }
  std::sort(uses.begin(), uses.end());
  for (const Use* first = nullptr; const Use& use : uses) {
    if (first && first->node == use.node) {
      use.item->value = SameAs{first->position};
    } else {
      first = &use;
    }
  }
}

bool CallKey::same_items(const CallKey& other) const {
  return std::ranges::equal(items_, other.items_, ItemFacts::same_item);
}

bool CallKey::operator==(const CallKey& other) const { return types_ == other.types_ && same_items(other); }

std::string CallKey::difference_from(const CallKey& earlier) const {
  const auto [before, now] = std::ranges::mismatch(earlier.items_, items_, ItemFacts::same_item);
  if (types_ != earlier.types_ || now == items_.end()) return "the C++ types of the arguments changed";
  return message("argument {} changed from {} to {}", now->argument, ItemFacts::item_name(*before),
                 ItemFacts::item_name(*now));
}

}  // namespace reel::detail
