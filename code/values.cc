// The Builder's arithmetic, and its moves between lanes. Every simplification here gives the very same bits.

#include <algorithm>
#include <bit>
#include <cmath>

#include "reel/code/builder.h"

namespace reel::code {
namespace {

uint64_t all_ones(DType dtype) { return itemsize(dtype) == 4 ? UINT32_MAX : UINT64_MAX; }

uint64_t bits_for(DType dtype, double value) {
  if (dtype == DType::f64) return std::bit_cast<uint64_t>(value);
  if (dtype == DType::f32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  return static_cast<uint64_t>(static_cast<int64_t>(value)) & all_ones(dtype);
}

double real_from(DType dtype, uint64_t bits) {
  return dtype == DType::f64 ? std::bit_cast<double>(bits) : std::bit_cast<float>(static_cast<uint32_t>(bits));
}

DType mask_for(DType dtype) { return itemsize(dtype) == 4 ? DType::i32 : DType::i64; }

bool is_comparison(Code code) {
  return code == Code::equal || code == Code::not_equal || code == Code::less || code == Code::less_equal;
}

bool commutes(Code code) {
  return code == Code::add || code == Code::multiply || code == Code::bit_and || code == Code::bit_or ||
         code == Code::bit_xor;
}

}  // namespace

Reg Builder::constant(Type type, uint64_t bits) {
  bits &= all_ones(type.dtype);
  const Reg reg = share({Code::constant, type, {}, static_cast<int64_t>(bits)});
  facts_[reg].never_minus_zero = bits != bits_for(type.dtype, -0.0);
  return reg;
}

Reg Builder::number(DType dtype, double value) { return constant({dtype, 1}, bits_for(dtype, value)); }

std::optional<uint64_t> Builder::bits_of(Reg reg) const {
  return at(reg).code == Code::constant ? std::optional<uint64_t>(at(reg).immediate) : std::nullopt;
}

// For a constant `b`.
std::optional<Reg> Builder::simplified(Code code, Reg a, Reg b) {
  const std::optional<uint64_t> bits = bits_of(b);
  const DType dtype = type(b).dtype;
  if (!bits || type(a).dtype != dtype) return std::nullopt;
  if (code == Code::add && *bits == 0 && (!is_floating(dtype) || facts_[a].never_minus_zero)) return a;
  if ((code == Code::multiply || code == Code::divide) && *bits == bits_for(dtype, 1)) return a;
  if ((code == Code::bit_and || code == Code::bit_or) && (*bits == 0 || *bits == all_ones(dtype))) {
    return (*bits == 0) == (code == Code::bit_and) ? b : a;
  }
  if (int exponent = 0; code == Code::divide) {
    const double divisor = real_from(dtype, *bits);
    if (std::abs(std::frexp(divisor, &exponent)) == 0.5 && std::abs(exponent) < 100) {
      return compute(Code::multiply, {a, number(dtype, 1 / divisor)});
    }
  }
  return std::nullopt;
}

Reg Builder::compute(Code code, std::initializer_list<Reg> operands, int64_t immediate) {
  Instruction instruction{code, type(operands.end()[-1]), operands, immediate};
  InlineVector<Reg, 3>& regs = instruction.operands;
  if (regs.size() == 2) {
    if (const std::optional<Reg> simpler = simplified(code, regs[0], regs[1])) return *simpler;
    if (const auto simpler = commutes(code) ? simplified(code, regs[1], regs[0]) : std::nullopt) return *simpler;
  }
  const bool never_minus_zero =
      code == Code::add && (facts_[regs[0]].never_minus_zero || facts_[regs[1]].never_minus_zero);
  for (const Reg operand : regs) instruction.type.lanes = std::max(instruction.type.lanes, type(operand).lanes);
  for (Reg& operand : regs) operand = widen(operand, instruction.type.lanes);
  if (is_comparison(code)) instruction.type.dtype = mask_for(instruction.type.dtype);
  const Reg reg = share(std::move(instruction));
  facts_[reg].never_minus_zero = never_minus_zero;
  return reg;
}

Reg Builder::select(Reg mask, Reg if_true, Reg if_false) {
  if (const std::optional<uint64_t> bits = bits_of(mask)) return *bits != 0 ? if_true : if_false;
  mask = convert(mask, mask_for(type(if_true).dtype));
  if (bits_of(if_true) == 0) return compute(Code::and_not, {mask, if_false});
  if (bits_of(if_false) == 0) return compute(Code::bit_and, {mask, if_true});
  return compute(Code::select, {mask, if_true, if_false});
}

Reg Builder::convert(Reg value, DType dtype) {
  const Type from = type(value);
  if (from.dtype == dtype) return value;
  const bool crosses_kinds = is_floating(from.dtype) != is_floating(dtype);
  if (const std::optional<uint64_t> bits = bits_of(value); bits && is_integer(from.dtype) && !crosses_kinds) {
    return constant({dtype, from.lanes}, int64_t{static_cast<int32_t>(*bits)});
  }
  if (from.lanes == 1 || !crosses_kinds || (from.dtype != DType::i64 && dtype != DType::i64)) {
    return share({Code::convert, {dtype, from.lanes}, {value}});
  }
  std::vector<Lane> lanes(from.lanes);
  for (int i = 0; i < from.lanes; ++i) lanes[i] = {convert(extract(value, i), dtype)};
  return assemble(lanes);
}

Reg Builder::widen(Reg value, int lanes) { return type(value).lanes == lanes ? value : permute(value, 0, lanes); }

Reg Builder::permute(Reg source, uint64_t table, int lanes) {
  const Type wanted{type(source).dtype, lanes};
  if (const std::optional<uint64_t> bits = bits_of(source)) return constant(wanted, *bits);
  if (Instruction load = at(source); load.code == Code::load && load.type.lanes == 1 &&
                                     load.access.dtype != DType::boolean && facts_[source].read == clock_) {
    load.code = Code::load_repeated;
    load.type = wanted;
    return read(std::move(load));
  }
  return share({Code::permute, wanted, {source}, static_cast<int64_t>(table)});
}

// Follows a lane back through the moves that brought it here.
Lane Builder::origin(Lane lane) {
  const Instruction& instruction = at(lane.reg);
  const auto word = static_cast<uint64_t>(instruction.immediate);
  switch (instruction.code) {
    case Code::literal: return {constant({instruction.type.dtype, 1}, program_.literals[word][lane.lane])};
    case Code::permute: return origin({instruction.operands[0], static_cast<int>(word >> (4 * lane.lane) & 15)});
    case Code::blend: return origin({instruction.operands[word >> lane.lane & 1], lane.lane});
    default: return lane;
  }
}

Reg Builder::assemble(std::span<const Lane> lanes) {
  // The lanes that come from one register. All constants count as one register, which is no_reg.
  struct Source {
    Reg reg;
    uint64_t table = 0;
    int64_t taken = 0;
    bool in_place = true;
  };
  const int count = static_cast<int>(lanes.size());
  InlineVector<Source, 4> sources;
  std::array<uint64_t, max_lanes> literal{};
  DType dtype{};
  for (int i = 0; i < count; ++i) {
    if (lanes[i].reg == no_reg) continue;
    auto [reg, lane] = type(lanes[i].reg).lanes == 1 ? Lane{lanes[i].reg} : lanes[i];
    if (const Lane first = origin({reg, lane}); count == 1 || bits_of(first.reg)) reg = first.reg, lane = first.lane;
    dtype = type(reg).dtype;
    if (const std::optional<uint64_t> bits = bits_of(reg)) {
      if (std::ranges::count(sources, no_reg, &Source::reg) == 0) literal.fill(*bits);
      literal[i] = *bits;
      reg = no_reg;
    }
    Source* found = std::ranges::find(sources, reg, &Source::reg);
    Source& source = found == sources.end() ? sources.emplace_back(Source{reg}) : *found;
    source.table |= static_cast<uint64_t>(lane) << (4 * i);
    source.taken |= 1 << i;
    source.in_place = source.in_place && lane == i;
  }

  const Type wanted{dtype, count};
  const auto arranged = [&](const Source& source) {
    if (source.reg != no_reg) {
      return source.in_place && type(source.reg) == wanted ? source.reg : permute(source.reg, source.table, count);
    }
    if (std::ranges::count(literal, literal[0]) == max_lanes) return constant(wanted, literal[0]);
    const auto [known, is_new] = literals_.try_emplace(literal, literals_.size());
    if (is_new) program_.literals.push_back(literal);
    return share({Code::literal, wanted, {}, static_cast<int64_t>(known->second)});
  };
  Reg result = arranged(sources[0]);
  for (const Source& source : std::span(sources).subspan(1)) {
    result = share({Code::blend, wanted, {result, arranged(source)}, source.taken});
  }
  return result;
}

}  // namespace reel::code
