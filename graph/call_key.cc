#include "reel/graph/call_key.h"

#include <algorithm>
#include <bit>
#include <span>

#include "reel/core/default_device.h"
#include "reel/core/fail.h"

namespace reel::detail {
namespace {

// The first word of an item.
struct Header {
  uint64_t kind : 4;
  uint64_t argument : 20;
  uint64_t words : 40;  // How many follow.
};

// The second word of a tensor's item. Its shape follows.
struct TensorHeader {
  DType dtype;
  Device::Kind device_kind;
  uint16_t ordinal;
  uint32_t repeats;  // 0, or 1 more than the position at which this very tensor was first passed.
};

bool has_repeats(std::span<const Tensor* const> tensors) {
  for (size_t i = 1; i < tensors.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (&tensors[i]->node() == &tensors[j]->node()) return true;
    }
  }
  return false;
}

}  // namespace

// A view of one item in a key's words.
class CallKey::Item {
 public:
  explicit Item(const uint64_t* start) : header_(std::bit_cast<Header>(*start)), words_(start + 1, header_.words) {}

  Kind kind() const { return static_cast<Kind>(header_.kind); }
  size_t argument() const { return header_.argument; }
  std::span<const uint64_t> words() const { return words_; }
  const uint64_t* end() const { return words_.data() + words_.size(); }

  bool operator==(const Item& other) const {
    return kind() == other.kind() && std::ranges::equal(words_, other.words_);
  }

 private:
  Header header_;
  std::span<const uint64_t> words_;
};

void ArgumentTensors::keep_from(size_t first) {
  for (const Tensor*& tensor : std::span(list).subspan(first)) tensor = &copies.emplace_front(*tensor);
}

void CallKey::add_header(Kind kind, size_t words) {
  words_.emplace_back(std::bit_cast<uint64_t>(Header{static_cast<uint64_t>(kind), argument_count_, words}));
}

void CallKey::add_word(Kind kind, uint64_t word) {
  add_header(kind, 1);
  words_.push_back(word);
}

[[gnu::flatten]] void CallKey::add_tensor(ArgumentTensors& tensors, const Tensor& tensor) {
  const TensorSpec& spec = tensor.spec();
  add_header(Kind::tensor, 1 + spec.shape.size());
  words_.emplace_back(std::bit_cast<uint64_t>(
      TensorHeader{spec.dtype, spec.device.kind(), static_cast<uint16_t>(spec.device.ordinal()), 0}));
  for (const int64_t size : spec.shape) words_.emplace_back(size);
  tensors.list.emplace_back(&tensor);
}

void CallKey::add_variable(const Variable& variable) {
  add_word(Kind::variable, reinterpret_cast<uintptr_t>(variable.id()));
  variables_.push_back(variable);
}

void CallKey::add_text(std::string_view text) {
  const size_t words = (text.size() + 7) / 8;
  add_header(Kind::text, 1 + words);
  words_.push_back(text.size());
  for (size_t i = 0; i < words; ++i) words_.push_back(0);
  std::ranges::copy(text, reinterpret_cast<char*>(words_.end() - words));
}

// Records which arguments are the same tensor. A tape sees such arguments as one value, so a graph must too.
void CallKey::note_repeats(const ArgumentTensors& tensors) {
  if (tensors.list.size() > 16 || has_repeats(tensors.list)) mark_repeats(tensors);
}

[[gnu::noinline]] void CallKey::mark_repeats(const ArgumentTensors& tensors) {
  struct Use {
    const TensorNode* node;
    uint32_t position;
    uint64_t* word;
    auto operator<=>(const Use&) const = default;
  };
  std::vector<Use> uses;
  for (uint64_t* start = words_.begin(); start != words_.end(); start += 1 + Item(start).words().size()) {
    if (Item(start).kind() != Kind::tensor) continue;
    uses.push_back({&tensors.list[uses.size()]->node(), static_cast<uint32_t>(uses.size()), start + 1});
  }
  std::sort(uses.begin(), uses.end());
  for (const Use* first = nullptr; const Use& use : uses) {
    if (!first || first->node != use.node) {
      first = &use;
      continue;
    }
    auto header = std::bit_cast<TensorHeader>(*use.word);
    header.repeats = first->position + 1;
    *use.word = std::bit_cast<uint64_t>(header);
  }
}

std::string CallKey::name_of(const Item& item) const {
  const std::span<const uint64_t> words = item.words();
  switch (item.kind()) {
    case Kind::tensor: {
      const auto [dtype, device_kind, ordinal, repeats] = std::bit_cast<TensorHeader>(words[0]);
      if (repeats > 0) return message("the same tensor as tensor {} of the call", repeats - 1);
      const TensorSpec spec{{words.begin() + 1, words.end()}, {}, dtype, Device(device_kind, ordinal)};
      return spec.device == default_device() ? format_as(spec) : message("{} on {}", spec, spec.device);
    }
    case Kind::variable: {
      const auto number = [](const Variable& variable) { return reinterpret_cast<uintptr_t>(variable.id()); };
      const Variable& variable = *std::ranges::find(variables_, words[0], number);
      return message("the Variable of {} at {}", variable.spec(), variable.id());
    }
    case Kind::count: return message("a size of {}", words[0]);
    case Kind::integer: return std::to_string(static_cast<int64_t>(words[0]));
    case Kind::large_integer: return std::to_string(words[0]);
    case Kind::real: return message("{}", std::bit_cast<double>(words[0]));
    case Kind::text: break;
  }
  return message("{:?}", std::string_view(reinterpret_cast<const char*>(words.data() + 1), words[0]));
}

std::string CallKey::difference_from(const CallKey& earlier) const {
  const uint64_t *before = earlier.words_.begin(), *now = words_.begin();
  for (; types_ == earlier.types_ && now != words_.end(); before = Item(before).end(), now = Item(now).end()) {
    if (Item(before) == Item(now)) continue;
    return message("argument {} changed from {} to {}", Item(now).argument(), earlier.name_of(Item(before)),
                   name_of(Item(now)));
  }
  return "the C++ types of the arguments changed";
}

}  // namespace reel::detail
