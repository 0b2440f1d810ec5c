// Where instructions stand: sharing, hoisting, control flow, and the removal of dead code.

#include "reel/code/builder.h"

#include <algorithm>
#include <bit>

namespace reel::code {
namespace {

double cycles(const Instruction& instruction) {
  switch (instruction.code) {
    case Code::constant:
    case Code::literal:
    case Code::carried:
    case Code::final:
    case Code::load_repeated: return 0;  // It replaces a load that has been counted.
    case Code::function: return 30;
    case Code::divide:
    case Code::sqrt: return 5;
    case Code::permute:
    case Code::store:
    case Code::loop:
    case Code::end_loop: return 1;
    default: return 0.5;
  }
}

bool has_effect(Code code) { return code >= Code::require || code == Code::checked_index; }

size_t hash_of(const Instruction& instruction) {
  uint64_t hash = hash_combine(static_cast<uint64_t>(instruction.code) + 64 * instruction.type.bytes(),
                               uint64_t{instruction.access.version} << 32);
  for (const Reg operand : instruction.operands) hash = hash_combine(hash, operand);
  return hash_combine(hash, instruction.immediate);
}

}  // namespace

Builder::Builder(size_t vector_bytes) : program_{.vector_bytes = vector_bytes} { begin_stage(1); }

Reg Builder::place(Instruction instruction, size_t depth) {
  const auto reg = static_cast<Reg>(facts_.size());
  Scope& scope = scopes_[depth];
  cost_ += scope.trips * cycles(instruction);
  facts_.push_back({{static_cast<uint32_t>(depth), scope.opened}});
  program_.instructions.push_back(std::move(instruction));
  scope.order.push_back(reg);
  return reg;
}

// The entry of the equal instruction, or else an empty entry.
Reg& Builder::entry_for(const Instruction& instruction) {
  size_t position = hash_of(instruction) & (shared_.size() - 1);
  while (shared_[position] != no_reg && at(shared_[position]) != instruction) {
    position = (position + 1) & (shared_.size() - 1);
  }
  return shared_[position];
}

// Returns an equal instruction that has already run, or else places this one as far out as its operands allow.
Reg Builder::share(Instruction instruction, size_t least_depth) {
  if (2 * facts_.size() >= shared_.size()) {
    for (const Reg reg : std::exchange(shared_, Regs(std::bit_ceil(8 * facts_.size()), no_reg))) {
      if (reg != no_reg) entry_for(at(reg)) = reg;
    }
  }
  Reg& known = entry_for(instruction);
  if (known != no_reg && is_open(facts_[known].site)) return known;
  size_t depth = least_depth;
  for (const Reg operand : instruction.operands) {
    depth = std::max<size_t>({depth, scopes_.back().floor, facts_[operand].site.depth});
  }
  return known = place(std::move(instruction), depth);
}

void Builder::open(bool is_barrier, int64_t trips) {
  const Scope& outer = scopes_.back();
  scopes_.push_back({++clock_, is_barrier ? scopes_.size() : outer.floor, outer.trips * static_cast<double>(trips)});
}

void Builder::close() {
  const Regs inner = std::move(scopes_.back().order);
  scopes_.pop_back();
  scopes_.back().order.insert(scopes_.back().order.end(), inner.begin(), inner.end());
}

void Builder::begin_stage(int64_t tasks) {
  if (!scopes_.empty()) program_.stages.back().order = std::move(scopes_[0].order);
  program_.stages.push_back({tasks});
  scopes_ = {{++clock_, 0, 1}};
}

Reg Builder::compute_index(Code code, std::initializer_list<Reg> operands, int64_t immediate) {
  if (code == Code::index_multiply) {
    if (immediate == 1) return *operands.begin();
    if (const std::optional<uint64_t> bits = bits_of(*operands.begin())) return constant({}, *bits * immediate);
  }
  return share({code, {}, operands, immediate});
}

size_t Builder::add_failure(Failure failure) {
  program_.failures.push_back(std::move(failure));
  return program_.failures.size() - 1;
}

void Builder::require(Reg mask, Failure failure) {
  append({Code::require, {}, {mask}, static_cast<int64_t>(add_failure(std::move(failure)))});
}

Regs Builder::begin_loop(const Regs& initial, Reg bound, std::span<const BufferId> written, int64_t trips) {
  open(false, trips);
  for (const BufferId buffer : written) forget(buffer);
  Instruction head{Code::loop, {}, {initial.begin(), initial.end()}, std::ssize(initial)};
  if (bound != no_reg) head.operands.push_back(bound);
  append(std::move(head));
  Regs carried;
  for (const Reg value : initial) carried.push_back(append({Code::carried, type(value)}));
  return carried;
}

Regs Builder::end_loop(const Regs& next) {
  Instruction tail = at(scopes_.back().order[0]);
  tail.code = Code::end_loop;
  for (size_t i = 0; i < next.size(); ++i) tail.operands[i] = widen(next[i], type(tail.operands[i]).lanes);
  append(tail);
  close();
  Regs finals;
  for (size_t i = 0; i < next.size(); ++i) finals.push_back(append({Code::final, type(tail.operands[i])}));
  return finals;
}

// Both arms are inside one more scope, so that a constant which moves out of the second does not land between them.
void Builder::branch(Reg mask, const std::function<void()>& if_true, const std::function<void()>& if_false) {
  const auto arm = [&](Instruction head, const std::function<void()>& body) {
    open(true, 1);
    append(std::move(head));
    body();
    close();
  };
  open(true, 1);
  arm({Code::branch, {}, {mask}}, if_true);
  arm({Code::otherwise}, if_false);
  append({Code::end_branch});
  close();
}

// A store is needed only if its buffer is read.
Program Builder::finish() && {
  program_.stages.back().order = std::move(scopes_[0].order);
  std::vector<bool> needed(facts_.size());
  std::vector<Regs> stores(contents_.size());
  Regs waiting;
  for (Reg reg = 0; reg < needed.size(); ++reg) {
    const bool is_store = at(reg).code == Code::store;
    if (is_store) stores[at(reg).access.buffer].push_back(reg);
    if (is_store ? contents_[at(reg).access.buffer].is_needed : has_effect(at(reg).code)) waiting.push_back(reg);
  }
  while (!waiting.empty()) {
    const Reg reg = waiting.back();
    waiting.pop_back();
    if (needed[reg]) continue;
    needed[reg] = true;
    waiting.insert(waiting.end(), at(reg).operands.begin(), at(reg).operands.end());
    if (at(reg).code != Code::load && at(reg).code != Code::load_repeated) continue;
    for (const Reg store : std::exchange(stores[at(reg).access.buffer], {})) waiting.push_back(store);
  }
  for (Program::Stage& stage : program_.stages) std::erase_if(stage.order, [&](Reg reg) { return !needed[reg]; });
  std::erase_if(program_.stages, [](const Program::Stage& stage) { return stage.order.empty(); });
  program_.scratch_bytes = scratch_.size();
  program_.local_bytes = locals_.size();
  return std::move(program_);
}

}  // namespace reel::code
