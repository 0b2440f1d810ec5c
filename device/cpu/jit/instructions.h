// Instructions: the x86 instructions for each operation on vectors, in AVX2 and in AVX-512.
#pragma once

#define XBYAK_NO_OP_NAMES
#include <xbyak/xbyak.h>

#include <cstddef>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "reel/device/cpu/jit/registers.h"

namespace reel::cpu::jit {

/// Keeps the code in ordinary memory, which Xbyak must not make executable.
struct PlainMemory {
  struct Allocator final : Xbyak::Allocator {
    uint8_t* alloc(size_t bytes) override { return new uint8_t[bytes]; }
    void free(uint8_t* memory) override { delete[] memory; }
    bool useProtect() const override { return false; }
  } allocator;
};

/// Vector registers are given by their numbers. A result's register may be that of any operand. These registers have
/// fixed uses: r14 points to the frame, r15 points to the pool, and rax, k1 and the vector registers 0 and 1 are free
/// within one operation.
class Instructions : private PlainMemory, public Xbyak::CodeGenerator {
 public:
  explicit Instructions(bool has_avx512);

  /// Adds bytes to the pool, unless it has them already. Returns their offset.
  int pooled(std::span<const std::byte> bytes);
  template <class T>
  Xbyak::Address pooled_value(const T& value) {
    return ptr[r15 + pooled(std::as_bytes(std::span(&value, 1)))];
  }
  std::vector<std::byte> pool;

  Xbyak::Address memory_at(Location location) const;
  void move(code::Type type, Location to, Location from);

  void load(code::Type type, int result, const Xbyak::RegExp& address, const code::Access& access);
  void load_repeated(code::Type type, int result, const Xbyak::RegExp& address);
  void store(code::Type type, int value, const Xbyak::RegExp& address, const code::Access& access);

  /// `type` is that of the operands.
  void unary(const code::Instruction& instruction, code::Type type, int result, int x);
  void binary(const code::Instruction& instruction, code::Type type, int result, int first, Location second);
  void ternary(const code::Instruction& instruction, int result, int first, int second, Location c);

  /// Sets the zero flag if a scalar mask is false.
  void test_mask(Location mask);

 private:
  void load_bytes(int result, const Xbyak::RegExp& address, size_t bytes);
  void store_bytes(int value, const Xbyak::RegExp& address, size_t bytes);
  void set_k1(uint64_t bits);
  void compare(code::Code code, code::Type type, const Xbyak::Xmm& result, const Xbyak::Xmm& a,
               const Xbyak::Operand& b);
  void multiply_i64(const Xbyak::Xmm& result, const Xbyak::Xmm& a, const Xbyak::Xmm& b);
  void convert(code::Type from, code::Type to, int result, int x);
  void permute(code::Type from, code::Type to, uint64_t table, int result, int x);

  bool has_avx512_;
  std::unordered_map<std::string, int> offsets_in_pool_;
};

}  // namespace reel::cpu::jit
