#include "tests/ops/table/rows.h"

#include "reel/reel.h"
#include "tests/ops/table/rows/joined.h"

namespace reel::testing {
namespace {

const Slice all;
const Slice backwards({}, {}, -1);

Tensor largest_two(const Tensor& x) {
  const auto [values, indices] = top_k(x, 2);
  return joined(std::vector{values, indices});
}

constexpr bool depends_on_data = true;

const Row table[] = {
    {"index/basic", [](Inputs& x) { return x[0][{newaxis, backwards, ellipsis, -1, newaxis}]; }},
    {"index/array", [](Inputs& x) { return x[0][{backwards, x[1]}]; }},
    {"index/arrays", [](Inputs& x) { return x[0][{all, x[1], x[2]}]; }},
    {"index/apart", [](Inputs& x) { return x[0][{all, x[1], backwards, x[2]}]; }},
    {"index/integer_apart", [](Inputs& x) { return x[0][{1, all, x[1]}]; }},
    {"index/mask", [](Inputs& x) { return x[0][{ellipsis, x[1]}]; }, depends_on_data},
    {"at/set_basic", [](Inputs& x) { return at(x[0], {1, all, backwards}).set(x[1]); }},
    {"at/set_mask", [](Inputs& x) { return at(x[0], x[1]).set(x[2]); }},
    {"at/set_wider", [](Inputs& x) { return at(x[0], 1).set(x[1]); }},
    {"at/add_apart", [](Inputs& x) { return at(x[0], {x[1], all, x[2]}).add(x[3]); }},
    {"at/add_mask_apart", [](Inputs& x) { return at(x[0], {1, all, x[1]}).add(x[2]); }},
    {"at/min", [](Inputs& x) { return at(x[0], x[1]).min(x[2]); }},
    {"take_along_axis", [](Inputs& x) { return take_along_axis(x[0], x[1]); }},
    {"scatter/0", [](Inputs& x) { return scatter(x[0], x[1], x[2], 0); }},
    {"scatter/broadcast", [](Inputs& x) { return scatter(x[0], x[1], x[2], 1); }},
    {"scatter_max", [](Inputs& x) { return scatter_max(x[0], x[1], x[2], 0); }},
    {"one_hot", [](Inputs& x) { return one_hot(x[0], 4); }},
    {"segment_sum", [](Inputs& x) { return segment_sum(x[0], x[1], 3); }},
    {"segment_mean", [](Inputs& x) { return segment_mean(x[0], x[1], 5); }},
    {"repeat", [](Inputs& x) { return repeat(x[0], 2, 0); }},
    {"repeat/counts", [](Inputs& x) { return repeat(x[0], x[1], -1); }, depends_on_data},

    {"sort", [](Inputs& x) { return sort(x[0], 0); }},
    {"argsort", [](Inputs& x) { return argsort(x[0]); }},
    {"argsort/descending", [](Inputs& x) { return argsort(x[0], 0, {.descending = true}); }},
    {"top_k", [](Inputs& x) { return largest_two(x[0]); }},
    {"searchsorted", [](Inputs& x) { return searchsorted(sort(x[0]), x[1]); }},
    {"searchsorted/right", [](Inputs& x) { return searchsorted(sort(x[0]), x[1], {.right = true}); }},
    {"nonzero", [](Inputs& x) { return stack(nonzero(x[0])); }, depends_on_data},
    {"count_nonzero", [](Inputs& x) { return count_nonzero(x[0], 1); }},
    {"isin", [](Inputs& x) { return isin(x[0], x[1]); }},
    {"unique_all", [](Inputs& x) { return joined(unique_all(x[0])); }, depends_on_data},

    {"prod/last", [](Inputs& x) { return prod(x[0], -1); }},
    {"prod/outer", [](Inputs& x) { return prod(x[0], {0, 2}, true); }},
    {"cumsum/0", [](Inputs& x) { return cumsum(x[0], 0); }},
    {"cumsum/flat", [](Inputs& x) { return cumsum(x[0]); }},
    {"cumprod/0", [](Inputs& x) { return cumprod(x[0], 0); }},
    {"cumprod/last", [](Inputs& x) { return cumprod(x[0], -1); }},
    {"cummax/0", [](Inputs& x) { return cummax(x[0], 0); }},
    {"cummax/flat", [](Inputs& x) { return cummax(x[0]); }},
    {"cummin/0", [](Inputs& x) { return cummin(x[0], 0); }},
    {"cummin/last", [](Inputs& x) { return cummin(x[0], -1); }},
    {"cumulative_sum", [](Inputs& x) { return cumulative_sum(x[0], 1, {.include_initial = true}); }},
    {"cumulative_prod", [](Inputs& x) { return cumulative_prod(x[0], {}, {.include_initial = true}); }},
    {"diff", [](Inputs& x) { return diff(x[0], {.n = 2, .axis = 0, .prepend = x[1]}); }},
};

}  // namespace

std::span<const Row> indexing_rows() { return table; }

}  // namespace reel::testing
