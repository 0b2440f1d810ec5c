#include "reel/device/cuda/jit/loop_writer.h"

#include <algorithm>
#include <bit>
#include <cctype>

#include "reel/core/fail.h"

namespace reel::cuda {
namespace {

constexpr int64_t widest_load = 16;  // In bytes.
constexpr int64_t widest_pack = 8;

bool mentions(std::string_view lines, std::string_view name) {
  const auto in_word = [&](size_t at) { return at < lines.size() && (std::isalnum(lines[at]) || lines[at] == '_'); };
  for (size_t at = lines.find(name); at != std::string_view::npos; at = lines.find(name, at + 1)) {
    if (!in_word(at - 1) && !in_word(at + name.size()) && (at == 0 || lines[at - 1] != '.')) return true;
  }
  return false;
}

// Turns a division into a multiplication for take_digit, by the method of Granlund and Montgomery. The lower half of
// the result is a multiplier, and the upper half is a shift.
uint64_t reciprocal(uint64_t divisor) {
  if (divisor > INT32_MAX) return 0;
  const uint64_t shift = std::bit_width(divisor - 1);
  return shift << 32 | ((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
}

// An expression for whether the kernel may store to a place.
std::string may_write(Place place) {
  return place.kind == Place::Kind::output ? message("!(p_blocked & {}ULL)", Arguments::bit_of(place.position))
                                           : "true";
}

}  // namespace

int64_t Nest::packs() const {
  int64_t count = packs_in_row();
  for (const Axis& axis : std::span(axes).subspan(1)) count *= axis.size;
  return count;
}

LoopWriter::LoopWriter(Loop& loop) : loop_(loop) {
  constexpr int64_t limit = int64_t{1} << 30;  // Leaves room for a counter to step past its end.
  small_ = TensorSpec{loop.shape_}.size() <= limit;
  for (const Operand& operand : loop.operands_) {
    int64_t reach = 0;
    for (int64_t axis = 0; axis < loop.shape_.ndim(); ++axis) {
      reach += (loop.shape_[axis] - 1) * std::abs(operand.strides[axis]);
    }
    small_ = small_ && reach <= limit;
  }
}

Nest LoopWriter::nest_of(std::string name, AxisSet axes, bool inside) const {
  Nest nest{std::move(name)};
  for (int64_t i = loop_.order_.ndim() - 1; i >= 0; --i) {
    const int64_t axis = loop_.order_[i];
    if (axes.has(axis) != inside || loop_.shape_[axis] == 1) continue;
    Nest::Axis next{loop_.shape_[axis]};
    for (const Operand& operand : loop_.operands_) next.strides.push_back(operand.strides[axis]);
    const auto continues = [&](int64_t inner, int64_t outer) { return outer == inner * nest.axes.back().size; };
    if (!nest.axes.empty() && std::ranges::equal(nest.axes.back().strides, next.strides, continues)) {
      nest.axes.back().size *= next.size;
    } else {
      nest.axes.push_back(std::move(next));
    }
  }
  if (nest.axes.empty()) nest.axes.push_back({1, std::vector<int64_t>(loop_.operands_.size(), 1)});
  return nest;
}

void LoopWriter::widen(Nest& nest, const Nest* outer) const {
  int64_t width = widest_pack;
  for (size_t i = 0; i < loop_.operands_.size(); ++i) {
    const Operand& operand = loop_.operands_[i];
    const int64_t step = nest.axes[0].strides[i];
    if (operand.use == Operand::Use::pointer) return;  // Neighbouring threads then reach neighbouring elements.
    if (operand.use == Operand::Use::position || step == 0) continue;
    if (step != 1) return;
    width = std::min(width, widest_load / static_cast<int64_t>(itemsize(operand.dtype)));
    // Each row has to start as aligned as the first.
    const auto fit = [&](const Nest::Axis& axis) {
      while (axis.size > 1 && axis.strides[i] % width != 0) width /= 2;
    };
    std::ranges::for_each(std::span(nest.axes).subspan(1), fit);
    if (outer) std::ranges::for_each(outer->axes, fit);
  }
  nest.width = width;
}

std::string LoopWriter::index(int64_t value) const { return message("Index({})", loop_.arguments_.constant(value)); }

std::string LoopWriter::locate(const Nest& nest, const std::string& counter) const {
  std::string text = message("Index {}_rest = {};\n", nest.name, counter);
  for (size_t i = 0; i < nest.axes.size(); ++i) {
    std::string digit = nest.name + "_rest";
    if (i + 1 < nest.axes.size()) {
      const int64_t size = i == 0 ? nest.packs_in_row() : nest.axes[i].size;
      const std::string divisor = loop_.arguments_.constant(size);
      digit = message("take_digit({}, {}, {})", digit, divisor, loop_.arguments_.constant(reciprocal(size)));
    }
    text += message("const Index {}{} = {} * {};\n", nest.name, i, digit, i == 0 ? nest.width : 1);
  }
  return text;
}

std::string LoopWriter::offset(size_t operand, const Nest& nest, const Nest* outer) const {
  std::string sum = outer ? offset(operand, *outer, nullptr) : "0";
  for (size_t i = 0; i < nest.axes.size(); ++i) {
    const int64_t stride = nest.axes[i].strides[operand];
    if (stride != 0) sum += message(" + {}{}{}", nest.name, i, stride == 1 ? "" : " * " + index(stride));
  }
  return sum;
}

std::string LoopWriter::first_element(size_t operand, const Nest& nest, const Nest* outer, size_t alignment) const {
  const Operand& o = loop_.operands_[operand];
  const std::string address = loop_.arguments_.address(o.place, alignment);
  return message("(({}*){} + ({}))", o.dtype, address, offset(operand, nest, outer));
}

// Returns the operands that `lines` mention. An output is stored only by the first lines that mention it. Later lines
// see its variable.
std::vector<size_t> LoopWriter::take_operands_of(const std::string& lines) {
  std::vector<size_t> found;
  for (size_t i = 0; i < loop_.operands_.size(); ++i) {
    const Operand& operand = loop_.operands_[i];
    if (!mentions(lines, operand.name)) continue;
    if (operand.use != Operand::Use::write || written_.insert(i).second) found.push_back(i);
  }
  return found;
}

std::string LoopWriter::visit(const std::string& lines, const Nest& nest, const Nest* outer) {
  if (nest.width == 1 && !outer) return visit_in_place(lines, nest, "true");
  std::string loads, variables, results, stores;
  for (const size_t i : take_operands_of(lines)) {
    const auto& [use, name, strides, dtype, place] = loop_.operands_[i];
    const int64_t step = nest.axes[0].strides[i];
    if (use == Operand::Use::position) {
      const std::string first = offset(i, nest, outer);
      variables += message("const i64 {} = {} + lane * {};\n", name, first, index(step));
    } else if (use == Operand::Use::pointer) {
      variables += message("auto* const {} = {};\n", name, first_element(i, nest, outer));
    } else if (use == Operand::Use::read && (step == 0 || nest.width == 1)) {
      loads += message("const auto {} = widen(*{});\n", name, first_element(i, nest, outer));
    } else if (const std::string first = first_element(i, nest, outer, nest.width * itemsize(dtype));
               use == Operand::Use::read) {
      loads += message("const auto {}_pack = load<{}>({}, lanes, whole);\n", name, nest.width, first);
      variables += message("const auto {0} = widen({0}_pack.lane[lane]);\n", name);
    } else {
      loads += message("Pack<{}, {}> {}_pack = {{}};\n", dtype, nest.width, name);
      variables += message("{} {} = 0;\n", compute_dtype(dtype), name);
      results += message("{0}_pack.lane[lane] = convert<{1}>({0});\n", name, dtype);
      stores += message("if ({}) store({}_pack, {}, lanes, whole);\n", may_write(place), name, first);
    }
  }
  const std::string lanes =
      message("formula::minimum<Index>({} - {}0, {})", index(nest.axes[0].size), nest.name, nest.width);
  return message(
      "const int lanes = {0};\nconst bool whole = {1} && lanes == {2};\n{3}"
      "#pragma unroll\nfor (int lane = 0; lane < {2}; ++lane) {{\nif (lane >= lanes) break;\n{4}{5}\n{6}}}\n{7}",
      nest.width == 1 ? "1" : lanes, nest.width == 1 ? "true" : Arguments::aligned, nest.width, loads, variables, lines,
      results, stores);
}

std::string LoopWriter::visit_in_place(const std::string& lines, const Nest& nest, const std::string& condition) {
  std::string variables, stores;
  for (const size_t i : take_operands_of(lines)) {
    const auto& [use, name, strides, dtype, place] = loop_.operands_[i];
    if (use == Operand::Use::position) {
      variables += message("const i64 {} = {};\n", name, offset(i, nest, nullptr));
    } else if (const std::string element = first_element(i, nest, nullptr); use == Operand::Use::pointer) {
      variables += message("auto* const {} = {};\n", name, element);
    } else if (use == Operand::Use::read) {
      variables += message("const auto {} = widen(*{});\n", name, element);
    } else {
      variables += message("{} {} = 0;\n", compute_dtype(dtype), name);
      stores += message("if ({} && {}) *{} = convert<{}>({});\n", condition, may_write(place), element, dtype, name);
    }
  }
  return variables + lines + "\n" + stores;
}

KernelText LoopWriter::finish(const std::string& declarations, const std::string& body) const {
  return {
      "reel_" + loop_.name_,
      message("#include \"loop.cuh\"\n#include \"totals.cuh\"\n{}using namespace reel::cuda;\nusing Index = {};\n{}",
              loop_.includes_, small_ ? "i32" : "i64", declarations),
      message("const u64 p_blocked = blocked_outputs({}, {});\n{}", Arguments::guarded, Arguments::alarm, body)};
}

}  // namespace reel::cuda
