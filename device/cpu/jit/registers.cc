// Every value that lives into a loop or a branch is saved in the frame first. So the code inside may take any machine
// register without a store, and where two paths meet, a load restores whatever is missing.

#include "reel/device/cpu/jit/registers.h"

#include <algorithm>
#include <bit>

namespace reel::cpu::jit {
namespace {

using code::Code;
using code::no_reg;
using code::Reg;

size_t slot_bytes(code::Type type) { return type.is_index() ? 8 : std::max<size_t>(type.bytes(), 16); }

Location machine_register(int number) { return {Location::Kind::machine, number}; }

void for_each_holder(const auto& holders, const auto& f) {
  for (size_t bank = 0; bank < 2; ++bank) {
    for (int machine = 0; machine < 32; ++machine) {
      if (holders[bank][machine] != no_reg) f(holders[bank][machine], bank, machine);
    }
  }
}

}  // namespace

Registers::Registers(const code::Program& program, const std::vector<Reg>& order, std::array<Bank, 2> banks,
                     size_t first_slot, Move move)
    : program_(program),
      order_(order),
      liveness_(program, order),
      banks_(banks),
      move_(std::move(move)),
      slots_(first_slot),
      values_(order) {
  for (auto& bank : holders_) bank.fill(no_reg);
}

bool Registers::outlives_instruction(Reg reg) const {
  return !liveness_.uses[reg].empty() && liveness_.uses[reg].back() > position_;
}

Location Registers::where(Reg reg) const {
  return values_[reg].machine >= 0 ? machine_register(values_[reg].machine) : values_[reg].home;
}

Location Registers::new_slot(code::Type type) {
  return {Location::Kind::frame, static_cast<int>(slots_.take(slot_bytes(type)))};
}

void Registers::hold(Reg reg, int machine) {
  holders_[bank_of(type(reg))][machine] = reg;
  values_[reg].machine = machine;
}

void Registers::save(Reg reg) {
  Value& value = values_[reg];
  if (value.home.kind != Location::Kind::nowhere) return;
  value.owns_home = true;
  move_(type(reg), value.home = new_slot(type(reg)), machine_register(value.machine));
}

void Registers::save_all() {
  for_each_holder(holders_, [&](Reg reg, size_t, int) {
    if (outlives_instruction(reg)) save(reg);
  });
}

void Registers::evict(size_t bank, int machine) {
  if (const Reg reg = std::exchange(holders_[bank][machine], no_reg); reg != no_reg) values_[reg].machine = -1;
}

// Notes that the present instruction has used a value, and frees its places if that was the last use.
void Registers::retire(Reg reg) {
  Value& value = values_[reg];
  const auto& uses = liveness_.uses[reg];
  while (value.next < uses.size() && uses[value.next] <= position_) ++value.next;
  if (value.next < uses.size()) return;
  if (value.machine >= 0) evict(bank_of(type(reg)), value.machine);
  if (std::exchange(value.owns_home, false)) slots_.give_back(value.home.number, slot_bytes(type(reg)));
}

void Registers::advance() {
  for (const Reg operand : present().operands) retire(operand);
  retire(order_[position_]);
  pinned_ = {};
  ++position_;
}

int Registers::vacant(size_t bank) {
  int best = -1;
  uint32_t furthest = 0;
  for (uint32_t left = banks_[bank].usable & ~pinned_[bank]; left != 0; left &= left - 1) {
    const int machine = std::countr_zero(left);
    const Reg reg = holders_[bank][machine];
    if (reg == no_reg) return machine;
    const uint32_t next = liveness_.uses[reg][values_[reg].next];
    if (next >= furthest) std::tie(best, furthest) = std::pair(machine, next);
  }
  save(holders_[bank][best]);
  evict(bank, best);
  return best;
}

Location Registers::find(Reg reg) {
  if (values_[reg].machine >= 0) pinned_[bank_of(type(reg))] |= 1U << values_[reg].machine;
  return where(reg);
}

int Registers::fetch(Reg reg) {
  if (values_[reg].machine < 0) {
    hold(reg, vacant(bank_of(type(reg))));
    move_(type(reg), where(reg), values_[reg].home);
  }
  return find(reg).number;
}

// Taking over an operand's register keeps a loop's running total in one place. For mul_add that is the last operand.
int Registers::define() {
  const Reg result = order_[position_];
  const size_t bank = bank_of(type(result));
  const bool prefers_last = present().code == Code::mul_add || present().code == Code::neg_mul_add;
  int machine = -1;
  for (const Reg operand : present().operands) {
    if (bank_of(type(operand)) != bank || values_[operand].machine < 0 || outlives_instruction(operand)) continue;
    if (machine < 0 || prefers_last) machine = values_[operand].machine;
  }
  if (machine < 0) machine = vacant(bank);
  evict(bank, machine);
  hold(result, machine);
  return machine;
}

void Registers::prepare_call() {
  for_each_holder(holders_, [&](Reg reg, size_t bank, int machine) {
    if ((banks_[bank].survive_calls >> machine & 1) != 0) return;
    if (outlives_instruction(reg)) save(reg);
    evict(bank, machine);
  });
}

// Afterwards the machine registers hold exactly those of the wanted values that are still used.
void Registers::restore(const Holders& wanted) {
  for_each_holder(holders_, [&](Reg reg, size_t bank, int machine) {
    if (wanted[bank][machine] != reg) evict(bank, machine);
  });
  for_each_holder(wanted, [&](Reg reg, size_t bank, int machine) {
    if (holders_[bank][machine] == reg || values_[reg].next == liveness_.uses[reg].size()) return;
    hold(reg, machine);
    move_(type(reg), machine_register(machine), values_[reg].home);
  });
}

// The operands go to the carried values' places all at once, so no move may overwrite the source of another.
void Registers::arrive(const LoopStart& start) {
  struct Transfer {
    code::Type type;
    Location to, from;

    bool reads(const Transfer& other) const {
      return from == other.to && (!from.is_machine() || bank_of(type) == bank_of(other.type));
    }
  };
  std::vector<Transfer> waiting;
  for (size_t i = 0; i < start.carried.size(); ++i) {
    const Reg source = present().operands[i];
    if (where(source) != start.carried[i]) waiting.push_back({type(source), start.carried[i], where(source)});
  }
  while (!waiting.empty()) {
    const auto ready = std::ranges::find_if(waiting, [&](const Transfer& transfer) {
      return std::ranges::none_of(waiting, [&](const Transfer& other) { return other.reads(transfer); });
    });
    if (ready != waiting.end()) {
      move_(ready->type, ready->to, ready->from);
      waiting.erase(ready);
      continue;
    }
    // Only cycles are left. The spare register breaks one.
    Transfer& first = waiting[0];
    const Location spare = machine_register(banks_[bank_of(first.type)].spare);
    move_(first.type, spare, std::exchange(first.from, spare));
  }
  for (size_t i = 0; i < start.carried.size(); ++i) {
    if (start.carried[i].is_machine()) evict(bank_of(type(present().operands[i])), start.carried[i].number);
  }
  restore(start.invariants);
}

// The `carried` or the `final` instructions follow the present one.
void Registers::assign_carried(const LoopStart& start, bool with_slots) {
  for (size_t i = 0; i < start.carried.size(); ++i) {
    const Reg reg = order_[position_ + 1 + i];
    start.carried[i].is_machine() ? hold(reg, start.carried[i].number)
                                  : void(values_[reg] = {.home = start.carried[i], .owns_home = with_slots});
  }
}

// A leaf keeps as many invariants in machine registers as its own values leave room for.
Location Registers::enter_loop() {
  save_all();
  LoopStart& start = loops_.emplace_back(LoopStart{&liveness_.loops[position_]});
  for (auto& bank : start.invariants) bank.fill(no_reg);
  std::array<uint32_t, 2> free{banks_[0].usable, banks_[1].usable};
  const auto take = [&](Reg like) {
    uint32_t& left = free[bank_of(type(like))];
    const int held = values_[like].machine,
              machine = held >= 0 && (left >> held & 1) != 0 ? held : std::countr_zero(left);
    left &= ~(1U << machine);
    return machine;
  };
  const auto has_more_than = [&](Reg like, int count) { return std::popcount(free[bank_of(type(like))]) > count; };

  std::array<int, 2> reserved = start.loop->pressure;
  for (const Reg initial : std::span(present().operands).first(present().immediate)) {
    start.carried.push_back(has_more_than(initial, 3) ? machine_register(take(initial)) : new_slot(type(initial)));
    --reserved[bank_of(type(initial))];
  }
  for (const Reg invariant : start.loop->invariants) {
    const size_t bank = bank_of(type(invariant));
    if (start.loop->is_leaf && has_more_than(invariant, std::max(reserved[bank], 0) + 1)) {
      start.invariants[bank][take(invariant)] = invariant;
    }
  }
  arrive(start);
  assign_carried(start, false);
  return start.carried[0];
}

Location Registers::repeat_loop() {
  arrive(loops_.back());
  return loops_.back().carried[0];
}

void Registers::leave_loop() {
  for (const Reg invariant : loops_.back().loop->invariants) retire(invariant);
  assign_carried(loops_.back(), true);
  loops_.pop_back();
}

void Registers::enter_branch() {
  save_all();
  branches_.push_back(holders_);
}

void Registers::leave_arm(bool is_last) {
  restore(branches_.back());
  if (is_last) branches_.pop_back();
}

}  // namespace reel::cpu::jit
