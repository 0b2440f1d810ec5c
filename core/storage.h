// Ownership of one buffer of device memory.
#pragma once

#include <cstddef>
#include <utility>

#pragma GCC visibility push(default)

namespace reel {

/// A buffer that goes back to its owner when it is destroyed.
class Storage {
 public:
  class Owner {
   public:
    virtual void reclaim(void* data, size_t bytes) noexcept = 0;

   protected:
    ~Owner() = default;
  };

  Storage() = default;
  Storage(void* data, size_t bytes, Owner& owner) : data_(data), bytes_(bytes), owner_(&owner) {}
  Storage(Storage&& other) noexcept { *this = std::move(other); }
  Storage& operator=(Storage&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    std::swap(owner_, other.owner_);
    return *this;
  }
  ~Storage() {
    if (owner_) owner_->reclaim(data_, bytes_);
  }

  void* data() const { return data_; }
  size_t bytes() const { return bytes_; }

 private:
  void* data_ = nullptr;
  size_t bytes_ = 0;
  Owner* owner_ = nullptr;
};

}  // namespace reel

#pragma GCC visibility pop
