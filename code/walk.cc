#include "reel/code/walk.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "reel/code/elementwise.h"
#include "reel/ops/internal/primitives.h"

namespace reel::code {
namespace {

using Points = InlineVector<Point, 8>;

class Walker {
 public:
  Walker(Builder& builder, const Nest& nest, const Walk& walk)
      : builder_(builder),
        nest_(nest),
        walk_(walk),
        written_(buffers_written(nest)),
        counters_(nest.shape.size(), no_reg),
        kept_levels_(std::ranges::count_if(walk.order, [&](int64_t axis) { return !nest.reduced.has(axis); })) {
    for (const Result& result : nest.results) {
      if (result.reduces()) reductions_.push_back(&result);
    }
  }

  // Walks the axes from `level` on. Inside the kept axes, returns a total for each reduction and each kept point.
  Regs visit(int64_t level, const Points& points) {
    if (level == kept_levels_ && kept_points_ == 0 && !reductions_.empty()) return reduce(points), Regs();
    if (level == walk_.order.ndim()) return compute(points);
    const int64_t axis = walk_.order[level];
    if (walk_.unrolled.has(axis)) return visit(level + 1, spread(points, axis, 0, nest_.shape[axis]));

    const auto share = std::ranges::find(walk_.shares, axis, &Walk::Share::axis);
    const bool is_shared = share != walk_.shares.end();
    Regs totals;
    const auto add_run = [&](int64_t start, int64_t step, int64_t trips) {
      if (step * trips == 0) return;
      const auto body = [&, inner = spread(points, axis, start, step)](Reg counter) {
        counters_[axis] = counter;
        const Regs found = visit(level + 1, inner);
        counters_[axis] = no_reg;
        return found;
      };
      if (trips == 1 && !is_shared) return combine(totals, body(no_reg));
      const auto [first, end] =
          is_shared ? iterations_of(builder_, *share, trips) : std::pair(builder_.index(0), builder_.index(trips));
      const auto scaled = [&](Reg trip) { return builder_.compute_index(Code::index_multiply, {trip}, step); };
      const int64_t most = is_shared && kept_points_ > 0 ? (trips + share->parts - 1) / share->parts : trips;
      combine(totals, loop(scaled(first), scaled(end), step, most, body));
    };
    const std::vector<int64_t> cuts = cuts_of(nest_, walk_, axis);
    for (size_t i = 0; i + 1 < cuts.size(); ++i) {
      const int64_t step = walk_.step(axis), length = cuts[i + 1] - cuts[i];
      add_run(cuts[i], step, length / step);
      add_run(cuts[i + 1] - length % step, length % step, 1);
    }
    return totals;
  }

 private:
  // A copy of all the points for each position, or each vector, of a range on an axis.
  Points spread(const Points& points, int64_t axis, int64_t start, int64_t length) const {
    const Vectors vectors = axis == walk_.vectors.axis ? walk_.vectors : Vectors();
    Points all;
    for (int64_t done = 0; done < length * vectors.row; done += vectors.lanes) {
      for (Point point : points) {
        point.at[axis] = start + done / vectors.row;
        if (axis == vectors.axis) {
          point.skipped = done % vectors.row;
          point.count = static_cast<int>(std::min<int64_t>(vectors.lanes, length * vectors.row - done));
        }
        all.push_back(std::move(point));
      }
    }
    return all;
  }

  Regs loop(Reg first, Reg end, int64_t step, int64_t trips, const std::function<Regs(Reg)>& body) {
    int64_t run = 1;  // The trips of the loop inside this one.
    while (kept_points_ > 0 && trips > run * walk_.longest_run) run *= walk_.longest_run;
    Regs initial{first};
    for (const Result* result : reductions_) initial.insert(initial.end(), kept_points_, identity(*result));

    const Regs carried = builder_.begin_loop(initial, end, written_, (trips + run - 1) / run);
    const auto advanced = [&] {
      return builder_.compute_index(Code::index_add, {carried[0], builder_.index(run * step)});
    };
    Regs totals(carried.begin() + 1, carried.end());
    combine(totals, run == 1 ? body(carried[0])
                             : loop(carried[0], builder_.compute_index(Code::index_minimum, {advanced(), end}), step,
                                    run, body));
    totals.insert(totals.begin(), advanced());
    totals = builder_.end_loop(totals);
    return {totals.begin() + 1, totals.end()};
  }

  // The totals are numbered as `spread` leaves the points: those of one total are `kept_points_` apart.
  Regs compute(const Points& points) {
    Block block(builder_, nest_, walk_.vectors, counters_, points);
    std::vector<Regs> terms(reductions_.size() * kept_points_);
    for (size_t point = 0; point < points.size(); ++point) {
      InlineVector<Reg, 8> values;
      for (const Result& result : nest_.results) values.push_back(block.value(result.term, point));
      for (size_t i = 0, reduction = 0; i < values.size(); ++i) {
        const Result& result = nest_.results[i];
        if (!result.reduces()) {
          block.store(result, point, values[i]);
          continue;
        }
        // Like a binary counter, this pairs the terms up as they come, and so holds few registers.
        Regs& partial = terms[reduction++ * kept_points_ + point % kept_points_];
        partial.push_back(padded(result, values[i], points[point].count));
        for (size_t seen = point / kept_points_ + 1; seen % 2 == 0; seen /= 2) merge_last(result, partial);
      }
    }
    block.finish();
    Regs totals;
    for (Regs& partial : terms) {
      while (partial.size() > 1) merge_last(*reductions_[totals.size() / kept_points_], partial);
      totals.push_back(partial[0]);
    }
    return totals;
  }

  void reduce(const Points& points) {
    kept_points_ = points.size();
    const Regs totals = visit(kept_levels_, points);
    Block block(builder_, nest_, reduces_lanes() ? Vectors() : walk_.vectors, counters_, points);
    for (size_t i = 0; i < totals.size(); ++i) {
      const Result& result = *reductions_[i / points.size()];
      Reg total = totals[i];
      for (int half = reduces_lanes() ? walk_.vectors.lanes / 2 : 0; half > 0; half /= 2) {
        InlineVector<Lane, max_lanes> lanes;
        for (int lane = 0; lane < 2 * half; ++lane) lanes.push_back({total, lane});
        total = combined(result, builder_.assemble(std::span(lanes).first(half)),
                         builder_.assemble(std::span(lanes).last(half)));
      }
      // A sum starts from +0, and so is never -0.
      if (result.combine == &prim::add) total = combined(result, total, builder_.number(result.array.dtype, 0));
      block.store(result, i % points.size(), total);
    }
    kept_points_ = 0;
  }

  bool reduces_lanes() const { return walk_.vectors.axis >= 0 && nest_.reduced.has(walk_.vectors.axis); }

  Reg identity(const Result& result) {
    const DType dtype = register_dtype(result.array.dtype);
    const bool is_max = result.combine == &prim::maximum;
    Reg scalar = builder_.number(dtype, result.combine == &prim::multiply ? 1 : 0);
    if (is_max || result.combine == &prim::minimum) {
      const uint64_t lowest = result.array.dtype == DType::boolean ? 0 : uint64_t{1} << detail::info(dtype).digits;
      scalar = is_floating(dtype) ? builder_.number(dtype, is_max ? -HUGE_VAL : HUGE_VAL)
                                  : builder_.constant({dtype, 1}, is_max ? lowest : ~lowest);
    }
    return builder_.widen(scalar, walk_.vectors.lanes);
  }

  // A term whose unused lanes do not change a total.
  Reg padded(const Result& result, Reg value, int count) {
    value = builder_.convert(value, register_dtype(result.array.dtype));
    if (!reduces_lanes()) return value;
    InlineVector<Lane, max_lanes> lanes(walk_.vectors.lanes);
    for (int lane = 0; lane < walk_.vectors.lanes; ++lane)
      lanes[lane] = {lane < count ? value : identity(result), lane};
    return builder_.assemble(lanes);
  }

  Reg combined(const Result& result, Reg a, Reg b) {
    return apply(builder_, *result.combine, result.array.dtype, std::array{a, b});
  }

  void merge_last(const Result& result, Regs& partial) {
    const Reg last = partial.back();
    partial.pop_back();
    partial.back() = combined(result, partial.back(), last);
  }

  void combine(Regs& totals, Regs more) {
    for (size_t i = 0; i < totals.size(); ++i) more[i] = combined(*reductions_[i / kept_points_], totals[i], more[i]);
    totals = std::move(more);
  }

  Builder& builder_;
  const Nest& nest_;
  const Walk& walk_;
  std::vector<BufferId> written_;
  Regs counters_;
  int64_t kept_levels_;
  std::vector<const Result*> reductions_;
  size_t kept_points_ = 0;  // It is 0 except inside the reduced axes.
};

}  // namespace

Walk Walk::with(const Nest& nest, Vectors vectors, bool tiny) {
  Walk walk{vectors, vectors.lanes / std::gcd<int64_t>(vectors.lanes, vectors.row)};
  const auto is_in_vectors = [&](int64_t axis) {
    return axis == vectors.axis || (vectors.row > 1 && axis == vectors.axis + 1);
  };
  int64_t points = walk.group * vectors.row / vectors.lanes;
  for (int64_t axis = nest.shape.ndim() - 1; axis >= 0; --axis) {
    if (is_in_vectors(axis) || !(tiny || (nest.shape[axis] <= 4 && points * nest.shape[axis] <= 16))) continue;
    walk.unrolled.add(axis);
    points *= nest.shape[axis];
  }

  // Among the kept axes, and among the reduced ones, the unrolled axes come last.
  for (int64_t axis = 0; axis < nest.shape.ndim(); ++axis) {
    if (axis == vectors.axis || !is_in_vectors(axis)) walk.order.push_back(axis);
  }
  std::ranges::sort(walk.order, {},
                    [&](int64_t axis) { return std::tuple(nest.reduced.has(axis), walk.unrolled.has(axis), axis); });

  // A call has a fixed cost, which many vectors should share. Otherwise a few dozen instructions hide the loop's own.
  const bool has_calls = std::ranges::any_of(nest.terms, [&](const Term& term) { return nest.is_call(term); });
  const int64_t wanted = has_calls ? std::clamp<int64_t>(256 / std::ssize(nest.terms), 4, 16)
                                   : std::min<int64_t>(48 / std::ssize(nest.terms), 4);
  walk.groups = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(wanted / points, 1)));
  return walk;
}

std::vector<int64_t> cuts_of(const Nest& nest, const Walk& walk, int64_t axis) {
  // A group that straddles the end of a piece is cut out whole, so that the vectors around it stay aligned.
  const int64_t unit = axis == walk.vectors.axis ? walk.group : 1, size = nest.shape[axis];
  std::vector<int64_t> cuts{0, size};
  for (const Term& term : nest.terms) {
    if (term.kind != Term::Kind::pieces || term.axis != axis) continue;
    for (const int64_t end : std::span(term.ends).first(term.ends.size() - 1)) {
      cuts.insert(cuts.end(), {end / unit * unit, std::min((end + unit - 1) / unit * unit, size)});
    }
  }
  std::ranges::sort(cuts);
  cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
  return cuts;
}

std::pair<Reg, Reg> iterations_of(Builder& builder, const Walk::Share& share, int64_t trips) {
  const auto boundary = [&](Reg part) {
    return builder.compute_index(Code::index_shift, {builder.compute_index(Code::index_multiply, {part}, trips)},
                                 std::countr_zero<uint64_t>(share.parts));
  };
  return {boundary(share.first), boundary(share.end)};
}

std::vector<BufferId> buffers_written(const Nest& nest) {
  std::vector<BufferId> buffers(nest.results.size());
  std::ranges::transform(nest.results, buffers.begin(), [](const Result& result) { return result.array.first.buffer; });
  return buffers;
}

void emit_loops(Builder& builder, const Nest& nest, const Walk& walk) {
  Walker(builder, nest, walk).visit(0, {Point{Shape(nest.shape.size(), 0)}});
}

}  // namespace reel::code
