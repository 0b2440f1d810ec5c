// argsort and searchsorted. Both work on keys, which are unsigned integers that sort in the same order as the elements.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <tuple>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/layout.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class T>
KeyOf<T> key_of(T x) {
  using Key = KeyOf<T>;
  constexpr int top = 8 * sizeof(T) - 1;
  if constexpr (std::is_unsigned_v<T>) {
    return x;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<Key>(x) ^ (Key{1} << top);
  } else {
    const auto bits = std::bit_cast<Key>(x + 0);  // -0 becomes 0.
    return std::isnan(x) ? ~Key{0} : bits ^ (-(bits >> top) | Key{1} << top);
  }
}

// Requests the inputs in the first of a few types T that holds their values, and returns `f(T{})`. With `wide`, T has 8
// bytes, since a key's position is stored in an integer of the key's size.
Kernel with_sortable_type(Specs& inputs, bool wide, const auto& f) {
  Kernel kernel;
  const auto prepare_in = [&]<class T>(T) {
    constexpr DType dtype = dtype_of<T>();
    if (!detail::holds(dtype, inputs[0].dtype) || (wide && sizeof(T) < 8)) return false;
    for (TensorSpec& input : inputs) input.dtype = dtype;
    kernel = f(T{});
    return true;
  };
  std::apply([&](auto... types) { (prepare_in(types) || ...); },
             std::tuple<int32_t, int64_t, uint64_t, float, double>());
  return kernel;
}

// Sorts contiguous rows. The threads divide the rows. If the rows are few and long, the threads divide each row
// instead.
template <class T>
class Sorter {
 public:
  Sorter(int64_t rows, int64_t length, SortAttrs attrs)
      : rows_(rows),
        length_(length),
        count_(attrs.count),
        flip_(attrs.descending ? ~Key{0} : 0),
        bits_(length < 4096 ? 8 : widest_digit),
        parts_(rows < usable_threads() && !selects() ? std::clamp<int64_t>(length / 32768, 1, usable_threads()) : 1),
        workers_(parts_ > 1 ? 1 : std::clamp<int64_t>(rows / grain_for(8 * length), 1, usable_threads())) {}

  size_t scratch_bytes() const { return workers_ * worker_bytes(); }

  void operator()(const Buffers& buffers) const {
    parallel_for(workers_, 1, [&](int64_t begin, int64_t end) {
      auto* items = reinterpret_cast<Item*>(static_cast<std::byte*>(buffers.scratch) + begin * worker_bytes());
      for (int64_t row = rows_ * begin / workers_; row < rows_ * end / workers_; ++row) {
        const T* x = buffers.input<T>(0) + row * length_;
        int64_t* order = buffers.output<int64_t>(0) + row * count_;
        if (selects()) {
          select(x, items, order);
        } else if (length_ <= short_row) {
          rank(x, order);
        } else {
          sort_by_digits(x, items, order);
        }
      }
    });
  }

 private:
  using Key = KeyOf<T>;
  struct Item {
    Key key, position;
    friend bool operator<(Item a, Item b) { return a.key < b.key || (a.key == b.key && a.position < b.position); }
  };
  static constexpr int64_t short_row = 48;
  static constexpr int widest_digit = 11;
  using Histogram = std::array<Key, 1 << widest_digit>;

  bool selects() const { return count_ <= length_ / 24; }
  size_t worker_bytes() const {
    return selects() ? 2 * count_ * sizeof(Item) + 64 : 2 * length_ * sizeof(Item) + parts_ * sizeof(Histogram);
  }

  // Sorts a short row. An element's place is the number of elements that come before it, which SIMD code counts without
  // branches.
  void rank(const T* x, int64_t* order) const {
    Key keys[short_row];
    for (int64_t i = 0; i < length_; ++i) keys[i] = key_of(x[i]) ^ flip_;
    for (int64_t i = 0; i < length_; ++i) {
      Key place = 0;
#pragma omp simd reduction(+ : place)
      for (int64_t j = 0; j < i; ++j) place += keys[j] <= keys[i];
#pragma omp simd reduction(+ : place)
      for (int64_t j = i + 1; j < length_; ++j) place += keys[j] < keys[i];
      if (place < static_cast<Key>(count_)) order[place] = i;
    }
  }

  // Finds the first few elements of a row. It collects up to twice as many as are wanted, and keeps the better half.
  // The worst of those is then the bar that later elements must beat.
  void select(const T* x, Item* items, int64_t* order) const {
    const Key flip = flip_;
    Item* end = items;
    int64_t next = 0;
    for (; next < 2 * count_; ++next) *end++ = {key_of(x[next]) ^ flip, static_cast<Key>(next)};
    while (next < length_) {
      std::nth_element(items, items + count_ - 1, end);
      const Key bar = items[count_ - 1].key;
      end = items + count_;
      for (const int64_t length = length_; next < length; ++next) {
        const Key key = key_of(x[next]) ^ flip;
        if (key >= bar) continue;
        if (end == items + 2 * count_) break;
        *end++ = {key, static_cast<Key>(next)};
      }
    }
    std::sort(items, end);
    for (int64_t i = 0; i < count_; ++i) order[i] = static_cast<int64_t>(items[i].position);
  }

  // Calls `f(part, begin, end)` for each part of a range.
  void for_each_part(int64_t size, const auto& f) const {
    parallel_for(parts_, 1, [&](int64_t first, int64_t last) {
      for (int64_t part = first; part < last; ++part) f(part, size * part / parts_, size * (part + 1) / parts_);
    });
  }

  // A radix sort, from the lowest digit up.
  void sort_by_digits(const T* x, Item* items, int64_t* order) const {
    Item* spare = items + length_;
    auto* histograms = reinterpret_cast<Histogram*>(spare + length_);
    for_each_part(length_, [&, flip = flip_](int64_t, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) items[i] = {key_of(x[i]) ^ flip, static_cast<Key>(i)};
    });
    for (size_t shift = 0; shift < 8 * sizeof(Key); shift += bits_) {
      if (distribute(items, spare, shift, histograms)) std::swap(items, spare);
    }
    for_each_part(count_, [&](int64_t, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) order[i] = static_cast<int64_t>(items[i].position);
    });
  }

  // Sorts the items by one digit. Returns false, and moves nothing, if that digit is the same in all items.
  bool distribute(const Item* from, Item* to, size_t shift, Histogram* histograms) const {
    const Key digits = Key{1} << bits_;
    const auto digit_of = [=](Item item) { return item.key >> shift & (digits - 1); };
    if (std::all_of(from, from + length_, [&](Item item) { return digit_of(item) == digit_of(*from); })) return false;
    for_each_part(length_, [=](int64_t part, int64_t begin, int64_t end) {
      std::fill_n(histograms[part].begin(), digits, 0);
      for (int64_t i = begin; i < end; ++i) ++histograms[part][digit_of(from[i])];
    });
    for (Key digit = 0, place = 0; digit < digits; ++digit) {
      for (Histogram& counts : std::span(histograms, parts_)) place += std::exchange(counts[digit], place);
    }
    for_each_part(length_, [=](int64_t part, int64_t begin, int64_t end) {
      for (const Item item : std::span(from + begin, from + end)) to[histograms[part][digit_of(item)]++] = item;
    });
    return true;
  }

  int64_t rows_, length_, count_;
  Key flip_;
  int bits_;
  int64_t parts_, workers_;
};

// Binary searches with no branch on the elements. Several take their steps together, so that their loads overlap.
template <int64_t Count, class T>
void find_places(const T* values, const T* sorted, int64_t length, bool right, int64_t* found) {
  std::array<KeyOf<T>, Count> keys;
  std::array<int64_t, Count> places{};
  for (int64_t i = 0; i < Count; ++i) keys[i] = key_of(values[i]);
  const auto step = [&](int64_t size) {
    for (int64_t i = 0; i < Count; ++i) {
      const KeyOf<T> key = key_of(sorted[places[i] + size - 1]);
      places[i] += -static_cast<int64_t>(right ? key <= keys[i] : key < keys[i]) & size;
    }
  };
  for (; length > 1; length -= length / 2) step(length / 2);
  if (length == 1) step(1);
  std::ranges::copy(places, found);
}

Kernel prepare_argsort(KernelRequest& request) {
  const auto attrs = request.attrs.as<SortAttrs>();
  TensorSpec& x = request.inputs[0];
  lay_out_sort(request.outputs[0], x, attrs.axis);
  const int64_t length = x.shape[attrs.axis];
  return with_sortable_type(request.inputs, length > UINT32_MAX, [&]<class T>(T) {
    const Sorter<T> sorter(x.size() / length, length, attrs);
    return Kernel{.run = sorter, .scratch_bytes = sorter.scratch_bytes(), .implementation = "radix sort"};
  });
}

Kernel prepare_searchsorted(KernelRequest& request) {
  for (TensorSpec& input : request.inputs) input.lay_out_row_major();
  const bool right = request.attrs.as<SearchAttrs>().right;
  const int64_t length = request.inputs[0].shape[-1];
  const int64_t per_row = request.outputs[0].shape[-1], count = request.outputs[0].size();
  return with_sortable_type(request.inputs, false, [&]<class T>(T) {
    auto run = [=](const Buffers& buffers) {
      parallel_for(count, grain_for(16), [&](int64_t begin, int64_t end) {
        for (int64_t row = begin / per_row, i = begin; i < end; ++row) {
          const T* sorted = buffers.input<T>(0) + row * length;
          const T* values = buffers.input<T>(1);
          auto* found = buffers.output<int64_t>(0);
          const int64_t last = std::min(end, (row + 1) * per_row);
          for (; i + 32 <= last; i += 32) find_places<32>(values + i, sorted, length, right, found + i);
          for (; i < last; ++i) find_places<1>(values + i, sorted, length, right, found + i);
        }
      });
    };
    return Kernel{.run = run, .implementation = "binary search"};
  });
}

}  // namespace

extern constinit const KernelTable sorting_kernels = {
    {&prim::argsort, prepare_argsort},
    {&prim::searchsorted, prepare_searchsorted},
};

}  // namespace reel::cpu
