#include "reel/code/block.h"

#include <algorithm>
#include <bit>
#include <map>

#include "reel/code/elementwise.h"
#include "reel/ops/internal/primitives.h"

namespace reel::code {
namespace {

constexpr int64_t most_scalar_calls = 2;  // For more elements, one call on a vector is faster.

bool has(uint32_t lanes, int lane) { return (lanes >> lane & 1) != 0; }

// Fills an array with lanes, and stores them a whole vector at a time, so that loading the array does not stall.
class Packer {
 public:
  Packer(Builder& builder, Pointer first, DType dtype)
      : builder_(builder), next_(std::move(first)), dtype_(dtype), lanes_(builder.vector_bytes() / itemsize(dtype)) {}

  void add(Lane lane) {
    waiting_.push_back(lane);
    if (waiting_.size() == lanes_) flush();
  }

  void flush() {
    if (waiting_.empty()) return;
    waiting_.resize(lanes_);
    builder_.store(next_, dtype_, builder_.assemble(waiting_), static_cast<int>(lanes_));
    next_.offset += static_cast<int64_t>(builder_.vector_bytes());
    waiting_.clear();
  }

 private:
  Builder& builder_;
  Pointer next_;
  DType dtype_;
  size_t lanes_;
  InlineVector<Lane, max_lanes> waiting_;
};

}  // namespace

bool Nest::is_call(const Term& term) const {
  return term.kind == Term::Kind::apply && term.op != &prim::astype &&
         !is_inline(*term.op, terms[term.operands.back()].dtype);
}

Block::Block(Builder& builder, const Nest& nest, Vectors vectors, const Regs& counters, std::span<const Point> points)
    : builder_(builder), nest_(nest), vectors_(vectors), counters_(counters), points_(points) {}

void Block::finish() {
  for (const BufferId buffer : arrays_) builder_.release(buffer);
}

int64_t Block::position(size_t point, int64_t axis, int lane) const {
  const int64_t start = points_[point].at[axis], steps = points_[point].skipped + lane;
  if (axis == vectors_.axis) return start + steps / vectors_.row;
  return vectors_.row > 1 && axis == vectors_.axis + 1 ? steps % vectors_.row : start;
}

Block::Offsets Block::offsets(const Array& array, size_t point) const {
  Offsets result{};
  for (int lane = 0; lane < points_[point].count; ++lane) {
    for (int64_t axis = 0; axis < nest_.shape.ndim(); ++axis) {
      result[lane] += position(point, axis, lane) * array.strides[axis];
    }
  }
  return result;
}

// The address that `offsets` count from. All lanes of a vector have the same index in a lookup.
Pointer Block::start(const Array& array, const std::optional<Lookup>& lookup, size_t point) {
  Pointer pointer = array.first;
  for (int64_t axis = 0; axis < nest_.shape.ndim(); ++axis) {
    if (counters_[axis] == no_reg || array.strides[axis] == 0) continue;
    pointer.steps.push_back({counters_[axis], array.strides[axis] * array.item_bytes()});
  }
  if (!lookup) return pointer;
  const Reg index = gather(start(lookup->indices, {}, point), DType::i64, offsets(lookup->indices, point), 1);
  return builder_.indexed(pointer, index, {lookup->size, lookup->wraps, builder_.add_failure(lookup->failure)},
                          lookup->stride * array.item_bytes());
}

// Loads windows of consecutive elements, and picks the lanes from them. No window reaches past the wanted elements.
Reg Block::gather(const Pointer& first, DType dtype, const Offsets& offsets, LaneSet wanted) {
  const auto at = [&](int64_t offset) { return first.plus(offset * static_cast<int64_t>(itemsize(dtype))); };
  const auto range_below = [&](LaneSet lanes, int64_t limit) {
    std::pair range{INT64_MAX, INT64_MIN};
    for (int lane = 0; lane < vectors_.lanes; ++lane) {
      if (!has(lanes, lane) || offsets[lane] >= limit) continue;
      range = {std::min(range.first, offsets[lane]), std::max(range.second, offsets[lane])};
    }
    return range;
  };
  const auto [lowest, highest] = range_below(wanted, INT64_MAX);
  if (lowest == highest) return builder_.load(at(lowest), dtype);

  std::array<Lane, max_lanes> lanes;
  while (wanted != 0) {
    auto [low, high] = range_below(wanted, range_below(wanted, INT64_MAX).first + vectors_.lanes);
    if (low != high && highest - lowest + 1 >= vectors_.lanes) {
      low = std::min(low, highest + 1 - vectors_.lanes);
      high = low + vectors_.lanes - 1;
    }
    const int count = static_cast<int>(high - low + 1);
    const Reg window = builder_.load(at(low), dtype, count, count == 1 ? 1 : vectors_.lanes);
    for (int lane = 0; lane < vectors_.lanes; ++lane) {
      if (!has(wanted, lane) || offsets[lane] > high) continue;
      lanes[lane] = {builder_.convert(window, register_dtype(dtype)), static_cast<int>(offsets[lane] - low)};
      wanted &= ~(1U << lane);
    }
  }
  return builder_.assemble(std::span(lanes).first(vectors_.lanes));
}

Reg Block::value(size_t term, size_t point, LaneSet wanted, bool everywhere) {
  // A load is asked for anew each time. The builder shares it, and learns that the memory still holds the value.
  if (const Term& load = nest_.terms[term]; load.kind == Term::Kind::load) {
    return gather(start(load.array, load.lookup, point), load.dtype, offsets(load.array, point), wanted);
  }
  if (const auto found = known_.find(key(term, point, wanted)); found != known_.end()) return found->second;
  const Reg reg = compute(term, point, wanted, everywhere);
  return known_[key(term, point, wanted)] = reg;
}

Reg Block::compute(size_t term, size_t point, LaneSet wanted, bool everywhere) {
  const Term& own = nest_.terms[term];
  if (own.kind == Term::Kind::zero) return builder_.constant({register_dtype(own.dtype), 1}, 0);
  if (own.kind == Term::Kind::pieces) return join_pieces(own, point, wanted);
  if (nest_.is_call(own)) {
    if (vectors_.lanes == 1 && size_of(nest_.shape) <= most_scalar_calls) {
      Regs scalars;
      for (const size_t operand : own.operands) scalars.push_back(value(operand, point, wanted, everywhere));
      if (const std::optional<Reg> result = apply_to_scalars(builder_, *own.op, scalars)) return *result;
    }
    if (!waiting_.contains(key(term, point, wanted))) {
      call(term, point, everywhere ? points_.size() : point + 1, wanted, everywhere);
    }
    const Waiting& results = waiting_.at(key(term, point, wanted));
    return gather(results.first, own.dtype, results.offsets, wanted);
  }

  // Loads come last, so that they do not hold registers while the other operands are computed.
  InlineVector<Reg, 3> operands(own.operands.size());
  for (const bool loads : {false, true}) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if ((nest_.terms[own.operands[i]].kind == Term::Kind::load) != loads) continue;
      operands[i] = value(own.operands[i], point, wanted, everywhere);
    }
  }
  if (own.kind == Term::Kind::mul_add) return builder_.compute(Code::mul_add, {operands[0], operands[1], operands[2]});
  const DType operand = nest_.terms[own.operands.back()].dtype;
  return own.op == &prim::astype ? cast(builder_, operands[0], operand, own.dtype)
                                 : apply(builder_, *own.op, operand, operands);
}

Reg Block::join_pieces(const Term& term, size_t point, LaneSet wanted) {
  std::pmr::map<size_t, LaneSet> pieces(&memory_);
  for (int lane = 0; lane < vectors_.lanes; ++lane) {
    if (!has(wanted, lane)) continue;
    pieces[std::ranges::upper_bound(term.ends, position(point, term.axis, lane)) - term.ends.begin()] |= 1U << lane;
  }
  std::array<Lane, max_lanes> lanes;
  for (const auto& [piece, inside] : pieces) {
    const Reg part = value(term.operands[piece], point, inside, false);
    if (pieces.size() == 1) return part;
    for (int lane = 0; lane < vectors_.lanes; ++lane) {
      if (has(inside, lane)) lanes[lane] = {builder_.convert(part, register_dtype(term.dtype)), lane};
    }
  }
  return builder_.assemble(std::span(lanes).first(vectors_.lanes));
}

// One call serves many points. Points whose operands are the same registers share their results.
void Block::call(size_t term, size_t first_point, size_t end_point, LaneSet wanted, bool everywhere) {
  const Term& own = nest_.terms[term];
  const size_t arity = own.operands.size(), vector = builder_.vector_bytes();
  const size_t bytes = (end_point - first_point) * vectors_.lanes * itemsize(own.dtype);
  const auto stride = static_cast<int64_t>((bytes + vector - 1) / vector * vector);
  const BufferId arrays = arrays_.emplace_back(builder_.allocate((arity + 1) * stride, Buffer::Kind::local));
  std::vector<Packer> packers;
  while (packers.size() < arity) {
    packers.emplace_back(builder_, Pointer{arrays, std::ssize(packers) * stride}, own.dtype);
  }

  int64_t count = 0;
  std::map<std::pair<Regs, LaneSet>, Offsets> packed;
  for (size_t point = first_point; point < end_point; ++point) {
    const LaneSet lanes = everywhere ? used_lanes(point) : wanted;
    Regs operands;
    for (const size_t operand : own.operands) operands.push_back(value(operand, point, lanes, everywhere));
    const bool are_scalars = std::ranges::all_of(operands, [&](Reg reg) { return builder_.type(reg).lanes == 1; });
    const auto [entry, is_new] = packed.try_emplace({operands, are_scalars ? 1 : lanes});
    for (int lane = 0; is_new && lane < vectors_.lanes; ++lane) {
      if (!has(entry->first.second, lane)) continue;
      std::fill(entry->second.begin() + lane, entry->second.end(), count++);
      for (size_t i = 0; i < arity; ++i) packers[i].add({operands[i], lane});
    }
    waiting_[key(term, point, lanes)] = {{arrays, std::ssize(packers) * stride}, entry->second};
  }
  for (Packer& packer : packers) packer.flush();
  builder_.call({own.op, own.dtype, arity, count, stride}, arrays);
}

void Block::store(const Result& result, size_t point, Reg value) {
  const DType dtype = result.array.dtype;
  const Pointer first = start(result.array, result.lookup, point);
  const Offsets places = offsets(result.array, point);
  if (result.lookup && result.combine) {
    value = apply(builder_, *result.combine, dtype, std::array{gather(first, dtype, places, used_lanes(point)), value});
  }
  for (int begin = 0, end = 1; begin < points_[point].count; begin = end++) {
    while (end < points_[point].count && places[end] == places[end - 1] + 1) ++end;
    Reg run = value;
    if (begin > 0 && builder_.type(value).lanes > 1) {
      InlineVector<Lane, max_lanes> lanes(std::bit_ceil<unsigned>(end - begin));
      for (int lane = begin; lane < end; ++lane) lanes[lane - begin] = {value, lane};
      run = builder_.assemble(lanes);
    }
    builder_.store(first.plus(places[begin] * result.array.item_bytes()), dtype, run, end - begin);
  }
}

}  // namespace reel::code
