#include "reel/autograd/vmap.h"

#include "reel/autograd/batching.h"
#include "reel/core/fail.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/manipulation.h"

namespace reel::detail {
namespace {

using MappedAxes = std::vector<std::optional<int64_t>>;

MappedAxes one_for_each(const MappedAxes& axes, std::string_view option, size_t count, std::string_view things) {
  if (axes.size() == 1) return MappedAxes(count, axes[0]);
  if (axes.size() != count) fail("vmap: {} has {} entries, but there are {} {}", option, axes.size(), count, things);
  return axes;
}

}  // namespace

std::vector<Tensor> flat_vmap(const SourceFunction& function, const Sources& sources,
                              const std::vector<size_t>& leaf_counts, const VmapOptions& options) {
  const MappedAxes in_axes = one_for_each(options.in_axes, "in_axes", leaf_counts.size(), "arguments");
  std::optional<int64_t> size = options.size;
  if (size && *size < 0) fail("vmap: the size is {}, but must be at least 0", *size);
  std::vector<Tensor> batches;
  for (size_t argument = 0; argument < in_axes.size(); ++argument) {
    for (size_t leaf = 0; leaf < leaf_counts[argument]; ++leaf) {
      const Source& source = sources[batches.size()];
      Tensor& batch = batches.emplace_back();
      if (!in_axes[argument]) continue;
      const TensorSpec& spec = spec_of(source);
      const int64_t axis = resolve_axis("vmap", *in_axes[argument], spec);
      if (spec.shape[axis] != size.value_or(spec.shape[axis])) {
        fail(
            "vmap: argument {} has {}, with {} examples on axis {}, but there are {}; share it with a std::nullopt in "
            "in_axes",
            argument, spec, spec.shape[axis], axis, *size);
      }
      size = spec.shape[axis];
      batch = moveaxis(std::visit([](const Tensor& value) { return value; }, source), axis, 0);
    }
  }
  if (!size) fail("vmap: no tensor is mapped, so the option `size` must be given");

  Examples results = map_examples(function, sources, batches, *size, options.randomness);
  const MappedAxes out_axes = one_for_each(options.out_axes, "out_axes", results.tensors.size(), "results");
  for (size_t i = 0; i < out_axes.size(); ++i) {
    if (!out_axes[i] && results.batched[i]) {
      fail("vmap: result {} differs between the examples, so its entry of out_axes must be an axis", i);
    }
    if (!out_axes[i]) continue;
    results.stack(i, *size);
    Tensor& result = results.tensors[i];
    result = moveaxis(result, 0, resolve_axis("vmap", *out_axes[i], result.spec()));
  }
  return std::move(results.tensors);
}

}  // namespace reel::detail
