// The choices for a nest: along which axis its vectors run, and how its work is divided.

#include "reel/code/nest.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "reel/code/walk.h"

namespace reel::code {
namespace {

constexpr int64_t most_tasks = 64;
constexpr int64_t work_for_a_task = 1 << 16;  // In elements times terms.

int64_t power_below(int64_t value) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(value, 1)));
}

// The lanes of a vector must share their index in a lookup, and must not be scattered to one place.
bool can_hold_lanes(const Nest& nest, int64_t axis) {
  const auto is_even = [&](const auto& user) { return !user.lookup || user.lookup->indices.strides[axis] == 0; };
  return std::ranges::all_of(nest.terms, is_even) && std::ranges::all_of(nest.results, [&](const Result& result) {
           return is_even(result) && (!result.lookup || result.array.strides[axis] != 0);
         });
}

// The ways to lay out vectors that are worth a trial.
std::vector<Vectors> candidates(const Nest& nest, size_t vector_bytes) {
  size_t widest = 4;
  for (const Term& term : nest.terms) widest = std::max(widest, itemsize(term.dtype));
  const int64_t most = static_cast<int64_t>(vector_bytes / widest), last = nest.shape.ndim() - 1;
  const auto along = [&](int64_t axis, int64_t row) {
    return Vectors{axis, static_cast<int>(std::min(most, power_below(2 * nest.shape[axis] * row - 1))), row};
  };

  bool in_order = can_hold_lanes(nest, last) && (nest.shape[last] >= 4 * most || last == 0);
  for_each_array(nest, [&](const Array& array) { in_order = in_order && std::abs(array.strides[last]) <= 1; });
  if (in_order) return {along(last, 1)};

  std::vector<Vectors> found;
  for (int64_t axis = last; axis >= 0; --axis) {
    if (can_hold_lanes(nest, axis)) found.push_back(along(axis, 1));
  }
  if (last > 0 && nest.shape[last] < max_lanes && nest.shape[last] % most != 0 && can_hold_lanes(nest, last) &&
      can_hold_lanes(nest, last - 1) && nest.reduced.has(last) == nest.reduced.has(last - 1)) {
    found.push_back(along(last - 1, nest.shape[last]));
  }
  if (found.empty()) found.emplace_back();
  return found;
}

// Writes the code for each candidate, and keeps the cheapest.
Walk choose_walk(const Nest& nest, size_t vector_bytes) {
  const std::vector<Vectors> all = candidates(nest, vector_bytes);
  if (all.size() == 1) return Walk::with(nest, all[0]);
  Nest trial = nest;
  std::vector<BufferId> buffers;
  for_each_array(trial, [&](Array& array) {
    const auto known = std::ranges::find(buffers, array.first.buffer) - buffers.begin();
    if (known == std::ssize(buffers)) buffers.push_back(array.first.buffer);
    array.first = {static_cast<BufferId>(known), array.first.offset};
  });
  const auto cost = [&](Vectors vectors) {
    Builder builder(vector_bytes);
    for (size_t i = 0; i < buffers.size(); ++i) builder.add_buffer({Buffer::Kind::input, i});
    emit_loops(builder, trial, Walk::with(nest, vectors));
    return builder.cost();
  };
  std::vector<double> costs(all.size());
  std::ranges::transform(all, costs.begin(), cost);
  return Walk::with(nest, all[std::ranges::min_element(costs) - costs.begin()]);
}

// An axis with a loop, and the most iterations that the loop has between two cuts.
struct Longest {
  int64_t axis = -1;
  int64_t trips = 0;
};

// The outermost loop that is long enough to be divided evenly, or else the longest.
Longest longest_loop(const Nest& nest, const Walk& walk, bool reduced) {
  Longest found;
  for (const int64_t axis : walk.order) {
    if (nest.reduced.has(axis) != reduced || walk.unrolled.has(axis) || found.trips >= 16) continue;
    const std::vector<int64_t> cuts = cuts_of(nest, walk, axis);
    for (size_t i = 1; i < cuts.size(); ++i) {
      if (const int64_t trips = (cuts[i] - cuts[i - 1]) / walk.step(axis); trips > found.trips) found = {axis, trips};
    }
  }
  return found;
}

// A sum of columns goes down each column in turn. It stays in the cache only if it takes a band of rows at a time.
int64_t bands_for_cache(const Nest& nest, const Walk& walk, const Longest& rows) {
  constexpr int64_t cached_bytes = 1 << 14, fewest_rows = 16;
  const int64_t columns = walk.vectors.axis;
  if (columns < 0 || nest.reduced.has(columns)) return 1;
  int64_t row_bytes = 0;
  for_each_array(nest, [&](const Array& array) {
    const int64_t down = std::abs(array.strides[rows.axis]), along = std::abs(array.strides[columns]);
    if (along > 0 && down > along && std::ranges::count(array.strides, 0) == 0) {
      row_bytes = std::max(row_bytes, down * array.item_bytes());
    }
  });
  return row_bytes == 0 ? 1 : power_below(rows.trips / std::max(fewest_rows, cached_bytes / row_bytes));
}

Walk::Share share_of_task(Builder& builder, int64_t axis, int64_t tasks) {
  return {axis, tasks, builder.compute_index(Code::first_task, {}), builder.compute_index(Code::end_task, {})};
}

void emit_nest(Builder& builder, Nest nest, bool of_partial_results);

// Divides a reduced axis into bands, each of which leaves partial results. A second nest then reduces those.
// The tasks divide `shared_axis`, or else the bands.
void emit_in_bands(Builder& builder, Nest nest, Walk walk, int64_t axis, int64_t bands, int64_t tasks,
                   std::optional<int64_t> shared_axis) {
  Nest second{nest.shape, {1}};
  Shape order;
  for (int64_t own = 0; own < nest.shape.ndim(); ++own) {
    if (nest.reduced.has(order.emplace_back(own))) second.shape[own] = 1;
  }
  const int64_t size = size_of(second.shape);
  second.shape.insert(second.shape.begin(), bands);
  for (Result& result : nest.results) {
    if (!result.reduces()) continue;
    Array partial{{builder.allocate(bands * size * itemsize(result.array.dtype))},
                  result.array.dtype,
                  dense_strides(nest.shape, order, nest.reduced)};
    Array whole = std::exchange(result.array, partial);
    partial.strides.insert(partial.strides.begin(), size);
    whole.strides.insert(whole.strides.begin(), 0);
    second.results.push_back({second.add_load(partial), whole, result.combine});
  }

  std::pair range(builder.index(0), builder.index(bands));
  if (tasks > 1 && shared_axis) walk.shares.push_back(share_of_task(builder, *shared_axis, tasks));
  if (tasks > 1 && !shared_axis) range = iterations_of(builder, share_of_task(builder, -1, tasks), bands);
  const Reg band = builder.begin_loop({range.first}, range.second, buffers_written(nest), bands)[0];
  const Reg next = builder.compute_index(Code::index_add, {band, builder.index(1)});
  walk.shares.push_back({axis, bands, band, next});
  for (Result& result : nest.results) {
    if (result.reduces()) result.array.first.steps.push_back({band, size * result.array.item_bytes()});
  }
  emit_loops(builder, nest, walk);
  builder.end_loop({next});
  if (tasks > 1) builder.begin_stage(1);
  emit_nest(builder, second, true);
  for (const Term& partial : second.terms) builder.release(partial.array.first.buffer);
}

void emit_nest(Builder& builder, Nest nest, bool of_partial_results) {
  const bool tiny = is_tiny(nest.shape);
  simplify_axes(nest);
  if (tiny) return emit_loops(builder, nest, Walk::with(nest, {}, true));
  Walk walk = choose_walk(nest, builder.vector_bytes());

  int64_t work = 0;
  for (const Term& term : nest.terms) work += nest.is_call(term) ? 16 : 1;
  const bool scatters = nest.results[0].lookup.has_value();
  int64_t tasks = !builder.is_outermost() || scatters
                      ? 1
                      : std::min(most_tasks, power_below(size_of(nest.shape) / (work_for_a_task / work + 1)));
  const Longest kept = longest_loop(nest, walk, false), reduced = longest_loop(nest, walk, true);
  int64_t bands = reduced.axis < 0 ? 1 : bands_for_cache(nest, walk, reduced);
  // The roundings of a few partial results do not average out, and a column has no lanes to spread its terms over.
  if (of_partial_results || bands > 1) walk.longest_run = 4;
  if (kept.trips < 8) bands = std::max(bands, std::min(tasks, power_below(reduced.trips)));

  // The tasks divide the bands, or a kept axis.
  const bool share_bands = bands >= std::min<int64_t>(kept.trips, 16);
  tasks = std::min(tasks, power_below(share_bands ? bands : kept.trips));
  if (tasks > 1) builder.begin_stage(tasks);
  if (bands > 1) {
    return emit_in_bands(builder, std::move(nest), walk, reduced.axis, bands, tasks,
                         share_bands ? std::nullopt : std::optional(kept.axis));
  }
  if (tasks > 1) walk.shares.push_back(share_of_task(builder, kept.axis, tasks));
  emit_loops(builder, nest, walk);
  if (tasks > 1) builder.begin_stage(1);
}

}  // namespace

void emit(Builder& builder, Nest nest) { emit_nest(builder, std::move(nest), false); }

}  // namespace reel::code
