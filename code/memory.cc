// The Builder's loads, stores and calls. A load of what has just been stored takes the register that was stored.

#include <algorithm>
#include <cstring>

#include "reel/code/builder.h"
#include "reel/core/tensor_memory.h"

namespace reel::code {

BufferId Builder::add_buffer(Buffer buffer) {
  program_.buffers.push_back(buffer);
  contents_.push_back({.known = decltype(Contents::known)(&memory_), .is_needed = buffer.kind == Buffer::Kind::output});
  return static_cast<BufferId>(contents_.size() - 1);
}

BufferId Builder::add_constant(const Tensor& tensor) {
  program_.constants.push_back(tensor);
  return add_buffer({Buffer::Kind::constant, program_.constants.size() - 1});
}

BufferId Builder::allocate(size_t bytes, Buffer::Kind kind) {
  const BufferId buffer = add_buffer({kind, (kind == Buffer::Kind::local ? locals_ : scratch_).take(bytes)});
  contents_[buffer].bytes = bytes;
  return buffer;
}

void Builder::release(BufferId buffer) {
  const auto [kind, offset] = program_.buffers[buffer];
  (kind == Buffer::Kind::local ? locals_ : scratch_).give_back(offset, contents_[buffer].bytes);
  contents_[buffer].known.clear();
}

void Builder::forget(BufferId buffer) {
  contents_[buffer].written = ++clock_;
  contents_[buffer].known.clear();
}

Pointer Builder::indexed(Pointer pointer, Reg value, const Bounds& bounds, int64_t stride) {
  if (const std::optional<uint64_t> bits = bits_of(value)) {
    auto position = static_cast<int64_t>(*bits);
    if (position < 0 && bounds.wraps) position += bounds.size;
    if (position >= 0 && position < bounds.size) return pointer.plus(position * stride);
  }
  // Checks of one value against the same bounds are shared, and only the first can fail.
  Reg& position = checks_.try_emplace({value, bounds.size, bounds.wraps}, no_reg).first->second;
  if (position == no_reg || !is_open(facts_[position].site)) {
    position = append({Code::checked_index, {}, {value}, std::ssize(program_.bounds)});
    program_.bounds.push_back(bounds);
  }
  if (stride != 0) pointer.steps.push_back({position, stride});
  return pointer;
}

Reg Builder::address(const Pointer& pointer) {
  Reg sum = share({Code::address, {}, {}, pointer.buffer});
  if (pointer.offset != 0) sum = compute_index(Code::index_add, {sum, index(pointer.offset)});
  for (const auto& [position, bytes] : pointer.steps) {
    sum = compute_index(Code::index_add, {sum, compute_index(Code::index_multiply, {position}, bytes)});
  }
  return sum;
}

Reg Builder::differ(const Pointer& a, const Pointer& b) {
  return share({Code::index_differs, {DType::i32, 1}, {address(a), address(b)}});
}

// The step that changes most often becomes the second index, so that the rest of the address leaves its loop.
Instruction Builder::access(Code code, const Pointer& pointer, DType dtype, int count) {
  constexpr int64_t nearby = 1 << 30;
  Instruction instruction{code, {}, {no_reg}, pointer.offset % nearby};
  instruction.access = {pointer.buffer, contents_[pointer.buffer].written, dtype, static_cast<uint8_t>(count)};
  Pointer base = pointer.plus(-instruction.immediate);
  if (!base.steps.empty()) {
    std::ranges::sort(base.steps, {}, [&](const Pointer::Step& step) { return facts_[step.index].site.depth; });
    const auto [position, bytes] = base.steps.back();
    base.steps.pop_back();
    instruction.access.scale = bytes == 2 || bytes == 4 || bytes == 8 ? bytes : 1;
    instruction.operands.push_back(compute_index(Code::index_multiply, {position}, bytes / instruction.access.scale));
  }
  instruction.operands[0] = address(base);
  return instruction;
}

// A load stays inside the scopes in which its buffer has been written.
Reg Builder::read(Instruction load) {
  size_t depth = scopes_.size() - 1;
  while (depth > 0 && scopes_[depth].opened > load.access.version) --depth;
  const Reg reg = share(std::move(load), depth);
  facts_[reg].read = clock_;
  return reg;
}

// The elements, if they are constants or are still in registers.
std::optional<Reg> Builder::recall(const Pointer& pointer, DType dtype, int count, int lanes) {
  const Buffer& buffer = program_.buffers[pointer.buffer];
  const Contents& contents = contents_[pointer.buffer];
  if (pointer.steps != contents.steps) return std::nullopt;
  std::array<Lane, max_lanes> found;
  for (int i = 0; i < count; ++i) {
    const int64_t offset = pointer.offset + i * static_cast<int64_t>(itemsize(dtype));
    if (buffer.kind == Buffer::Kind::constant) {
      uint64_t bits = 0;
      std::memcpy(&bits, static_cast<const std::byte*>(program_.constants[buffer.position].node().data) + offset,
                  itemsize(dtype));
      found[i] = {constant({register_dtype(dtype), 1}, dtype == DType::boolean ? -bits : bits)};
      continue;
    }
    const auto known = contents.known.find(offset);
    if (known == contents.known.end() || !is_open(known->second.second)) return std::nullopt;
    found[i] = known->second.first;
    if (lanes > 1) found[i].reg = convert(found[i].reg, register_dtype(dtype));  // Masks come in two widths.
  }
  return assemble(std::span(found).first(lanes));
}

Reg Builder::load(const Pointer& pointer, DType dtype, int count, int lanes) {
  if (const std::optional<Reg> known = recall(pointer, dtype, count, lanes)) return *known;
  Instruction instruction = access(Code::load, pointer, dtype, count);
  instruction.type = {register_dtype(dtype), lanes};
  return read(std::move(instruction));
}

void Builder::store(const Pointer& pointer, DType dtype, Reg value, int count) {
  Instruction instruction = access(Code::store, pointer, dtype, count);
  const Reg stored = convert(value, register_dtype(dtype));
  instruction.operands.push_back(type(stored).lanes < count ? widen(stored, std::bit_ceil<unsigned>(count)) : stored);
  append(std::move(instruction));

  Contents& contents = contents_[pointer.buffer];
  const bool is_streamed = count > 1 && !pointer.steps.empty();  // A loop over vectors does not read them back.
  if (std::exchange(contents.steps, pointer.steps) != pointer.steps || is_streamed) contents.known.clear();
  contents.written = ++clock_;
  if (is_streamed) return;
  for (int i = 0; i < count; ++i) {
    contents.known[pointer.offset + i * static_cast<int64_t>(itemsize(dtype))] = {{value, i}, here()};
  }
}

void Builder::call(const FormulaCall& formula, BufferId arrays) {
  append({Code::formula, {}, {address({arrays})}, std::ssize(program_.formulas)});
  program_.formulas.push_back(formula);
  cost_ += scopes_.back().trips * (15 + 20 * static_cast<double>(formula.stride) / static_cast<double>(vector_bytes()));
  contents_[arrays].is_needed = true;
  forget(arrays);
}

void Builder::call(Kernel kernel, std::span<const Pointer> inputs, std::span<const Pointer> outputs) {
  const Pointer scratch{allocate(kernel.scratch_bytes + 64)};  // Not less than a cache line, so that it is aligned.
  Instruction instruction{Code::invoke, {}, {}, std::ssize(program_.kernels)};
  for (const std::span<const Pointer> pointers : {inputs, outputs, std::span(&scratch, 1)}) {
    for (const Pointer& pointer : pointers) {
      instruction.operands.push_back(address(pointer));
      contents_[pointer.buffer].is_needed = true;
    }
  }
  append(std::move(instruction));
  program_.kernels.push_back({std::move(kernel), inputs.size(), outputs.size()});
  for (const Pointer& output : outputs) forget(output.buffer);
  release(scratch.buffer);
}

}  // namespace reel::code
