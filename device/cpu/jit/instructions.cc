#include "reel/device/cpu/jit/instructions.h"

#include <algorithm>
#include <bit>

namespace reel::cpu::jit {
namespace {

using code::Code;
using Xbyak::Operand;
using Xbyak::Xmm;
using Xbyak::Ymm;

// The narrowest form of a vector register that has so many bytes.
Xmm vector(int number, size_t bytes) {
  return {bytes > 32 ? Operand::ZMM : bytes > 16 ? Operand::YMM : Operand::XMM, number};
}

Ymm wide_vector(int number, size_t bytes) { return bytes > 32 ? Xbyak::Zmm(number) : Ymm(number); }

bool is_wide(code::Type type) { return itemsize(type.dtype) == 8; }

// Repeats each bit, for an instruction that sees a lane of 64 bits as two lanes of 32.
uint64_t bits_for_words(uint64_t lanes, code::Type type) {
  uint64_t words = 0;
  for (int lane = 0; lane < type.lanes; ++lane) words |= (lanes >> lane & 1) * 3 << (2 * lane);
  return is_wide(type) ? words : lanes;
}

}  // namespace

// The form of a floating-point instruction for `type`.
#define REEL_FLOAT(name, ...)                                                        \
  (type.lanes == 1 ? (is_wide(type) ? name##sd(__VA_ARGS__) : name##ss(__VA_ARGS__)) \
                   : (is_wide(type) ? name##pd(__VA_ARGS__) : name##ps(__VA_ARGS__)))

// The form of an integer instruction for `type`.
#define REEL_INTEGER(name, ...) (is_wide(type) ? name##q(__VA_ARGS__) : name##d(__VA_ARGS__))

Instructions::Instructions(bool has_avx512)
    : CodeGenerator(Xbyak::DEFAULT_MAX_CODE_SIZE, Xbyak::AutoGrow, &allocator), has_avx512_(has_avx512) {
  setDefaultJmpNEAR(true);
}

int Instructions::pooled(std::span<const std::byte> bytes) {
  const size_t alignment = std::min<size_t>(std::bit_ceil(bytes.size()), 64);
  const size_t offset = (pool.size() + alignment - 1) / alignment * alignment;
  const auto [entry, is_new] =
      offsets_in_pool_.try_emplace({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, offset);
  if (is_new) {
    pool.resize(offset);
    pool.insert(pool.end(), bytes.begin(), bytes.end());
  }
  return entry->second;
}

Xbyak::Address Instructions::memory_at(Location location) const {
  return ptr[(location.kind == Location::Kind::frame ? r14 : r15) + location.number];
}

void Instructions::move(code::Type type, Location to, Location from) {
  if (to == from) return;
  if (!to.is_machine() && !from.is_machine()) {
    const Location between{Location::Kind::machine, 0};
    move(type, between, from);
    return move(type, to, between);
  }
  if (type.is_index()) {
    if (!to.is_machine()) return mov(memory_at(to), Xbyak::Reg64(from.number));
    return from.is_machine() ? mov(Xbyak::Reg64(to.number), Xbyak::Reg64(from.number))
                             : mov(Xbyak::Reg64(to.number), memory_at(from));
  }
  if (!to.is_machine()) return vmovups(memory_at(to), vector(from.number, type.bytes()));
  const Xmm result = vector(to.number, type.bytes());
  from.is_machine() ? vmovaps(result, vector(from.number, type.bytes())) : vmovups(result, memory_at(from));
}

void Instructions::set_k1(uint64_t bits) {
  mov(rax, bits);
  kmovq(k1, rax);
}

// AVX2's masked moves are slow on some processors, so a part of a vector is moved in pieces.
void Instructions::load_bytes(int result, const Xbyak::RegExp& address, size_t bytes) {
  const Xmm x(result);
  if (bytes == 4) return vmovss(x, ptr[address]);
  if (bytes == 8) return vmovsd(x, ptr[address]);
  if (bytes >= 16 && std::has_single_bit(bytes)) return vmovups(vector(result, bytes), ptr[address]);
  if (has_avx512_ && bytes > 2) {
    set_k1((uint64_t{1} << bytes) - 1);
    return vmovdqu8(vector(result, bytes) | k1 | T_z, ptr[address]);
  }
  if (bytes > 16) {
    load_bytes(0, address + 16, bytes - 16);
    vmovups(x, ptr[address]);
    return vinsertf128(Ymm(result), Ymm(result), xmm0, 1);
  }
  size_t done = bytes < 4 ? 0 : std::bit_floor(bytes);
  done == 0 ? vxorps(x, x, x) : load_bytes(result, address, done);
  for (size_t piece = 4; piece > 0; piece /= 2) {
    if (bytes - done < piece) continue;
    const Xbyak::Address from = ptr[address + done];
    const auto lane = static_cast<uint8_t>(done / piece);
    piece == 4 ? vpinsrd(x, x, from, lane) : piece == 2 ? vpinsrw(x, x, from, lane) : vpinsrb(x, x, from, lane);
    done += piece;
  }
}

void Instructions::store_bytes(int value, const Xbyak::RegExp& address, size_t bytes) {
  const Xmm x(value);
  if (bytes == 4) return vmovss(ptr[address], x);
  if (bytes == 8) return vmovsd(ptr[address], x);
  if (bytes >= 16 && std::has_single_bit(bytes)) return vmovups(ptr[address], vector(value, bytes));
  if (has_avx512_ && bytes > 2) {
    set_k1((uint64_t{1} << bytes) - 1);
    return vmovdqu8(ptr[address] | k1, vector(value, bytes));
  }
  size_t done = bytes < 4 ? 0 : std::bit_floor(bytes);
  if (done > 0) store_bytes(value, address, done);
  if (bytes > 16) {
    vextractf128(xmm0, Ymm(value), 1);
    return store_bytes(0, address + 16, bytes - 16);
  }
  for (size_t piece = 4; piece > 0; piece /= 2) {
    if (bytes - done < piece) continue;
    const Xbyak::Address to = ptr[address + done];
    const auto lane = static_cast<uint8_t>(done / piece);
    piece == 4 ? vpextrd(to, x, lane) : piece == 2 ? vpextrw(to, x, lane) : vpextrb(to, x, lane);
    done += piece;
  }
}

void Instructions::load(code::Type type, int result, const Xbyak::RegExp& address, const code::Access& access) {
  load_bytes(result, address, access.count * itemsize(access.dtype));
  if (access.dtype != DType::boolean) return;
  const Xmm mask = vector(result, type.bytes()), zero = vector(0, type.bytes());
  vpmovzxbd(mask, Xmm(result));
  vxorps(xmm0, xmm0, xmm0);
  vpsubd(mask, zero, mask);
}

void Instructions::load_repeated(code::Type type, int result, const Xbyak::RegExp& address) {
  if (!is_wide(type)) return vbroadcastss(vector(result, type.bytes()), ptr[address]);
  type.lanes == 2 ? vmovddup(Xmm(result), ptr[address]) : vbroadcastsd(wide_vector(result, type.bytes()), ptr[address]);
}

void Instructions::store(code::Type type, int value, const Xbyak::RegExp& address, const code::Access& access) {
  if (access.dtype != DType::boolean) return store_bytes(value, address, access.count * itemsize(access.dtype));
  vpabsd(vector(1, type.bytes()), vector(value, type.bytes()));
  if (has_avx512_) {
    vpmovdb(xmm1, vector(1, type.bytes()));
  } else {
    vextractf128(xmm0, ymm1, 1);
    vpackssdw(xmm1, xmm1, xmm0);
    vpacksswb(xmm1, xmm1, xmm1);
  }
  store_bytes(1, address, access.count);
}

void Instructions::test_mask(Location mask) {
  mask.is_machine() ? vmovd(eax, Xmm(mask.number)) : mov(eax, memory_at(mask));
  test(eax, eax);
}

void Instructions::unary(const code::Instruction& instruction, code::Type type, int result, int x) {
  const Xmm d = vector(result, type.bytes()), a = vector(x, type.bytes());
  const bool is_scalar = type.lanes == 1;
  if (instruction.code == Code::convert) return convert(type, instruction.type, result, x);
  if (instruction.code == Code::permute) return permute(type, instruction.type, instruction.immediate, result, x);
  if (instruction.code == Code::sqrt) {
    if (is_scalar) return is_wide(type) ? vsqrtsd(d, a, a) : vsqrtss(d, a, a);
    return is_wide(type) ? vsqrtpd(d, a) : vsqrtps(d, a);
  }
  const auto mode = static_cast<uint8_t>(instruction.immediate | 8);  // Rounding has x86's numbers. 8 raises no flag.
  if (has_avx512_) return is_wide(type) ? vrndscalepd(d, a, mode) : vrndscaleps(d, a, mode);
  is_wide(type) ? vroundpd(d, a, mode) : vroundps(d, a, mode);
}

void Instructions::binary(const code::Instruction& instruction, code::Type type, int result, int first,
                          Location second) {
  const Xmm d = vector(result, type.bytes()), a = vector(first, type.bytes());
  const Xmm held = vector(second.is_machine() ? second.number : 0, type.bytes());
  const Xbyak::Address stored = memory_at(second);
  const Operand& b = second.is_machine() ? static_cast<const Operand&>(held) : stored;
  const bool is_float = is_floating(type.dtype);
  switch (instruction.code) {
    case Code::add: return is_float ? REEL_FLOAT(vadd, d, a, b) : REEL_INTEGER(vpadd, d, a, b);
    case Code::subtract: return is_float ? REEL_FLOAT(vsub, d, a, b) : REEL_INTEGER(vpsub, d, a, b);
    case Code::multiply:
      if (is_float) return REEL_FLOAT(vmul, d, a, b);
      if (has_avx512_ || !is_wide(type)) return REEL_INTEGER(vpmull, d, a, b);
      move(type, {Location::Kind::machine, 1}, second);
      return multiply_i64(d, a, vector(1, type.bytes()));
    case Code::divide: return REEL_FLOAT(vdiv, d, a, b);
    case Code::larger: return REEL_FLOAT(vmax, d, a, b);
    case Code::smaller: return REEL_FLOAT(vmin, d, a, b);
    case Code::bit_and: return vandps(d, a, b);
    case Code::bit_or: return vorps(d, a, b);
    case Code::bit_xor: return vxorps(d, a, b);
    case Code::and_not: return vandnps(d, a, b);
    case Code::blend:
      if (!has_avx512_) return vblendps(d, a, b, static_cast<uint8_t>(bits_for_words(instruction.immediate, type)));
      set_k1(bits_for_words(instruction.immediate, type));
      return vblendmps(d | k1, a, b);
    default: return compare(instruction.code, type, d, a, b);
  }
}

// From three products of 32-bit halves. `b` is overwritten.
void Instructions::multiply_i64(const Xmm& result, const Xmm& a, const Xmm& b) {
  const Xmm cross = vector(0, a.getBit() / 8);
  vpshufd(cross, b, 0xb1);
  vpmulld(cross, cross, a);  // Each half of `a`, times the other half of `b`.
  vpmuludq(b, b, a);
  vpsrlq(result, cross, 32);
  vpaddd(cross, cross, result);
  vpsllq(cross, cross, 32);
  vpaddq(result, cross, b);
}

void Instructions::compare(Code code, code::Type type, const Xmm& result, const Xmm& a, const Operand& b) {
  const uint8_t predicate = code == Code::equal ? 0 : code == Code::less ? 1 : code == Code::less_equal ? 2 : 4;
  if (has_avx512_) {
    is_floating(type.dtype) ? REEL_FLOAT(vcmp, k1, a, b, predicate) : REEL_INTEGER(vpcmp, k1, a, b, predicate);
    return REEL_INTEGER(vpmovm2, result, k1);
  }
  if (is_floating(type.dtype)) return REEL_FLOAT(vcmp, result, a, b, predicate);
  if (code == Code::equal) return REEL_INTEGER(vpcmpeq, result, a, b);
  const Xmm greater = vector(0, type.bytes());
  vmovups(greater, b);
  REEL_INTEGER(vpcmpgt, result, greater, a);
}

// The x86 forms overwrite an operand, which is `c`. So `c` is first moved to the result, or else to a free register.
void Instructions::ternary(const code::Instruction& instruction, int result, int first, int second, Location c) {
  const code::Type type = instruction.type;
  const Location target{Location::Kind::machine, result};
  const bool overwrites_factor = target != c && (result == first || result == second);
  const Location work{Location::Kind::machine, overwrites_factor ? 0 : result};
  const Xmm d = vector(work.number, type.bytes()), a = vector(first, type.bytes()), b = vector(second, type.bytes());
  if (instruction.code == Code::select && !has_avx512_) {
    if (!c.is_machine()) move(type, {Location::Kind::machine, 0}, c);
    return vblendvps(vector(result, type.bytes()), vector(c.is_machine() ? c.number : 0, type.bytes()), b, a);
  }
  move(type, work, c);
  if (instruction.code == Code::select) vpternlogd(d, a, b, 0xb8);
  if (instruction.code == Code::mul_add) REEL_FLOAT(vfmadd231, d, a, b);
  if (instruction.code == Code::neg_mul_add) REEL_FLOAT(vfnmadd231, d, a, b);
  move(type, target, work);
}

void Instructions::convert(code::Type from, code::Type to, int result, int x) {
  const Xmm d = vector(result, to.bytes()), a = vector(x, from.bytes());
  const bool is_scalar = from.lanes == 1;
  switch (from.dtype) {
    case DType::i32: return to.dtype == DType::i64 ? vpmovsxdq(d, a) : is_wide(to) ? vcvtdq2pd(d, a) : vcvtdq2ps(d, a);
    case DType::i64:
      if (is_floating(to.dtype)) {
        vmovq(rax, a);
        return is_wide(to) ? vcvtsi2sd(d, a, rax) : vcvtsi2ss(d, a, rax);
      }
      if (from.lanes <= 2) return vpshufd(d, a, 0x08);
      if (has_avx512_) return vpmovqd(d, a);
      vextractf128(xmm0, Ymm(x), 1);
      return vshufps(d, Xmm(x), xmm0, 0x88);
    default: break;
  }
  if (to.dtype == DType::i32) return is_wide(from) ? vcvttpd2dq(d, a) : vcvttps2dq(d, a);
  if (to.dtype == DType::i64) {
    is_wide(from) ? vcvttsd2si(rax, a) : vcvttss2si(rax, a);
    return vmovq(d, rax);
  }
  if (is_wide(from)) return is_scalar ? vcvtsd2ss(d, a, a) : vcvtpd2ps(d, a);
  is_scalar ? vcvtss2sd(d, a, a) : vcvtps2pd(d, a);
}

// Takes the cheapest instruction that the pattern allows.
void Instructions::permute(code::Type from, code::Type to, uint64_t table, int result, int x) {
  const int words_in_lane = is_wide(to) ? 2 : 1, count = to.lanes * words_in_lane;
  std::array<int32_t, 16> words{};  // For each 32-bit word of the result, which word of the source it is.
  bool in_place = true, in_one_block = true;
  for (int i = 0; i < count; ++i) {
    words[i] = static_cast<int>(table >> (i / words_in_lane * 4) & 15) * words_in_lane + i % words_in_lane;
    in_place = in_place && words[i] == i;
    in_one_block = in_one_block && words[i] / 4 == words[0] / 4;
  }
  const size_t bytes = std::max(from.bytes(), to.bytes());
  if (in_place) return move(to, {Location::Kind::machine, result}, {Location::Kind::machine, x});
  if (count <= 4 && in_one_block) {
    const auto block = static_cast<uint8_t>(words[0] / 4);
    if (block > 0) {
      has_avx512_ ? vextractf32x4(Xmm(result), wide_vector(x, bytes), block) : vextractf128(Xmm(result), Ymm(x), block);
    }
    uint8_t order = 0;
    for (int i = 0; i < 4; ++i) order |= (i < count ? words[i] % 4 : i) << (2 * i);
    if (order != 0xe4) vpermilps(Xmm(result), Xmm(block > 0 ? result : x), order);
    return;
  }
  if (table == 0) {
    return is_wide(to) ? vbroadcastsd(wide_vector(result, to.bytes()), Xmm(x))
                       : vbroadcastss(vector(result, to.bytes()), Xmm(x));
  }
  if (is_wide(to) && bytes == 32) {
    return vpermpd(Ymm(result), Ymm(x), words[0] / 2 | words[2] / 2 << 2 | words[4] / 2 << 4 | words[6] / 2 << 6);
  }
  vmovups(vector(0, bytes), pooled_value(words));
  vpermps(wide_vector(result, bytes), wide_vector(0, bytes), wide_vector(x, bytes));
}

}  // namespace reel::cpu::jit
