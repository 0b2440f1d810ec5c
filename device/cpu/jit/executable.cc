#include "reel/device/cpu/jit/executable.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <unordered_map>

namespace reel::cpu::jit {
namespace {

constinit std::atomic<bool> forbidden = false;

// The copies that are in use, by the hash of their code.
struct Copies {
  struct Copy {
    std::weak_ptr<std::byte> pages;
    size_t bytes;
  };

  std::mutex mutex;
  std::unordered_map<size_t, Copy> by_hash;
};

Copies& copies() {
  static auto* const instance = new Copies;  // Never destroyed, since a static object may hold a graph.
  return *instance;
}

std::shared_ptr<std::byte> find_copy(const std::string& code, size_t hash) {
  const Copies::Copy copy = [&] {
    const std::scoped_lock lock(copies().mutex);
    const auto found = copies().by_hash.find(hash);
    return found == copies().by_hash.end() ? Copies::Copy() : found->second;
  }();
  std::shared_ptr<std::byte> pages = copy.pages.lock();
  return pages && copy.bytes == code.size() && std::memcmp(pages.get(), code.data(), code.size()) == 0 ? pages
                                                                                                       : nullptr;
}

}  // namespace

std::shared_ptr<std::byte> make_executable(const std::string& code) {
  const size_t hash = std::hash<std::string>()(code), bytes = code.size();
  if (std::shared_ptr<std::byte> shared = find_copy(code, hash)) return shared;

  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  std::shared_ptr<std::byte> pages(static_cast<std::byte*>(memory), [=](const std::byte* /*pages*/) {
    munmap(memory, bytes);
    const std::scoped_lock lock(copies().mutex);
    const auto found = copies().by_hash.find(hash);
    if (found != copies().by_hash.end() && found->second.pages.expired()) copies().by_hash.erase(found);
  });
  std::memcpy(memory, code.data(), bytes);
  if (mprotect(memory, bytes, PROT_READ | PROT_EXEC) != 0) {
    if (errno != ENOMEM) forbidden = true;
    return nullptr;
  }
  const std::scoped_lock lock(copies().mutex);
  copies().by_hash[hash] = {pages, bytes};
  return pages;
}

bool is_execution_forbidden() { return forbidden; }

}  // namespace reel::cpu::jit
