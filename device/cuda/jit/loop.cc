#include "reel/device/cuda/jit/loop.h"

#include <algorithm>
#include <bit>

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/loop_writer.h"
#include "reel/device/cuda/jit/map_launch.h"
#include "reel/device/layout.h"

namespace reel::cuda {
namespace {

constexpr int64_t block_size = KernelText::block_size;

// Rounds `count` up to a power of two, at most `limit`.
int64_t team_for(int64_t count, int64_t limit) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, limit))));
}

// Kernels loop over what a grid of this many blocks does not cover.
unsigned blocks_for(int64_t wanted) { return static_cast<unsigned>(std::min<int64_t>(wanted, 1 << 20)); }

// How the threads of a block divide the results of a reduction. A team of threads computes one result, and its members
// take that result's packs in turn.
struct Teams {
  // Neighbouring threads read neighbouring elements. If the reduced axis is innermost, those elements belong to one
  // result. Otherwise they belong to neighbouring results.
  Teams(int64_t results, int64_t packs, bool along_rows) {
    const int64_t busy = team_for(divide_up(packs, 4), block_size);
    members = along_rows ? busy : std::min(busy, block_size / team_for(results, 32));
    spacing = along_rows ? 1 : block_size / members;
    blocks = divide_up(results, block_size / members);
  }

  // Declares variables for the team's size, the spacing of its members, and this thread's place.
  std::string declare(const LoopWriter& writer) const {
    const std::string size = writer.index(members);
    return message(
        "const Index members = {}, spacing = {}, teams = blockDim.x / members;\n"
        "const Index member = threadIdx.x / spacing % members;\n"
        "const Index team = threadIdx.x / (spacing * members) * spacing + threadIdx.x % spacing;\n",
        size, writer.index(spacing));
  }

  int64_t members;
  int64_t spacing;
  int64_t blocks;
};

// Returns how many parts each result's elements are split into. A second launch merges the parts' totals. There are
// enough parts to fill the GPU, and to keep short the chain of additions that one thread makes.
int64_t parts_for(const Teams& teams, int64_t packs, const Gpu& gpu) {
  const int64_t turns = divide_up(packs, teams.members);
  const int64_t to_fill = std::min(int64_t{8} * gpu.properties().multiprocessors / teams.blocks, turns / 16);
  return std::clamp<int64_t>(std::max(to_fill, divide_up(turns, 256)), 1, 65535);
}

// Which launch of a reduction is running.
enum Stage : uint8_t { only, first_of_two, second_of_two };

constexpr size_t largest_total = 32;  // The size of the largest type in totals.cuh, in bytes.

}  // namespace

Loop::Loop(std::string_view name, Shape shape, Shape order)
    : name_(name), shape_(std::move(shape)), order_(std::move(order)) {}

void Loop::include(std::string_view header) { define(message("#include \"{}\"", header)); }

void Loop::define(std::string_view source) {
  if (includes_.find(source) == std::string::npos) includes_ += message("{}\n", source);
}

void Loop::read(std::string name, Place place, const TensorSpec& spec) {
  operands_.push_back({Operand::Use::read, std::move(name), broadcast_strides(spec, shape_), spec.dtype, place});
}

void Loop::write(std::string name, Place place, const TensorSpec& spec) {
  operands_.push_back({Operand::Use::write, std::move(name), broadcast_strides(spec, shape_), spec.dtype, place});
}

void Loop::pointer(std::string name, Place place, const TensorSpec& spec) {
  operands_.push_back({Operand::Use::pointer, std::move(name), broadcast_strides(spec, shape_), spec.dtype, place});
}

void Loop::position(std::string name, const Strides& strides) {
  operands_.push_back({Operand::Use::position, std::move(name), strides});
}

void Loop::coordinate(std::string name, int64_t axis) {
  Strides strides(shape_.size(), 0);
  strides[axis] = 1;
  position(std::move(name), strides);
}

std::string Loop::number(int64_t value) { return message("i64({})", arguments_.constant(value)); }

std::string Loop::number(double value) {
  return message("__longlong_as_double({})", arguments_.constant(std::bit_cast<uint64_t>(value)));
}

std::string Loop::alarm(const Gpu& gpu) {
  return message("Alarm{{(u32*){}, (Fault*){}}}", Arguments::alarm, arguments_.constant(gpu.fault_address()));
}

std::string Loop::has_failed() { return message("(*(const u32*){} != 0)", Arguments::alarm); }

Kernel Loop::map(Gpu& gpu, const std::string& lines) {
  arguments_.set_alarm(gpu.alarm_address());
  LoopWriter writer(*this);
  Nest nest = writer.nest_of("at", {}, false);
  writer.widen(nest);
  std::string body = message(
      "for (Index pack = Index(p_block) * blockDim.x + threadIdx.x; pack < {}; pack += Index(p_blocks) * "
      "blockDim.x) {{\n",
      writer.index(nest.packs()));
  body += writer.locate(nest, "pack");
  body += writer.visit(lines, nest) + "}\n";

  const Grid grid{.blocks = blocks_for(divide_up(nest.packs(), block_size)),
                  .threads = static_cast<unsigned>(std::min(block_size, 32 * divide_up(nest.packs(), 32)))};
  return {.run = MapLaunch(gpu, writer.finish("", body), grid, arguments_),
          .footprint = body.size(),
          .implementation = message("NVRTC, {} wide", nest.width)};
}

Kernel Loop::reduce(Gpu& gpu, const Reduction& reduction, size_t scratch_bytes) {
  arguments_.set_alarm(gpu.alarm_address());
  LoopWriter writer(*this);
  const Nest kept = writer.nest_of("kept", reduction.axes, false);
  Nest reduced = writer.nest_of("at", reduction.axes, true);
  bool along_rows = true;
  for (const int64_t axis : order_) along_rows = shape_[axis] > 1 ? reduction.axes.has(axis) : along_rows;
  if (along_rows) writer.widen(reduced, &kept);

  const int64_t results = kept.packs();
  const Teams teams(results, reduced.packs(), along_rows);
  const int64_t parts = reduction.after.empty() ? parts_for(teams, reduced.packs(), gpu) : 1;
  const size_t totals_bytes = reduction.totals.size() * largest_total;
  const size_t partials = reserve_scratch(scratch_bytes, parts > 1 ? parts * results * totals_bytes : 0);

  std::string fields, merges, names;
  for (const auto& [name, type] : reduction.totals) {
    fields += message("{} {};\n", type, name);
    merges += message("{0}.merge(other.{0});\n", name);
    names += message("auto& {0} = totals.{0};\n", name);
  }
  const std::string declarations = message(
      "struct Totals {{\n{}__device__ void merge(const Totals& other) {{\n{}}}\n}};\nstatic_assert(sizeof(Totals) <= "
      "{});\n",
      fields, merges, totals_bytes);

  const std::string result_count = writer.index(results), part_count = writer.index(parts);
  const auto for_each_pack = [&](const std::string& lines) {
    std::string text = message(
        "for (Index pack = Index(blockIdx.y) * members + member; pack < {}; pack += Index(gridDim.y) * members) {{\n",
        writer.index(reduced.packs()));
    text += writer.locate(reduced, "pack");
    return text + writer.visit(lines, reduced, &kept) + "}\n";
  };
  // A team beyond the last result still takes part in its block's merge.
  std::string body = teams.declare(writer);
  body += message("Totals* const partials = (Totals*){};\n", arguments_.address(scratch(partials)));
  body += message(
      "for (Index base = Index(blockIdx.x) * teams; base < {0}; base += Index(gridDim.x) * teams) {{\n"
      "const Index result = base + team;\nconst bool active = result < {0};\nTotals totals;\n{1}",
      result_count, names);
  body += writer.locate(kept, "active ? result : 0");
  body += message(
      "if (active && {0} == {1}) {{\n"
      "for (Index part = member; part < {2}; part += members) totals.merge(partials[i64(part) * {3} + result]);\n"
      "}} else if (active) {{\n",
      Arguments::stage, +second_of_two, part_count, result_count);
  body += for_each_pack(reduction.step);
  body += message(
      "}}\nmerge_team<{0}>(totals, members, spacing);\nif (active && {1} == {2}) {{\n"
      "if (member == 0) partials[i64(blockIdx.y) * {3} + result] = totals;\n}} else if (active) {{\n",
      block_size, Arguments::stage, +first_of_two, result_count);
  body += writer.visit_in_place(reduction.finish, kept, "member == 0");
  if (!reduction.after.empty()) body += for_each_pack(reduction.after);
  body += "}\n}\n";

  const Grid grid{blocks_for(teams.blocks), static_cast<unsigned>(parts), block_size};
  const Function function =
      writer.finish(declarations, body).compile(gpu, message("const Words<{}> p", arguments_.size()));
  auto run = [function, grid, arguments = arguments_](const Buffers& buffers) mutable {
    if (grid.layers == 1) return function.launch(grid, arguments.fill(buffers, only));
    function.launch(grid, arguments.fill(buffers, first_of_two));
    function.launch({grid.blocks, 1, grid.threads}, arguments.fill(buffers, second_of_two));
  };
  return {
      .run = std::move(run),
      .scratch_bytes = scratch_bytes,
      .implementation = message("NVRTC, {} wide, in teams of {} and {} parts", reduced.width, teams.members, parts)};
}

}  // namespace reel::cuda
