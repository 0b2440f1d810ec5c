// Runs a fused loop without generating code. For each tile of elements, it runs each instruction's Highway formula in
// turn. The intermediate values stay in the L1 cache, so main memory is traversed once.

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/loop_nest.h"
#include "reel/device/cpu/simd/copy_loops.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/formulas.h"
#include "reel/device/cpu/simd/reduce_loops.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// With f16 and bf16, a value may have a converted copy, and an instruction may have a result to convert.
constexpr size_t max_streams = FusedLoop::max_inputs + FusedLoop::max_instructions, max_tiles = max_streams + 2;
constexpr size_t max_values = 2 * FusedLoop::max_inputs + 3 * FusedLoop::max_instructions;
constexpr size_t tile_bytes = 4096;
constexpr size_t cache_line_bytes = 64;
constexpr size_t cached_bytes = size_t{1} << 20;  // Inputs of this size are likely to be in the L2 cache already.
using Nest = WideLoopNest;
static_assert(Nest::max_tensors >= max_streams);

// Where each value's part of the current tile is.
using Addresses = std::array<void*, max_values>;

// A value that lies in one of the kernel's buffers: an input, an output, or the f64 totals of a sum.
struct Stream {
  size_t value;
  size_t item_bytes;
};

struct Step {
  size_t result;
  std::array<size_t, 3> operands;  // Unused entries repeat the last operand.
  ElementBlock block;              // Has the size of the nest's rows and columns.
  bool flat;                       // Every operand's rows follow each other, so the tile is one long row.
  bool uniform = false;            // Every operand repeats one element, so only one is computed.

  // Exactly one of these three is set.
  FormulaLoop formula = nullptr;
  ConvertLoop convert = nullptr;
  ReduceLoop sum = nullptr;

  DType operand_dtype;
  DType dtype;
  MoveLoop move;         // For a conversion of repeated elements.
  MatrixStrides totals;  // For a sum.
};

ElementBlock block_of(const Step& step, int64_t rows, int64_t columns) {
  ElementBlock block = step.block;
  block.rows = step.flat ? 1 : rows;
  block.columns = step.uniform ? 1 : step.flat ? rows * columns : columns;
  return block;
}

void convert_tile(const Step& step, const ElementBlock& block, const void* source, void* destination) {
  for (int64_t row = 0; row < block.rows; ++row) {
    void* converted = advance(destination, row * block.output_row_stride, itemsize(step.dtype));
    const bool repeated = block.inputs[0].repeated;
    step.convert(advance(source, row * block.inputs[0].row_stride, itemsize(step.operand_dtype)), converted,
                 repeated ? 1 : block.columns);
    if (repeated) step.move(converted, {0, 0}, converted, {0, 1}, 1, block.columns);
  }
}

template <class T>
void sum_tile(const Step& step, int64_t rows, int64_t columns, const T* values, double* totals) {
  T partial[tile_bytes / sizeof(T)];
  auto [row_stride, column_stride] = step.totals;
  if (column_stride == 0) {
    step.sum({rows, columns, 1, columns}, std::exchange(values, partial), partial, 0, rows);
    columns = std::exchange(rows, 1);
    column_stride = row_stride;
  } else if (row_stride == 0 && rows > 1) {
    step.sum({1, rows, columns, rows}, std::exchange(values, partial), partial, 0, 1);
    rows = 1;
  }
  for (int64_t row = 0; row < rows; ++row, values += columns, totals += row_stride) {
    if (column_stride == 1) {
#pragma omp simd
      for (int64_t i = 0; i < columns; ++i) totals[i] += values[i];
    } else {
      for (int64_t i = 0; i < columns; ++i) totals[i * column_stride] += values[i];
    }
  }
}

inline void run_step(const Step& step, const ElementBlock& block, const Addresses& values) {
  const std::array<const void*, 3> operands{values[step.operands[0]], values[step.operands[1]],
                                            values[step.operands[2]]};
  void* result = values[step.result];
  if (step.formula) {
    step.formula(block, operands.data(), result);
  } else if (step.convert) {
    convert_tile(step, block, operands[0], result);
  } else {
    with_float_type(step.dtype, [&]<class T>(T) {
      sum_tile(step, block.rows, block.columns, static_cast<const T*>(operands[0]), static_cast<double*>(result));
    });
  }
}

class FusedKernel {
 public:
  FusedKernel(const FusedLoop& loop, KernelRequest& request)
      : input_count_(loop.input_count), nest_(arrange(loop, request)) {
    std::vector<DType> dtypes;
    for (const TensorSpec& input : request.inputs) dtypes.push_back(input.dtype);
    for (const auto& instruction : loop.instructions) dtypes.push_back(instruction.result.dtype);
    tile_ = static_cast<int64_t>(tile_bytes / std::max<size_t>(itemsize(std::ranges::max(dtypes, {}, itemsize)), 4));

    for (size_t i = 0; i < input_count_; ++i) streams_.push_back({i, itemsize(dtypes[i])});
    for (size_t i = 0; i < loop.outputs.size(); ++i) {
      const size_t value = input_count_ + loop.outputs[i];
      const bool is_sum = loop.instructions[loop.outputs[i]].op == &prim::sum;
      streams_.push_back({value, is_sum ? sizeof(double) : itemsize(dtypes[value])});
      if (!is_sum) continue;
      const int64_t size = request.outputs[i].size();
      sums_.push_back({i, size, totals_size_, convert_loop(DType::f64, dtypes[value])});
      totals_size_ += (size + 7) / 8 * 8;  // Whole cache lines.
    }

    int64_t cost = 0;
    for (const auto& instruction : loop.instructions) cost += add_step(loop, instruction, dtypes);
    parts_ = std::clamp<int64_t>(nest_.size() * cost / (2 * element_grain), 1, usable_threads());
    assign_tiles();
    choose_fetched_inputs();

    const int64_t rows = nest_.rows().size, columns = nest_.columns().size;
    for (Step& step : steps_) step.block = block_of(step, rows, columns);
    is_one_tile_ = parts_ == 1 && nest_.size() == rows * columns && nest_.size() <= tile_;
  }

  size_t scratch_bytes() const { return parts_ * totals_size_ * sizeof(double); }

  void operator()(const Buffers& buffers) const {
    parallel_for(parts_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) run_part(buffers, part);
    });
    auto* totals = static_cast<double*>(buffers.scratch);
    for (int64_t part = 1; part < parts_; ++part) {
      for (int64_t i = 0; i < totals_size_; ++i) totals[i] += totals[part * totals_size_ + i];
    }
    for (const Sum& sum : sums_) sum.narrow(totals + sum.start, buffers.outputs[sum.output], sum.size);
  }

 private:
  struct Sum {
    size_t output;
    int64_t size;
    int64_t start;  // Its offset among each part's totals.
    ConvertLoop narrow;
  };

  // Chooses the layouts, and returns the loop nest over the inputs and then the outputs.
  static Nest arrange(const FusedLoop& loop, KernelRequest& request) {
    Shape order = inherited_order(request.inputs, loop.shape);
    KernelRequest trial = request;
    const Nest inherited = arrange_in(order, loop, trial);
    // Rows that are shorter than a vector slow down every instruction. If the tensors fit in the cache, transposing the
    // inputs once costs less.
    constexpr int64_t vector = 16;
    const int64_t longest = std::ranges::max_element(loop.shape) - loop.shape.begin();
    if (inherited.columns().size < vector && inherited.size() <= element_grain && !order.empty() &&
        loop.shape[longest] >= vector) {
      order.erase(std::ranges::find(order, longest));
      order.push_back(longest);
    }
    return arrange_in(order, loop, request);
  }

  static Nest arrange_in(const Shape& order, const FusedLoop& loop, KernelRequest& request) {
    require_simple_rows(request.inputs, loop.shape, order);
    std::vector<Strides> strides;
    for (const TensorSpec& input : request.inputs) strides.push_back(broadcast_strides(input, loop.shape));
    for (size_t i = 0; i < loop.outputs.size(); ++i) {
      const FusedLoop::Instruction& instruction = loop.instructions[loop.outputs[i]];
      TensorSpec walked = request.outputs[i];
      if (instruction.op == &prim::sum) {
        walked.shape = loop.shape;
        for (int64_t axis = 0; axis < walked.ndim(); ++axis) {
          walked.shape[axis] = instruction.summed.has(axis) ? 1 : loop.shape[axis];
        }
        walked.lay_out_row_major();
      } else {
        walked.lay_out(order);
        request.outputs[i] = walked;
      }
      strides.push_back(broadcast_strides(walked, loop.shape));
    }
    return {loop.shape, order, strides};
  }

  // A value that is in no buffer has a tile of its own, with contiguous rows.
  MatrixStrides strides_of(size_t value) const {
    const auto found = std::ranges::find(streams_, value, &Stream::value);
    if (found == streams_.end()) {
      return steps_[value - input_count_].uniform ? MatrixStrides{0, 0} : MatrixStrides{nest_.columns().size, 1};
    }
    const size_t tensor = found - streams_.begin();
    return {nest_.rows().strides[tensor], nest_.columns().strides[tensor]};
  }

  // Returns the step's cost for one element, where a copy costs 1.
  int64_t add_step(const FusedLoop& loop, const FusedLoop::Instruction& instruction, const std::vector<DType>& dtypes) {
    Step& step = steps_.emplace_back(Step{.result = input_count_ + steps_.size(), .flat = true});
    step.operands.fill(instruction.operands.back());
    std::ranges::copy(instruction.operands, step.operands.begin());
    step.operand_dtype = dtypes[step.operands.back()];
    step.dtype = dtypes[step.result];
    step.block.output_row_stride = nest_.columns().size;
    // An output, and what a sum reads, must have every element.
    step.uniform = std::ranges::count(streams_, step.result, &Stream::value) == 0 &&
                   std::ranges::none_of(loop.instructions, [&](const FusedLoop::Instruction& reader) {
                     return reader.op == &prim::sum && reader.operands[0] == step.result;
                   });
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const auto [row, column] = strides_of(step.operands[i]);
      step.block.inputs[i] = {row, column == 0};
      step.uniform = step.uniform && row == 0 && column == 0;
      step.flat = step.flat && row == column * nest_.columns().size;
    }
    if (instruction.op == &prim::sum) {
      step.sum = reduce_loop(Reducer::sum, step.dtype);
      step.totals = strides_of(step.result);
      step.flat = step.totals.row == 0 && step.totals.column == 0;
      return 1;
    }
    if (instruction.op == &prim::astype) {
      step.convert = convert_loop(step.operand_dtype, step.dtype);
      step.move = move_loop(step.dtype);
      return 1;
    }
    const Formula formula = find_formula(*instruction.op, step.operand_dtype);
    step.formula = formula.loop;
    return formula.costly ? 8 : 1;
  }

  // A tile is reused once its value has been read for the last time.
  void assign_tiles() {
    std::vector<size_t> busy_until;  // For each tile, the last step that reads it.
    for (size_t i = 0; i < steps_.size(); ++i) {
      const size_t value = steps_[i].result;
      if (std::ranges::count(streams_, value, &Stream::value) > 0) continue;
      const size_t tile = std::ranges::find_if(busy_until, [&](size_t last) { return last < i; }) - busy_until.begin();
      busy_until.resize(std::max(busy_until.size(), tile + 1));
      for (size_t reader = i; reader < steps_.size(); ++reader) {
        if (reader == i || std::ranges::count(steps_[reader].operands, value) > 0) busy_until[tile] = reader;
      }
      tiles_.emplace_back(value, tile);
    }
  }

  void choose_fetched_inputs() {
    size_t bytes = 0;
    for (size_t i = 0; i < input_count_; ++i) {
      if (nest_.columns().strides[i] != 1 || streams_[i].item_bytes == 2) continue;  // Conversions prefetch.
      fetched_.push_back(streams_[i]);
      bytes += nest_.size() * streams_[i].item_bytes;
    }
    if (bytes <= cached_bytes) fetched_.clear();
  }

  void run_part(const Buffers& buffers, int64_t part) const {
    Addresses starts;  // The first address of each stream.
    for (size_t i = 0; i < streams_.size(); ++i) {
      starts[i] = i < input_count_ ? const_cast<void*>(buffers.inputs[i]) : buffers.outputs[i - input_count_];
    }
    if (!sums_.empty()) {
      double* totals = static_cast<double*>(buffers.scratch) + part * totals_size_;
      std::fill_n(totals, totals_size_, 0.0);
      for (const Sum& sum : sums_) starts[input_count_ + sum.output] = totals + sum.start;
    }
    alignas(64) std::byte tiles[max_tiles][tile_bytes];
    Addresses values;
    for (const auto& [value, tile] : tiles_) values[value] = tiles[tile];

    // For small tensors, walking the nest would cost as much as a few instructions.
    if (is_one_tile_) {
      for (size_t i = 0; i < streams_.size(); ++i) values[streams_[i].value] = starts[i];
      for (const Step& step : steps_) run_step(step, step.block, values);
      return;
    }
    const auto boundary = [&](int64_t i) { return i == parts_ ? nest_.size() : nest_.size() / parts_ / 64 * 64 * i; };
    nest_.walk(part == 0 ? 0 : boundary(part), boundary(part + 1),
               [&](const Nest::Offsets& at, int64_t rows, int64_t columns) {
                 const int64_t height = rows * columns <= tile_ ? rows : std::max<int64_t>(tile_ / columns, 1);
                 for (int64_t row = 0; row < rows; row += height) {
                   for (int64_t column = 0; column < columns; column += tile_) {
                     for (size_t i = 0; i < streams_.size(); ++i) {
                       const int64_t offset =
                           at[i] + row * nest_.rows().strides[i] + column * nest_.columns().strides[i];
                       values[streams_[i].value] = advance(starts[i], offset, streams_[i].item_bytes);
                     }
                     if (!fetched_.empty() && column + 2 * tile_ <= columns) {
                       run_tile_and_fetch_next(values);
                     } else {
                       run_tile(values, std::min(height, rows - row), std::min(tile_, columns - column));
                     }
                   }
                 }
               });
  }

  void run_tile(const Addresses& values, int64_t rows, int64_t columns) const {
    for (const Step& step : steps_) run_step(step, block_of(step, rows, columns), values);
  }

  // The steps read the inputs one at a time, in bursts too short for the hardware prefetcher. So each step prefetches
  // its share of the row's next tile.
  void run_tile_and_fetch_next(const Addresses& values) const {
    for (size_t i = 0; i < steps_.size(); ++i) {
      for (const Stream& input : fetched_) {
        const size_t lines = tile_ * input.item_bytes / cache_line_bytes;
        const void* next = advance(values[input.value], tile_, input.item_bytes);
        for (size_t line = lines * i / steps_.size(); line < lines * (i + 1) / steps_.size(); ++line) {
          __builtin_prefetch(static_cast<const std::byte*>(next) + line * cache_line_bytes, 0, 2);
        }
      }
      run_step(steps_[i], block_of(steps_[i], 1, tile_), values);
    }
  }

  size_t input_count_;
  Nest nest_;
  int64_t tile_;  // In elements.
  int64_t parts_;
  bool is_one_tile_;
  std::vector<Stream> streams_;                   // In the order of the nest's tensors.
  std::vector<Stream> fetched_;                   // The inputs that are prefetched one tile ahead.
  std::vector<std::pair<size_t, size_t>> tiles_;  // A value, and the tile that holds it.
  std::vector<Step> steps_;
  std::vector<Sum> sums_;
  int64_t totals_size_ = 0;
};

// Makes each instruction on f16 or bf16 compute in f32, and round its result, as the op does on its own.
class Widening {
 public:
  Widening(const FusedLoop& given, const Specs& inputs) {
    loop.shape = given.shape;
    loop.input_count = given.input_count;
    for (const TensorSpec& input : inputs) values_.push_back({values_.size(), input.dtype});
    for (FusedLoop::Instruction instruction : given.instructions) {
      const DType dtype = instruction.result.dtype;
      for (size_t& operand : instruction.operands) operand = wide(values_[operand]);
      instruction.result.dtype = compute_dtype(dtype);
      const bool only_rounds =
          instruction.op == &prim::astype && is_half(dtype) && dtype_of(instruction.operands[0], inputs) == DType::f32;
      const size_t result = only_rounds ? instruction.operands[0] : add(std::move(instruction));
      values_.push_back({is_half(dtype) ? converted(result, dtype) : result, dtype});
    }
    for (const size_t output : given.outputs) {
      loop.outputs.push_back(values_[given.input_count + output].stored - loop.input_count);
    }
  }

  FusedLoop loop;

 private:
  struct Value {
    size_t stored;
    DType dtype;
    std::optional<size_t> in_f32 = {};
  };

  DType dtype_of(size_t value, const Specs& inputs) const {
    return value < loop.input_count ? inputs[value].dtype : loop.instructions[value - loop.input_count].result.dtype;
  }

  size_t add(FusedLoop::Instruction instruction) {
    loop.instructions.push_back(std::move(instruction));
    return loop.input_count + loop.instructions.size() - 1;
  }

  size_t converted(size_t value, DType dtype) {
    return add({&prim::astype, {value}, TensorSpec::row_major("astype", loop.shape, dtype)});
  }

  size_t wide(Value& value) {
    if (is_half(value.dtype) && !value.in_f32) value.in_f32 = converted(value.stored, DType::f32);
    return value.in_f32.value_or(value.stored);
  }

  std::vector<Value> values_;
};

Kernel kernel_for(const FusedLoop& loop, KernelRequest& request) {
  FusedKernel kernel(Widening(loop, request.inputs).loop, request);
  const size_t scratch_bytes = kernel.scratch_bytes();
  return {.run = std::move(kernel), .scratch_bytes = scratch_bytes, .implementation = "Highway tiles"};
}

Kernel prepare_fused_loop(KernelRequest& request) { return kernel_for(request.attrs.object<FusedLoop>(), request); }

bool has_formulas(DType dtype) { return formula_dtype(dtype) == compute_dtype(dtype); }

}  // namespace

Kernel prepare_as_fused_loop(KernelRequest& request) {
  return kernel_for(FusedLoop::of(request.op, request.inputs.size(), request.outputs[0]), request);
}

bool can_fuse(const Op& op, DType operand, DType result) {
  if (!has_formulas(operand) || !has_formulas(result)) return false;
  // On its way to f16 or bf16, a large unsigned integer must not be rounded twice.
  if (&op == &prim::astype) return !is_half(result) || !is_unsigned_integer(operand);
  if (&op == &prim::sum) return is_floating(operand) && !is_half(operand);
  return op.elementwise && find_formula(op, compute_dtype(operand)).loop;
}

extern constinit const KernelTable fused_loop_kernels = {
    {&fused::loop, prepare_fused_loop, Takes::unchanged},
};

}  // namespace reel::cpu
