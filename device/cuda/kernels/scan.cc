// cumsum, recurrence and running_extreme, in three stages. First, one thread combines the steps in each chunk of a
// line. Next, the chunks' totals are scanned in the same way. Last, each chunk is finished from the total before it. So
// the order of the roundings depends only on the shape.

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/device/layout.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

constexpr int64_t chunk_length = 32;
constexpr int64_t enough_lines = 1 << 16;  // This many lines fill a GPU with one thread for each.
constexpr size_t largest_step = 24;        // The size of the largest type in scan.cuh, in bytes.

class ScanPlanner {
 public:
  ScanPlanner(Gpu& gpu, const KernelRequest& request, std::string step, int64_t lines, int64_t inner)
      : gpu_(gpu), request_(request), step_(std::move(step)), lines_(lines), inner_(inner) {}

  // Scans lines of `count` steps. If `steps` is given, it scans the steps there in place. Otherwise it scans the op's
  // inputs.
  void add_level(int64_t count, std::optional<Place> steps) {
    const int64_t length = inner_ >= 32 && lines_ >= enough_lines ? count : chunk_length;
    const int64_t chunks = (count + length - 1) / length;
    const Place totals = scratch(reserve_scratch(scratch_bytes_, chunks > 1 ? lines_ * chunks * largest_step : 0));
    if (chunks > 1) {
      add_pass(count, length, steps, totals, /*finishes=*/false);
      add_level(chunks, totals);
    }
    add_pass(count, length, steps, totals, /*finishes=*/true);
  }

  Kernel finish() {
    Kernel kernel = one_after_another(std::move(passes_));
    kernel.scratch_bytes = scratch_bytes_;
    return kernel;
  }

 private:
  void add_pass(int64_t count, int64_t length, std::optional<Place> steps, Place totals, bool finishes) {
    const DType given = request_.inputs[0].dtype, dtype = request_.outputs[0].dtype;
    Loop loop(request_.op.name, {lines_ * ((count + length - 1) / length)}, {0});
    loop.include("scan.cuh");
    loop.define(message("using Step = reel::cuda::{};", step_));
    loop.coordinate("thread", 0);
    loop.pointer("totals", totals, {.dtype = DType::u8});
    loop.pointer("steps", steps.value_or(totals), {.dtype = DType::u8});
    loop.pointer("a", input(0), {.dtype = given});
    loop.pointer("b", input(request_.inputs.size() - 1), {.dtype = given});
    loop.pointer("y", output(0), {.dtype = dtype});
    const std::string read = steps ? "((Step*)steps)[at]" : "Step::of(widen(a[at]), widen(b[at]), position)";
    const std::string write = steps ? "((Step*)steps)[at] = total" : message("y[at] = convert<{}>(total.value)", dtype);
    const std::array words{loop.number(count), loop.number(inner_), loop.number(length),
                           loop.number(int64_t{finishes})};
    passes_.push_back(loop.map(gpu_, message(R"(
      static_assert(sizeof(Step) <= {});
      const Chunk chunk(thread, {}, {}, {});
      const auto read = [=](i64 at, i64 position) {{ return {}; }};
      if ({}) {{
        chunk.scan((const Step*)totals, read, [=](i64 at, const Step& total) {{ {}; }});
      }} else {{
        ((Step*)totals)[thread] = chunk.scan((const Step*)nullptr, read, [](i64, const Step&) {{}});
      }})",
                                             largest_step, words[0], words[1], words[2], read, words[3], write)));
  }

  Gpu& gpu_;
  const KernelRequest& request_;
  std::string step_;
  int64_t lines_, inner_;
  std::vector<Kernel> passes_;
  size_t scratch_bytes_ = 0;
};

// `step` names a type of scan.cuh.
Kernel scan_kernel(Gpu& gpu, KernelRequest& request, int64_t axis, std::string step) {
  TensorSpec& y = request.outputs[0];
  lay_out_alike(y, request.inputs);
  ScanPlanner planner(gpu, request, std::move(step), y.size() / y.shape[axis], y.strides[axis]);
  planner.add_level(y.shape[axis], std::nullopt);
  return planner.finish();
}

Kernel prepare_scan(Gpu& gpu, KernelRequest& request) {
  return scan_kernel(gpu, request, request.attrs.as<AxisAttrs>().axis,
                     message("{}<reel::cuda::{}>", &request.op == &prim::cumsum ? "Addition" : "Affine",
                             is_floating(request.outputs[0].dtype) ? "f64" : "i64"));
}

Kernel prepare_running_extreme(Gpu& gpu, KernelRequest& request) {
  const auto attrs = request.attrs.as<ExtremeAttrs>();
  const std::string compared = wide_name(total_dtype(request.inputs[0].dtype));
  return scan_kernel(gpu, request, attrs.axis,
                     message("ExtremePlace<reel::cuda::{}, {}>", compared, attrs.largest ? "true" : "false"));
}

}  // namespace

extern constinit const KernelTable scan_kernels = {
    {&prim::cumsum, prepare_scan},
    {&prim::recurrence, prepare_scan},
    {&prim::running_extreme, prepare_running_extreme},
};

}  // namespace reel::cuda
