// argsort and searchsorted. Blocks sort tiles in shared memory, and each later launch merges the runs in pairs. A run
// keeps no more than the count that is wanted, so for a small count the merges cost little.

#include <algorithm>
#include <bit>

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/function.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/device/layout.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

constexpr int64_t tile_size = 1024;
constexpr int64_t merge_share = 8;  // The items that one thread writes.

size_t key_bytes(DType dtype) { return std::max<size_t>(itemsize(dtype), 4); }

// A loop whose lines can use the variable `thread` and the type `Key`.
Loop loop_with_keys(std::string_view name, int64_t threads, DType dtype) {
  Loop loop(name, {threads}, {0});
  loop.include("sorting.cuh");
  loop.define(message("using Key = reel::cuda::u{};", 8 * key_bytes(dtype)));
  loop.coordinate("thread", 0);
  return loop;
}

// The host's side of the struct of that name in sorting.cuh.
struct Runs {
  int64_t in_row() const { return divide_up(length, width); }
  int64_t kept() const { return std::min(count, width); }

  std::string expression(Loop& loop, const std::string& name) const {
    loop.pointer(name + "_keys", keys, {.dtype = DType::u8});
    loop.pointer(name + "_positions", positions, {.dtype = DType::i64});
    const std::array words{loop.number(length), loop.number(width), loop.number(kept())};
    return message("Runs<Key>{{(Key*){0}_keys, {0}_positions, {1}, {2}, {3}}}", name, words[0], words[1], words[2]);
  }

  int64_t length, width, count;
  Place keys = {}, positions = {};
};

Kernel sort_tiles(Gpu& gpu, DType dtype, int64_t rows, bool descending, Place x, const Runs& runs) {
  const int64_t tiles = divide_up(rows * runs.in_row(), tile_size / runs.width);
  Loop loop = loop_with_keys("sort_tiles", tiles * KernelText::block_size, dtype);
  loop.pointer("x", x, {.dtype = dtype});
  const std::array words{loop.number(rows), loop.number(-int64_t{descending}), runs.expression(loop, "to")};
  return loop.map(gpu, message("sort_tile<{}>(x, {}, Key({}), thread / {}, {});", tile_size, words[0], words[1],
                               KernelText::block_size, words[2]));
}

Kernel merge_runs(Gpu& gpu, DType dtype, int64_t rows, const Runs& from, const Runs& to) {
  Loop loop = loop_with_keys("merge_runs", rows * to.in_row() * divide_up(to.kept(), merge_share), dtype);
  const std::array words{from.expression(loop, "from"), to.expression(loop, "to")};
  return loop.map(gpu, message("merge_share<{}>(thread, {}, {});", merge_share, words[0], words[1]));
}

Kernel prepare_argsort(Gpu& gpu, KernelRequest& request) {
  const auto attrs = request.attrs.as<SortAttrs>();
  TensorSpec& x = request.inputs[0];
  lay_out_sort(request.outputs[0], x, attrs.axis);
  const int64_t length = x.shape[attrs.axis];
  return argsort_kernel(gpu, {x.dtype, x.size() / length, length, attrs.count, attrs.descending}, input(0), output(0));
}

Kernel prepare_searchsorted(Gpu& gpu, KernelRequest& request) {
  const TensorSpec &sorted = request.inputs[0], &y = request.outputs[0];
  Loop loop(request.op.name, y.shape, y.axis_order());
  loop.include("sorting.cuh");
  loop.pointer("sorted", input(0), first_along(sorted, only_axis(y.ndim() - 1)));
  loop.read("value", input(1), request.inputs[1]);
  loop.write("y", output(0), y);
  const std::array words{loop.number(sorted.shape[-1]), loop.number(sorted.strides[-1]),
                         loop.number(int64_t{request.attrs.as<SearchAttrs>().right})};
  return loop.map(gpu, message(R"(
    using Key = u{};
    const Key sought = key_of<Key>(value);
    const i64 length = {}, stride = {}, right = {};
    y = partition_point(0, length, [=](i64 i) {{
      const Key key = key_of<Key>(widen(sorted[i * stride]));
      return key < sought || (right && key == sought);
    }});)",
                               8 * key_bytes(sorted.dtype), words[0], words[1], words[2]));
}

}  // namespace

Kernel argsort_kernel(Gpu& gpu, const RowSort& sort, Place rows, Place positions, size_t scratch_bytes) {
  const auto [dtype, row_count, length, count, descending] = sort;
  const auto width = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::min(length, tile_size))));
  std::vector<Runs> levels{{length, width, count}};
  while (levels.back().in_row() > 1) levels.push_back({length, 2 * levels.back().width, count});
  int64_t items = 0;
  for (const Runs& runs : levels) items = std::max(items, row_count * runs.in_row() * runs.kept());

  std::vector<Kernel> passes;
  for (size_t i = 0; i < levels.size(); ++i) {  // The levels take turns with two buffers.
    Runs& runs = levels[i];
    runs.keys = i >= 2 ? levels[i - 2].keys : scratch(reserve_scratch(scratch_bytes, items * key_bytes(dtype)));
    runs.positions = runs.in_row() == 1 ? positions
                     : i >= 2           ? levels[i - 2].positions
                                        : scratch(reserve_scratch(scratch_bytes, items * sizeof(int64_t)));
    passes.push_back(i == 0 ? sort_tiles(gpu, dtype, row_count, descending, rows, runs)
                            : merge_runs(gpu, dtype, row_count, levels[i - 1], runs));
  }
  Kernel kernel = one_after_another(std::move(passes));
  kernel.scratch_bytes = scratch_bytes;
  return kernel;
}

extern constinit const KernelTable sorting_kernels = {
    {&prim::argsort, prepare_argsort},
    {&prim::searchsorted, prepare_searchsorted},
};

}  // namespace reel::cuda
