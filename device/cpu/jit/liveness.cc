#include "reel/device/cpu/jit/liveness.h"

#include <algorithm>
#include <unordered_set>

namespace reel::cpu::jit {

using code::Code;
using code::Reg;

Liveness::Liveness(const code::Program& program, const std::vector<Reg>& order) : uses(order) {
  struct Open {
    uint32_t start;
    std::unordered_set<Reg> seen = {};
  };
  std::vector<Open> open;
  ByReg<uint32_t> defined(order);
  const auto use = [&](Reg reg, uint32_t position) {
    if (uses[reg].empty() || uses[reg].back() != position) uses[reg].push_back(position);
    if (!open.empty() && defined[reg] < open.back().start && open.back().seen.insert(reg).second) {
      loops[open.back().start].invariants.push_back(reg);
    }
  };
  const auto measure = [&](uint32_t start, uint32_t end, std::array<int, 2>& pressure) {
    std::array<int, 2> live{};
    std::vector<std::array<int, 2>> dying(end - start + 1);
    for (uint32_t position = start; position < end; ++position) {
      for (size_t bank = 0; bank < 2; ++bank) live[bank] -= dying[position - start][bank];
      const Reg reg = order[position];
      if (uses[reg].empty()) continue;
      const size_t bank = bank_of(program.instructions[reg].type);
      pressure[bank] = std::max(pressure[bank], ++live[bank]);
      ++dying[uses[reg].back() - start][bank];
    }
  };

  for (uint32_t position = 0; position < order.size(); ++position) {
    const code::Instruction& instruction = program.instructions[order[position]];
    defined[order[position]] = position;
    for (const Reg operand : instruction.operands) use(operand, position);
    if (!open.empty() && (instruction.code == Code::loop || instruction.code == Code::formula ||
                          instruction.code == Code::function || instruction.code == Code::invoke)) {
      loops[open.back().start].is_leaf = false;
    }
    if (instruction.code == Code::loop) open.push_back({position});
    if (instruction.code != Code::end_loop) continue;
    Loop& loop = loops[open.back().start];
    if (loop.is_leaf) measure(open.back().start, position, loop.pressure);
    open.pop_back();
    for (const Reg invariant : loop.invariants) use(invariant, position);
  }
}

}  // namespace reel::cpu::jit
