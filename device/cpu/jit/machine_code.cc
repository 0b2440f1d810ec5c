// Goes through a program's instructions. This file writes the code for indices, checks, calls and control flow.

#include "reel/device/cpu/jit/machine_code.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>

#include "reel/core/fail.h"
#include "reel/device/cpu/jit/instructions.h"
#include "reel/device/cpu/simd/formulas.h"

namespace reel::cpu::jit {
namespace {

using code::Code;
using code::Instruction;
using code::Reg;
using Xbyak::Label;
using Xbyak::Reg64;

constexpr size_t arguments_at = sizeof(Frame);

// Runs a kernel on the addresses that follow the frame.
bool invoke(const code::KernelCall& call, Frame* frame) noexcept {
  void* const* addresses = reinterpret_cast<void* const*>(frame + 1);
  try {
    call.kernel.run({addresses, addresses + call.inputs, addresses[call.inputs + call.outputs]});
    return true;
  } catch (...) {
    *frame->thrown = std::current_exception();
    return false;
  }
}

class Translator : Instructions {
 public:
  explicit Translator(code::Program& program) : Instructions(program.vector_bytes == 64), program_(program) {
    size_t arguments = 3;
    for (const code::KernelCall& call : program.kernels)
      arguments = std::max(arguments, call.inputs + call.outputs + 1);
    locals_at_ = arguments_at + (arguments + 7) / 8 * 64;
  }

  MachineCode run() && {
    MachineCode result;
    for (const code::Program::Stage& stage : program_.stages) {
      result.stages.push_back(getSize());
      result.frame_bytes = std::max(result.frame_bytes, write_stage(stage.order));
    }
    ready();
    result.bytes.assign(reinterpret_cast<const char*>(getCode()), getSize());
    result.pool = std::move(pool);
    return result;
  }

 private:
  // Returns the size of the stage's frame.
  size_t write_stage(const std::vector<Reg>& order) {
    const std::array saved{rbx, rbp, r12, r13, r14, r15, rax};  // rax only aligns the stack.
    constexpr uint32_t general = 0b0011'1111'1110'1110, preserved = 0b0011'0000'0010'1000;
    const uint32_t vectors = program_.vector_bytes == 64 ? 0xffff'fffc : 0xfffc;
    registers_.emplace(program_, order, std::array<Registers::Bank, 2>{{{general, preserved, 0}, {vectors, 0, 1}}},
                       locals_at_ + program_.local_bytes, [this](auto... arguments) { move(arguments...); });
    endbr64();
    for (const Reg64& reg : saved) push(reg);
    mov(r14, rdi);
    mov(r15, ptr[r14 + offsetof(Frame, pool)]);
    exit_ = &labels_.emplace_back();
    for (const Reg reg : order) {
      write(program_.instructions[reg]);
      registers_->advance();
    }
    xor_(eax, eax);
    L(*exit_);
    pop(rcx);
    for (size_t i = saved.size() - 1; i-- > 0;) pop(saved[i]);
    vzeroupper();
    ret();
    for (const auto& [label, write_path] : std::exchange(rare_paths_, {})) {
      L(*label);
      write_path();
    }
    return registers_->frame_bytes();
  }

  // The label of some code that is written after the rest of the stage.
  Label& rarely(std::function<void()> write_path) {
    return *rare_paths_.emplace_back(&labels_.emplace_back(), std::move(write_path)).first;
  }
  void leave_with(int64_t failure) {
    mov(eax, static_cast<int32_t>(failure < 0 ? failure : failure + 1));
    jmp(*exit_);
  }
  Label& failing(int64_t failure) {
    return rarely([=, this] { leave_with(failure); });
  }

  code::Type type_of(Reg reg) const { return program_.instructions[reg].type; }

  void write(const Instruction& instruction) {
    const InlineVector<Reg, 3>& operands = instruction.operands;
    switch (instruction.code) {
      case Code::constant:
      case Code::literal: return write_constant(instruction);
      case Code::address: return write_address(program_.buffers[instruction.immediate]);
      case Code::first_task: return mov(Reg64(registers_->define()), ptr[r14 + offsetof(Frame, first_task)]);
      case Code::end_task: return mov(Reg64(registers_->define()), ptr[r14 + offsetof(Frame, end_task)]);
      case Code::index_add:
      case Code::index_minimum:
      case Code::index_multiply:
      case Code::index_shift: return write_index(instruction);
      case Code::index_differs: return write_comparison(operands[0], operands[1]);
      case Code::checked_index: return write_check(operands[0], program_.bounds[instruction.immediate]);
      case Code::load:
      case Code::load_repeated:
      case Code::store: return write_access(instruction);
      case Code::require: test_mask(registers_->find(operands[0])); return jz(failing(instruction.immediate));
      case Code::function: return write_function(instruction);
      case Code::formula: return write_formula(operands[0], program_.formulas[instruction.immediate]);
      case Code::invoke: return write_invoke(instruction);
      case Code::loop:
      case Code::end_loop: return write_loop(instruction);
      case Code::carried:
      case Code::final: return;
      case Code::branch:
      case Code::otherwise:
      case Code::end_branch: return write_branch(instruction);
      default: return write_arithmetic(instruction);
    }
  }

  // A scalar fills 16 bytes too, since an instruction on vectors may read it.
  void write_constant(const Instruction& instruction) {
    const size_t item = itemsize(instruction.type.dtype);
    std::vector<std::byte> bytes(instruction.type.is_index() ? item : std::max<size_t>(instruction.type.bytes(), 16));
    for (size_t lane = 0; lane < bytes.size() / item; ++lane) {
      const uint64_t bits =
          instruction.code == Code::literal ? program_.literals[instruction.immediate][lane] : instruction.immediate;
      std::memcpy(&bytes[lane * item], &bits, item);
    }
    registers_->define_in_pool(pooled(bytes));
  }

  void write_address(const code::Buffer& buffer) {
    using Kind = code::Buffer::Kind;
    const Reg64 result(registers_->define());
    const Xbyak::RegExp buffers = r14 + offsetof(Frame, buffers);
    if (buffer.kind == Kind::local) return lea(result, ptr[r14 + locals_at_ + buffer.position]);
    if (buffer.kind == Kind::constant)
      return mov(result, pooled_value(program_.constants[buffer.position].node().data));
    if (buffer.kind == Kind::scratch) {
      mov(result, buffer.position);
      return add(result, ptr[buffers + offsetof(Buffers, scratch)]);
    }
    mov(result, ptr[buffers + (buffer.kind == Kind::input ? offsetof(Buffers, inputs) : offsetof(Buffers, outputs))]);
    mov(result, ptr[result + 8 * buffer.position]);
  }

  void write_index(const Instruction& instruction) {
    const auto is_short = [](int64_t number) { return number == static_cast<int32_t>(number); };
    const Reg64 a(registers_->fetch(instruction.operands[0]));
    if (instruction.operands.size() == 1) {
      const Reg64 result(registers_->define());
      if (instruction.code == Code::index_multiply && is_short(instruction.immediate)) {
        return imul(result, a, static_cast<int>(instruction.immediate));
      }
      mov(result, a);
      return instruction.code == Code::index_shift ? sar(result, static_cast<int>(instruction.immediate))
                                                   : imul(result, pooled_value(instruction.immediate));
    }
    const Instruction& second = program_.instructions[instruction.operands[1]];
    if (instruction.code == Code::index_add && second.code == Code::constant && is_short(second.immediate)) {
      return lea(Reg64(registers_->define()), ptr[a + second.immediate]);
    }
    const Reg64 b(registers_->fetch(instruction.operands[1])), result(registers_->define());
    if (instruction.code == Code::index_add) return lea(result, ptr[a + b]);
    mov(rax, a);
    cmp(a, b);
    cmovg(rax, b);
    mov(result, rax);
  }

  void write_comparison(Reg first, Reg second) {
    const Reg64 a(registers_->fetch(first)), b(registers_->fetch(second));
    cmp(a, b);
    setne(al);
    movzx(eax, al);
    neg(eax);
    vmovd(Xbyak::Xmm(registers_->define()), eax);
  }

  // One unsigned comparison passes the usual index, which is in range and is not negative.
  void write_check(Reg value, const code::Bounds& bounds) {
    const Location from = registers_->find(value);
    const Reg64 position(registers_->define());
    from.is_machine() ? vmovq(position, Xbyak::Xmm(from.number)) : mov(position, memory_at(from));
    const Xbyak::Address size = pooled_value(bounds.size);
    Label& checked = labels_.emplace_back();
    cmp(position, size);
    jae(rarely([=, this, &checked] {
      mov(ptr[r14 + offsetof(Frame, bad_index)], position);
      if (bounds.wraps) {
        add(position, size);
        cmp(position, size);
        jb(checked);
      }
      leave_with(static_cast<int64_t>(bounds.failure));
    }));
    L(checked);
  }

  void write_access(const Instruction& instruction) {
    Xbyak::RegExp address = Reg64(registers_->fetch(instruction.operands[0])) + instruction.immediate;
    if (const int scale = instruction.access.scale; scale != 0) {
      address = address + Reg64(registers_->fetch(instruction.operands[1])) * scale;
    }
    if (const Reg value = instruction.operands.back(); instruction.code == Code::store) {
      return store(type_of(value), registers_->fetch(value), address, instruction.access);
    }
    if (instruction.code == Code::load_repeated) return load_repeated(instruction.type, registers_->define(), address);
    load(instruction.type, registers_->define(), address, instruction.access);
  }

  // The last operand may stay in memory.
  void write_arithmetic(const Instruction& instruction) {
    InlineVector<Reg, 3> operands = instruction.operands;
    for (const Reg operand : operands) registers_->find(operand);
    const bool commutes = instruction.code == Code::add || instruction.code == Code::multiply;
    if (commutes && !registers_->find(operands[0]).is_machine()) std::swap(operands[0], operands[1]);
    const code::Type type = type_of(operands.back());
    const int a = registers_->fetch(operands[0]);
    if (operands.size() == 1) return unary(instruction, type, registers_->define(), a);
    const int b = operands.size() == 3 ? registers_->fetch(operands[1]) : 0;
    const Location last = registers_->find(operands.back());
    const int result = registers_->define();
    operands.size() == 2 ? binary(instruction, type, result, a, last) : ternary(instruction, result, a, b, last);
  }

  static Location argument(size_t i) { return {Location::Kind::frame, static_cast<int>(arguments_at + 8 * i)}; }

  // The arguments go in the first two vector registers, and the result comes back in the first.
  void write_function(const Instruction& instruction) {
    const auto vector = [](size_t number) { return Location{Location::Kind::machine, static_cast<int>(number)}; };
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      move(instruction.type, vector(i), registers_->find(instruction.operands[i]));
    }
    registers_->prepare_call();
    vzeroupper();
    call(pooled_value(instruction.immediate));
    move(instruction.type, vector(registers_->define()), vector(0));
  }

  void write_formula(Reg arrays, const code::FormulaCall& formula_call) {
    const auto& [op, dtype, operands, count, stride] = formula_call;
    const Formula formula = find_formula(*op, dtype);
    // A formula with a domain takes one element at a time. Any other is fastest on whole vectors.
    const bool has_domain = !formula.domain_error.empty();
    const auto lanes = static_cast<int64_t>(program_.vector_bytes / itemsize(dtype));
    ElementBlock block;
    std::memset(&block, 0, sizeof block);  // Its padding too, so that equal blocks are equal in the pool.
    block.rows = 1;
    block.columns = has_domain ? count : (count + lanes - 1) / lanes * lanes;

    move({}, {Location::Kind::machine, rax.getIdx()}, registers_->find(arrays));
    registers_->prepare_call();
    for (size_t i = 0; i < operands; ++i) {
      mov(memory_at(argument(i)), rax);
      add(rax, stride);
    }
    mov(rdx, rax);
    lea(rdi, pooled_value(block));
    lea(rsi, memory_at(argument(0)));
    vzeroupper();
    call(pooled_value(formula.loop));
    if (!has_domain) return;
    test(al, al);
    jz(failing(std::ssize(program_.failures)));
    program_.failures.emplace_back([name = op->name, formula](int64_t) { fail("{}: {}", name, formula.domain_error); });
  }

  void write_invoke(const Instruction& instruction) {
    for (size_t i = 0; i < instruction.operands.size(); ++i)
      move({}, argument(i), registers_->find(instruction.operands[i]));
    registers_->prepare_call();
    mov(rdi, pooled_value(&program_.kernels[instruction.immediate]));
    mov(rsi, r14);
    vzeroupper();
    call(pooled_value(&invoke));
    test(al, al);
    jz(failing(-1));
  }

  // The test stands before the loop, and again at its end.
  void write_loop(const Instruction& instruction) {
    const bool is_start = instruction.code == Code::loop, counts = type_of(instruction.operands[0]).is_index();
    const Location first = is_start ? registers_->enter_loop() : registers_->repeat_loop();
    if (const Location bound = counts ? registers_->find(instruction.operands.back()) : Location(); !counts) {
      test_mask(first);
    } else if (bound.is_machine()) {
      cmp(Reg64(first.number), Reg64(bound.number));
    } else {
      cmp(Reg64(first.number), memory_at(bound));
    }
    if (is_start) {
      const auto [top, end] = open_.emplace_back(&labels_.emplace_back(), &labels_.emplace_back());
      counts ? jge(*end) : jz(*end);
      return L(*top);
    }
    counts ? jl(*open_.back().first) : jnz(*open_.back().first);
    L(*open_.back().second);
    open_.pop_back();
    registers_->leave_loop();
  }

  void write_branch(const Instruction& instruction) {
    if (instruction.code == Code::branch) {
      registers_->enter_branch();
      test_mask(registers_->find(instruction.operands[0]));
      return jz(*open_.emplace_back(&labels_.emplace_back(), &labels_.emplace_back()).first);
    }
    const auto [otherwise, end] = open_.back();
    registers_->leave_arm(instruction.code == Code::end_branch);
    if (instruction.code == Code::otherwise) {
      jmp(*end);
      return L(*otherwise);
    }
    L(*end);
    open_.pop_back();
  }

  code::Program& program_;
  size_t locals_at_;
  std::optional<Registers> registers_;
  std::deque<Label> labels_;
  Label* exit_ = nullptr;
  std::vector<std::pair<Label*, Label*>> open_;  // The two labels of each loop or branch that is open.
  std::vector<std::pair<Label*, std::function<void()>>> rare_paths_;
};

}  // namespace

MachineCode translate(code::Program& program) { return Translator(program).run(); }

}  // namespace reel::cpu::jit
