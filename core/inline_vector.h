// A vector that keeps its first few elements inside itself, so that shapes and argument lists need no allocation.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

namespace reel {

/// The part of std::vector's interface that Reel uses. It goes to the heap beyond `N` elements.
template <class T, size_t N>
class InlineVector {
 public:
  using value_type = T;

  InlineVector() noexcept {
    if constexpr (std::is_trivially_copyable_v<T>) std::memset(buffer_, 0, sizeof buffer_);  // It is copied whole.
  }
  InlineVector(std::initializer_list<T> values) : InlineVector(values.begin(), values.end()) {}
  explicit InlineVector(size_t count, const T& value = T()) : InlineVector() { resize(count, value); }
  template <std::input_iterator It>
  InlineVector(It first, It last) : InlineVector() {
    for (; first != last; ++first) emplace_back(*first);
  }
  InlineVector(const InlineVector& other) : InlineVector() { copy_from(other); }
  InlineVector(InlineVector&& other) noexcept : InlineVector() { take_from(other); }
  ~InlineVector() { release(); }

  InlineVector& operator=(const InlineVector& other) {
    if (this != &other) {
      clear();
      copy_from(other);
    }
    return *this;
  }
  InlineVector& operator=(InlineVector&& other) noexcept {
    if (this != &other) {
      release();
      take_from(other);
    }
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ == capacity_) [[unlikely]] {
      T value(std::forward<Args>(args)...);  // The arguments may refer to elements that are about to move.
      reserve(2 * size());
      return append(std::move(value));
    }
    return append(std::forward<Args>(args)...);
  }
  void push_back(T value) { emplace_back(std::move(value)); }
  void pop_back() { std::destroy_at(data_ + --size_); }
  void insert(const T* position, T value) {
    const auto index = position - data_;
    push_back(std::move(value));
    std::rotate(begin() + index, end() - 1, end());
  }
  void erase(T* position) {
    std::move(position + 1, end(), position);
    pop_back();
  }
  void clear() {
    std::destroy(begin(), end());
    size_ = 0;
  }
  void resize(size_t count, const T& filler = T()) {
    const T value(filler);  // NOLINT(performance-unnecessary-copy-initialization): it may be an element that moves.
    reserve(count);
    while (size_ > count) pop_back();
    while (size_ < count) append(value);
  }
  void reserve(size_t count) {
    if (count <= capacity_) return;
    T* grown = std::allocator<T>().allocate(count);
    std::uninitialized_move(begin(), end(), grown);
    release();
    data_ = grown;
    capacity_ = static_cast<uint32_t>(count);
  }

  friend bool operator==(const InlineVector& a, const InlineVector& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {  // For a few elements, a loop beats the memcmp that std::equal calls.
      if (a.data_[i] != b.data_[i]) return false;
    }
    return true;
  }

 private:
  T* buffer() { return reinterpret_cast<T*>(buffer_); }

  template <class... Args>
  T& append(Args&&... args) {
    T* element = std::construct_at(end(), std::forward<Args>(args)...);
    ++size_;
    return *element;
  }
  void release() {
    std::destroy(begin(), end());
    if (capacity_ > N) std::allocator<T>().deallocate(data_, capacity_);
  }
  void copy_from(const InlineVector& other) {
    reserve(other.size_);
    if constexpr (std::is_trivially_copyable_v<T>) {
      if (other.size_ <= N) [[likely]] {
        // A fixed size compiles to a few moves.
        std::memcpy(static_cast<void*>(data_), static_cast<const void*>(other.data_), sizeof buffer_);
        size_ = other.size_;
        return;
      }
    }
    for (const T& value : other) append(value);
  }
  void take_from(InlineVector& other) {
    if (other.capacity_ > N) {
      data_ = std::exchange(other.data_, other.buffer());
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, N);
      return;
    }
    data_ = buffer();
    size_ = 0;
    capacity_ = N;
    for (T& value : other) append(std::move(value));
    other.clear();
  }

  T* data_ = buffer();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) std::byte buffer_[sizeof(T[N])];
};

}  // namespace reel

#pragma GCC visibility pop
