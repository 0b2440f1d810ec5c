// Batch norm and layer norm. Their records in ops/networks/ list their inputs and outputs.
//
// A mean that dwarfs the spread has too few digits to centre the values on, and cuDNN's kernels do not allow for that.
// So these kernels first subtract a value near the mean, which is exact, and then subtract the small residual mean. The
// forward op uses the group's first element as that value, and the backward op uses the rounded mean.

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

// A plain norm is a fused one with no loops.
FusedNorm as_fused(const KernelRequest& request) {
  if (&request.op == &fused::norm) return request.attrs.object<FusedNorm>();
  FusedNorm plain;
  plain.norm = &request.op;
  return plain;
}

// The state that the kernels of one norm share. A group is a set of elements that share one mean.
struct Norm {
  Norm(Gpu& device, KernelRequest& asked)
      : gpu(device),
        request(asked),
        fused(as_fused(request)),
        layer(fused.norm == &prim::layer_norm || fused.norm == &prim::layer_norm_backward),
        backward(fused.norm == &prim::batch_norm_backward || fused.norm == &prim::layer_norm_backward),
        x(request.inputs[backward ? 1 : 0]),
        eps(request.attrs.as<NormAttrs>().eps),
        real(wide_name(x.dtype)) {
    for (int64_t axis = 0; axis < x.ndim(); ++axis) {
      if (axis != 1) but_channels.add(axis);
    }
    within_group = layer ? only_axis(1) : but_channels;
  }

  Loop loop(std::string_view part = "") const {
    return {message("{}{}", fused.norm->name, part), x.shape, x.axis_order()};
  }

  // These view a vector so that it broadcasts to x. It has one element for each position on axis 1, or one for each
  // group.
  TensorSpec by_channel(const TensorSpec& vector) const { return with_reduced_axes(vector, x.shape, but_channels); }
  TensorSpec by_group(const TensorSpec& vector) const { return with_reduced_axes(vector, x.shape, within_group); }

  int64_t groups() const { return x.shape[layer ? 0 : 1]; }

  // The spec of a temporary vector with one element for each group.
  TensorSpec temporary() const { return by_group({{groups()}, {1}, compute_dtype(x.dtype)}); }

  // Returns the source line that computes `scale` from `variance`.
  std::string scale(Loop& loop) const {
    return message("const {0} scale = 1 / formula::sqrt(variance + {0}({1}));\n", real, loop.number(eps));
  }

  // Like `scale`, and also stores it for each group, which saves a later launch a root and a division for each element.
  std::string keep_scale(Loop& loop, Place place) const {
    loop.write("kept_scale", place, temporary());
    return scale(loop) + "kept_scale = scale;\n";
  }

  // Returns source lines that compute `grad`, and declares the operands that they need.
  std::string load_gradient(Loop& loop) const {
    if (!fused.before) {
      loop.read("grad", input(0), request.inputs[0]);
      return "";
    }
    return lines_of(loop, *fused.before, "before") +
           message("const auto grad = {};\n", output_of(*fused.before, "before", 0));
  }

  // Returns source lines that store the norm's result, or the results of the fused loop after the norm. Declares the
  // operands that they need.
  std::string store(Loop& loop, std::string_view value) const {
    std::string lines = message("const auto normed = rounded<{}>({});\n", x.dtype, value);
    if (fused.after) lines += lines_of(loop, *fused.after, "after");
    for (size_t i = 0; i < (fused.after ? fused.after->loop.outputs.size() : 1); ++i) {
      const size_t position = i == 0 ? 0 : i + 2;
      request.outputs[position].lay_out(x.axis_order());
      loop.write(message("y{}", i), output(position), request.outputs[position]);
      lines += message("y{} = {};\n", i, fused.after ? output_of(*fused.after, "after", i) : "normed");
    }
    return lines;
  }

  std::string lines_of(Loop& loop, const FusedNorm::End& end, std::string_view prefix) const {
    std::string lines;
    for (size_t i = 0; i < end.inputs.size(); ++i) {
      if (const std::optional<size_t> position = end.inputs[i]) {
        loop.read(message("{}{}", prefix, i), input(*position), request.inputs[*position]);
      } else {
        lines += message("const auto {}{} = normed;\n", prefix, i);
      }
    }
    return lines + instruction_lines(gpu, loop, end.loop, prefix);
  }

  static std::string output_of(const FusedNorm::End& end, std::string_view prefix, size_t i) {
    return message("{}{}", prefix, end.loop.input_count + end.loop.outputs[i]);
  }

  Gpu& gpu;
  KernelRequest& request;
  FusedNorm fused;
  bool layer, backward;
  TensorSpec x;
  double eps;
  std::string real;
  AxisSet but_channels, within_group;
};

constexpr const char* pivot = "const auto pivot = first - first == 0 ? first : 0;\n";

Kernel prepare_forward(Gpu& gpu, const KernelRequest& request, const Norm& norm) {
  const auto declare = [&](Loop loop) {
    loop.read("x", input(0), norm.x);
    loop.read("first", input(0), first_along(norm.x, norm.within_group));
    loop.read("weight", input(1), norm.by_channel(request.inputs[1]));
    loop.read("bias", input(2), norm.by_channel(request.inputs[2]));
    return loop;
  };
  const std::string_view normalized = "(x - pivot - residual) * scale * weight + bias";

  Loop statistics = declare(norm.loop());
  statistics.write("mean", output(1), norm.by_group(request.outputs[1]));
  statistics.write("variance", output(2), norm.by_group(request.outputs[2]));
  Loop::Reduction reduction{
      .axes = norm.within_group,
      .totals = {{"group", message("Moments<{}>", norm.real)}},
      .step = message("{}group.add(x - pivot);", pivot),
      .finish = message("{}{} residual = group.mean;\nmean = pivot + residual;\nvariance = group.variance();\n", pivot,
                        norm.layer ? "const auto" : "")};
  if (norm.layer) {
    reduction.finish += norm.scale(statistics);
    reduction.after = norm.store(statistics, normalized);
    return statistics.reduce(gpu, reduction);
  }

  // A channel is too large for one block, so its elements get a launch of their own.
  size_t scratch_bytes = 0;
  const Place residual = scratch(reserve_scratch(scratch_bytes, norm.temporary().bytes()));
  const Place scale = scratch(reserve_scratch(scratch_bytes, norm.temporary().bytes()));
  statistics.write("residual", residual, norm.temporary());
  reduction.finish += norm.keep_scale(statistics, scale);
  Loop elements = declare(norm.loop("_elements"));
  elements.read("residual", residual, norm.temporary());
  elements.read("scale", scale, norm.temporary());
  const std::string lines = pivot + norm.store(elements, normalized);
  return one_after_another({statistics.reduce(gpu, reduction, scratch_bytes), elements.map(gpu, lines)});
}

Kernel prepare_backward(Gpu& gpu, const KernelRequest& request, const Norm& norm) {
  const auto declare = [&](Loop loop) {
    loop.read("x", input(1), norm.x);
    loop.read("weight", input(2), norm.by_channel(request.inputs[2]));
    loop.read("mean", input(3), norm.by_group(request.inputs[3]));
    loop.read("variance", input(4), norm.by_group(request.inputs[4]));
    loop.write("dweight", output(1), norm.by_channel(request.outputs[1]));
    loop.write("dbias", output(2), norm.by_channel(request.outputs[2]));
    return loop;
  };
  size_t scratch_bytes = 0;
  const Place residual = scratch(reserve_scratch(scratch_bytes, norm.temporary().bytes()));
  const Place scale = scratch(reserve_scratch(scratch_bytes, norm.temporary().bytes()));
  const std::string sum = message("Sum<{}>", norm.real);
  const auto count = [&](Loop& loop) {
    return message("const {} count = {};\n", norm.real, loop.number(norm.x.size() / norm.groups()));
  };
  const std::string standardize = "const auto z = (x - mean - residual) * scale;\n";

  // Sums g and g * z over each group. In batch norm, a group has one weight, so the weight is left out of g.
  Loop groups = declare(norm.loop());
  groups.write("residual", residual, norm.temporary());
  const std::string gradient = norm.load_gradient(groups);
  Loop::Reduction reduction{
      .axes = norm.within_group,
      .totals = {{"offsets", sum}, {"plain", sum}, {"products", sum}},
      .step = message("{}const auto g = {};\noffsets.add(x - mean);\nplain.add(g);\nproducts.add(g * (x - mean));",
                      gradient, norm.layer ? "grad * weight" : "grad"),
      .finish = count(groups)};
  reduction.finish += norm.keep_scale(groups, scale) +
                      "residual = offsets.value / count;\n"
                      "const auto along_z = (products.value - residual * plain.value) * scale;\n";
  Loop rest = declare(norm.loop(norm.layer ? "_parameters" : "_elements"));
  rest.read("residual", residual, norm.temporary());
  rest.read("scale", scale, norm.temporary());
  std::string start = norm.load_gradient(rest) + standardize;

  if (norm.layer) {
    reduction.after = gradient + standardize +
                      norm.store(groups, "(grad * weight - (plain.value + z * along_z) * (1 / count)) * scale");
    const Loop::Reduction parameters{.axes = norm.but_channels,
                                     .totals = {{"plain", sum}, {"products", sum}},
                                     .step = start + "plain.add(grad);\nproducts.add(grad * z);",
                                     .finish = "dweight = products.value;\ndbias = plain.value;"};
    return one_after_another(
        {groups.reduce(gpu, reduction, scratch_bytes), rest.reduce(gpu, parameters, scratch_bytes)});
  }
  reduction.finish += "dweight = along_z;\ndbias = plain.value;";
  rest.read("plain", output(2), norm.by_channel(request.outputs[2]));
  rest.read("along_z", output(1), norm.by_channel(request.outputs[1]));
  start += count(rest);
  const std::string lines = start + norm.store(rest, "(grad - (plain + z * along_z) * (1 / count)) * scale * weight");
  return one_after_another({groups.reduce(gpu, reduction, scratch_bytes), rest.map(gpu, lines)});
}

Kernel prepare_norm(Gpu& gpu, KernelRequest& request) {
  const Norm norm(gpu, request);
  if (norm.x.size() == 0) return {};
  return norm.backward ? prepare_backward(gpu, request, norm) : prepare_forward(gpu, request, norm);
}

Kernel prepare_batch_norm_inference(Gpu& gpu, KernelRequest& request) {
  const Norm norm(gpu, request);
  request.outputs[0].lay_out(norm.x.axis_order());
  Loop loop = norm.loop();
  loop.read("x", input(0), norm.x);
  const std::array vectors{"weight", "bias", "mean", "variance"};
  for (size_t i = 0; i < vectors.size(); ++i)
    loop.read(vectors[i], input(i + 1), norm.by_channel(request.inputs[i + 1]));
  loop.write("y", output(0), request.outputs[0]);
  return loop.map(gpu, norm.scale(loop) + "y = (x - mean) * scale * weight + bias;");
}

}  // namespace

extern constinit const KernelTable norm_kernels = {
    {&prim::batch_norm, prepare_norm}, {&prim::batch_norm_backward, prepare_norm},
    {&prim::layer_norm, prepare_norm}, {&prim::layer_norm_backward, prepare_norm},
    {&fused::norm, prepare_norm},      {&prim::batch_norm_inference, prepare_batch_norm_inference},
};

}  // namespace reel::cuda
