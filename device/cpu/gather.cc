// gather and the scatters. Each kernel walks over the indices. It walks over the indexed tensor too, with a stride of 0
// on the indexed axis, and adds the index's offset.

#include <atomic>
#include <cmath>
#include <cstring>
#include <optional>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/loop_nest.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/ops/internal/bad_index.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// Turns indices into offsets. It records an index that is out of range instead of throwing, since a parallel loop must
// not throw.
class IndexedAxis {
 public:
  IndexedAxis(const TensorSpec& indexed, GatherAttrs attrs)
      : indexed_(indexed),
        attrs_(attrs),
        size_(indexed.shape[attrs.axis]),
        stride_(indexed.strides[attrs.axis]),
        lowest_(attrs.labels ? 0 : -size_) {}

  // Returns a function of (index, action), which calls the action with the offset of a valid index. The function holds
  // copies of the bounds, which would otherwise be reloaded after every store.
  auto resolver() {
    return [this, size = size_, stride = stride_, lowest = lowest_](int64_t index, const auto& action) {
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size)) [[unlikely]] {
        if (index < lowest || index >= size) return note_failure(index);
        index += size;
      }
      action(index * stride);
    };
  }

  // Whether a whole line of the axis is worth prefetching: it fits in the cache, and `count` indices will touch most of
  // it.
  bool is_covered_by(int64_t count) const { return stride_ == 1 && size_ <= std::min<int64_t>(16 * count, 1 << 16); }
  int64_t size() const { return size_; }

  void throw_if_failed(std::string_view caller) const {
    if (failed_) throw_bad_index(caller, bad_index_, attrs_, indexed_);
  }

 private:
  void note_failure(int64_t index) {
    bad_index_ = index;
    failed_ = true;
  }

  const TensorSpec& indexed_;
  GatherAttrs attrs_;
  int64_t size_, stride_, lowest_;
  std::atomic<int64_t> bad_index_ = 0;
  std::atomic<bool> failed_ = false;
};

// The nest's tensors are the indexed tensor, the indices, and the tensor with one element for each index: gather's
// output, or a scatter's updates.
LoopNest nest_over(const TensorSpec& indexed, int64_t axis, const TensorSpec& indices, const TensorSpec& paired,
                   const Shape& shape) {
  Strides still = indexed.strides;
  still[axis] = 0;
  return {shape, paired.axis_order(), std::array{still, indices.strides, paired.strides}};
}

// Whether there is only one index, which selects a few contiguous elements, as `x[i]` does in the body of a loop. Such
// a kernel needs no walk.
bool is_one_short_run(const LoopNest& nest) {
  const auto& [size, strides] = nest.columns();
  return nest.size() == size && size < element_grain && (size == 1 || strides == Offsets{1, 0, 1});
}

// A prefetch reads nothing, so the address may be past the end of a tensor.
template <class T>
void fetch(const T* data, int64_t element) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) + element * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

// Calls `transfer(indexed offset, paired offset, count)` for runs of elements that are contiguous on both sides.
template <class T>
[[gnu::flatten]] void walk_block(const LoopNest& nest, IndexedAxis& axis, const T* indexed_data, const int64_t* indices,
                                 const auto* paired_data, Offsets at, int64_t rows, int64_t columns,
                                 const auto transfer) {
  const Offsets step = nest.columns().strides;
  const auto resolve = axis.resolver();
  const auto one = [&](int64_t indexed, int64_t index, int64_t paired) {
    resolve(indices[index], [&](int64_t offset) { transfer(indexed + offset, paired, 1); });
  };

  // Indices jump about within a line of the axis, where the hardware prefetcher cannot follow. So each group of indices
  // prefetches its share of the next line, and also later indices with their paired elements.
  constexpr int64_t group = 16, ahead = 256, cache_line = 64 / sizeof(T), shared_indices = 2048;
  const int64_t groups = columns / group, next_line = nest.rows().strides[0];
  const int64_t share = groups > 0 && axis.is_covered_by(columns) ? (axis.size() + groups - 1) / groups : 0;
  const auto within_row = [&](const Offsets start) {
    for (int64_t done = 0; done < groups; ++done) {
      const int64_t first = done * group;
      for (int64_t i = 0; i < share; i += cache_line) fetch(indexed_data, start[0] + next_line + done * share + i);
      fetch(indices, start[1] + first + ahead);
      fetch(indices, start[1] + first + ahead + group / 2);
      fetch(paired_data, start[2] + first + ahead);
#pragma GCC unroll 16
      for (int64_t i = 0; i < group; ++i) one(start[0], start[1] + first + i, start[2] + first + i);
    }
    for (int64_t i = groups * group; i < columns; ++i) one(start[0], start[1] + i, start[2] + i);
  };

  const bool whole_rows = step == Offsets{1, 0, 1}, within_rows = step == Offsets{0, 1, 1};
  if (within_rows && nest.rows().strides[1] == 0 && rows >= 4 && columns <= shared_indices) {
    // All rows have the same indices, which are resolved once.
    int64_t offsets[shared_indices], valid = 0;
    for (int64_t i = 0; i < columns; ++i)
      resolve(indices[at[1] + i], [&](int64_t offset) { offsets[valid++] = offset; });
    for (int64_t row = 0; row < rows && valid == columns; ++row, at[0] += next_line, at[2] += nest.rows().strides[2]) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) transfer(at[0] + offsets[i], at[2] + i, 1);
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (whole_rows) {
      resolve(indices[at[1]], [&](int64_t offset) { transfer(at[0] + offset, at[2], columns); });
    } else if (within_rows) {
      within_row(at);
    } else {
      for (int64_t i = 0; i < columns; ++i) one(at[0] + i * step[0], at[1] + i * step[1], at[2] + i * step[2]);
    }
    for (size_t tensor = 0; tensor < 3; ++tensor) at[tensor] += nest.rows().strides[tensor];
  }
}

// Checks each distinct index once, however the indices are broadcast.
void check_all(IndexedAxis& axis, const TensorSpec& spec, const int64_t* indices) {
  Shape shape = spec.shape;
  for (int64_t i = 0; i < shape.ndim(); ++i) shape[i] = spec.strides[i] == 0 ? 1 : shape[i];
  const LoopNest nest(shape, spec.axis_order(), std::array{spec.strides});
  const auto resolve = axis.resolver();
  nest.walk_in_parallel(element_grain, [&](const Offsets& at, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t* first = indices + at[0] + row * nest.rows().strides[0];
      for (int64_t i = 0; i < columns; ++i) resolve(first[i * nest.columns().strides[0]], [](int64_t) {});
    }
  });
}

template <class T, class Update>
void combine_into(T* __restrict totals, const Update* __restrict values, int64_t count, const auto& combine) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) totals[i] = static_cast<T>(combine(totals[i], static_cast<T>(values[i])));
}

// Each update turns its element into `combine(element, update)`.
template <class T, class Update = T>
Kernel scatter_kernel(const KernelRequest& request, auto combine) {
  const auto attrs = request.attrs.as<GatherAttrs>();
  const TensorSpec &output = request.outputs[0], &indices = request.inputs[1], &updates = request.inputs[2];
  // The threads divide the longest of the other axes. So no two threads write the same element, and the order of the
  // updates is fixed.
  std::optional<int64_t> shared;
  for (int64_t axis = 0; axis < output.ndim(); ++axis) {
    if (axis != attrs.axis && (!shared || output.shape[axis] > output.shape[*shared])) shared = axis;
  }
  const bool is_one_run =
      indices.size() > 0 && is_one_short_run(nest_over(output, attrs.axis, indices, updates, indices.shape));
  auto run = [=, size = indices.size(), name = request.op.name,
              copy = copy_kernel(request.inputs[0], output)](const Buffers& buffers) {
    const bool in_place = buffers.inputs[0] == buffers.outputs[0];
    if (!in_place) copy.run(buffers);
    if (size == 0) return;
    IndexedAxis axis(output, attrs);
    if (is_one_run) {
      axis.resolver()(*buffers.input<int64_t>(1), [&](int64_t offset) {
        combine_into(buffers.output<T>(0) + offset, buffers.input<Update>(2), size, combine);
      });
      return axis.throw_if_failed(name);
    }
    if (in_place) check_all(axis, indices, buffers.input<int64_t>(1));  // A failure must leave the input as it was.
    axis.throw_if_failed(name);
    const int64_t parts = shared ? indices.shape[*shared] : 1;
    parallel_for(parts, std::max<int64_t>(grain_for(size / parts), 16), [&](int64_t begin, int64_t end) {
      Shape shape = indices.shape;
      if (shared) shape[*shared] = end - begin;
      const auto start = [&](const TensorSpec& spec) { return shared ? begin * spec.strides[*shared] : 0; };
      T* totals = buffers.output<T>(0) + start(output);
      const int64_t* positions = buffers.input<int64_t>(1) + start(indices);
      const Update* values = buffers.input<Update>(2) + start(updates);
      const LoopNest nest = nest_over(output, attrs.axis, indices, updates, shape);
      nest.walk(0, nest.size(), [&](const Offsets& at, int64_t rows, int64_t columns) {
        walk_block<T>(
            nest, axis, totals, positions, values, at, rows, columns,
            [=](int64_t to, int64_t from, int64_t count) { combine_into(totals + to, values + from, count, combine); });
      });
    });
    axis.throw_if_failed(name);
  };
  return {.run = std::move(run), .implementation = "loop"};
}

Kernel prepare_gather(KernelRequest& request) {
  const auto attrs = request.attrs.as<GatherAttrs>();
  const TensorSpec &x = request.inputs[0], &output = request.outputs[0];
  const LoopNest nest = nest_over(x, attrs.axis, request.inputs[1], output, output.shape);
  return with_word_type(x.dtype, [&]<class T>(T) {
    auto run = [x, attrs, nest, is_one_run = is_one_short_run(nest)](const Buffers& buffers) {
      IndexedAxis axis(x, attrs);
      if (is_one_run) {
        axis.resolver()(*buffers.input<int64_t>(1), [&](int64_t offset) {
          std::memcpy(buffers.outputs[0], buffers.input<T>(0) + offset, nest.size() * sizeof(T));
        });
        return axis.throw_if_failed("gather");
      }
      nest.walk_in_parallel(element_grain, [&](const Offsets& at, int64_t rows, int64_t columns) {
        walk_block<T>(nest, axis, buffers.input<T>(0), buffers.input<int64_t>(1), buffers.output<T>(0), at, rows,
                      columns,
                      [source = buffers.input<T>(0), destination = buffers.output<T>(0)](int64_t from, int64_t to,
                                                                                         int64_t count) {
                        std::memcpy(destination + to, source + from, count * sizeof(T));
                      });
      });
      axis.throw_if_failed("gather");
    };
    return Kernel{.run = std::move(run), .implementation = "loop"};
  });
}

Kernel prepare_scatter(KernelRequest& request) {
  return with_word_type(request.outputs[0].dtype,
                        [&]<class T>(T) { return scatter_kernel<T>(request, [](T, T update) { return update; }); });
}

Kernel prepare_scatter_max(KernelRequest& request) {
  return with_element_type(request.outputs[0].dtype, [&]<class T>(T) {
    return scatter_kernel<T>(request, [](T a, T b) { return a > b || std::isnan(a) ? a : b; });
  });
}

Kernel prepare_scatter_add(KernelRequest& request) {
  const DType dtype = request.outputs[0].dtype;
  if (dtype == DType::boolean) return prepare_scatter_max(request);
  // Integers are added as unsigned ones, so that their sums wrap.
  if (const DType narrow = request.inputs[2].dtype; narrow != dtype) {
    return with_element_type(narrow, [&]<class Update>(Update) {
      using Wide = std::conditional_t<std::is_floating_point_v<Update>, double, uint64_t>;
      return scatter_kernel<Wide, Update>(request, std::plus());
    });
  }
  const auto make = [&]<class T>(T) { return scatter_kernel<T>(request, std::plus()); };
  return is_floating(dtype) ? with_float_type(dtype, make) : with_word_type(dtype, make);
}

}  // namespace

extern constinit const KernelTable gather_kernels = {
    {&prim::gather, prepare_gather, Takes::unchanged},
    {&prim::scatter, prepare_scatter, Takes::unchanged},
    {&prim::scatter_add, prepare_scatter_add},
    {&prim::scatter_max, prepare_scatter_max},
};

}  // namespace reel::cpu
