// A convolution as a matrix product whose rows are pixels, with no copy of the image. A tap is one position in the
// kernel. The result is cut into regions in which the same taps fall inside the image, so that padding takes no work.
// The gradient of the input is a convolution too, with the kernel flipped.

#include <algorithm>
#include <vector>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/matmul_loop.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

bool has_addend(const KernelRequest& request) { return &request.op == &fused::conv2d_add; }
bool has_bias(const KernelRequest& request) { return request.inputs.size() == (has_addend(request) ? 4 : 3); }
bool is_turned(const KernelRequest& request) { return &request.op == &prim::conv2d_backward_input; }

// Neighbouring positions on one axis of the result, whose windows have the same taps inside the image.
struct Stretch {
  int64_t first, count;
  int64_t first_tap, end_tap;
};

// One spatial axis: the rows or the columns.
struct Axis {
  int64_t source_of(int64_t position, int64_t tap) const { return position * stride - padding + tap * dilation; }

  std::vector<Stretch> stretches() const {
    std::vector<Stretch> all;
    for (int64_t position = 0; position < to; ++position) {
      const auto taps_before = [&](int64_t edge) {
        return std::min(parts_of(std::max<int64_t>(edge - source_of(position, 0), 0), dilation), taps);
      };
      const int64_t first = taps_before(0), end = taps_before(from);
      if (all.empty() || all.back().first_tap != first || all.back().end_tap != end) {
        all.push_back({position, 0, first, end});
      }
      ++all.back().count;
    }
    return all;
  }

  int64_t from, to;  // The sizes of the image and of the result.
  int64_t taps, stride, padding, dilation;
};

Axis axis_of(const KernelRequest& request, int64_t axis) {
  const Window window = request.attrs.as<ConvAttrs>().window;
  const auto of = [&](Size2d size) { return axis == 2 ? size.height : size.width; };
  const int64_t span = (of(window.kernel) - 1) * of(window.dilation);
  return {request.inputs[0].shape[axis],
          request.outputs[0].shape[axis],
          of(window.kernel),
          of(window.stride),
          is_turned(request) ? span - of(window.padding) : of(window.padding),
          of(window.dilation)};
}

// The weights that are packed together: some channels of the image, for some channels of the result, in one group.
struct Block {
  int64_t group;
  int64_t first_input, inputs;
  int64_t first_output, outputs;
  float* packed;  // For each panel and each input, a row for each tap.
};

class DirectConvolution {
 public:
  explicit DirectConvolution(const KernelRequest& request)
      : vertical_(axis_of(request, 2)),
        horizontal_(axis_of(request, 3)),
        row_stretches_(vertical_.stretches()),
        column_stretches_(horizontal_.stretches()),
        turned_(is_turned(request)),
        has_bias_(has_bias(request)),
        addend_(has_addend(request) ? request.inputs.size() - 1 : 0),
        images_(request.inputs[0].shape[0]),
        groups_(request.attrs.as<ConvAttrs>().groups),
        inputs_(request.inputs[0].shape[1] / groups_),
        outputs_(request.outputs[0].shape[1] / groups_),
        taps_(vertical_.taps * horizontal_.taps),
        panels_(parts_of(outputs_, loop_.tile_columns)) {
    const TensorSpec& weight = request.inputs[1];
    weight_strides_ = {weight.shape[0] / groups_ * weight.strides[0], weight.strides[turned_ ? 0 : 1],
                       weight.strides[turned_ ? 1 : 0], weight.strides[3]};
    // PyTorch's chains have 16 channels for each tap.
    chain_ = taps_ == 1 ? longest_chain : std::min(32 * taps_, longest_chain);
    const int64_t wanted_columns = taps_ == 1 ? 128 : 64;
    block_inputs_ = std::min(
        inputs_, 16 * even_part(parts_of(inputs_, 16), parts_of(loop_.block_size, 16 * wanted_columns * taps_)));
    block_panels_ = std::clamp<int64_t>(loop_.block_size / (block_inputs_ * taps_ * loop_.tile_columns), 1, panels_);
    divide_work();
  }

  size_t scratch_bytes() const {
    return across_ * down_ * (block_floats() * sizeof(float) + most_terms() * sizeof(Terms));
  }

  void operator()(const Buffers& buffers) const {
    parallel_for(across_ * down_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) run_part(buffers, part);
    });
  }

 private:
  int64_t block_floats() const { return block_panels_ * loop_.tile_columns * block_inputs_ * taps_; }
  int64_t most_terms() const { return taps_ * parts_of(block_inputs_, chain_); }

  // Each thread takes some panels, and a share of each region's pixels. Packing the thread's weights costs as much as
  // computing a few more pixels.
  void divide_work() {
    const int64_t pixels = images_ * vertical_.to * horizontal_.to, panels = groups_ * panels_;
    const int64_t work = pixels * panels * loop_.tile_columns * inputs_ * taps_;
    const int64_t threads = std::clamp<int64_t>(work >> 17, 1, usable_threads());
    const auto cost = [&](int64_t across) {
      return (parts_of(pixels, threads / across) + 24) * parts_of(panels, across);
    };
    for (int64_t across = 2; across <= std::min(threads, panels); ++across) {
      if (cost(across) < cost(across_)) across_ = across;
    }
    down_ = threads / across_;
  }

  void run_part(const Buffers& buffers, int64_t part) const {
    auto* packed = static_cast<float*>(buffers.scratch);
    Terms* terms = reinterpret_cast<Terms*>(packed + across_ * down_ * block_floats()) + part * most_terms();
    const int64_t share = part % across_, end = groups_ * panels_ * (share + 1) / across_;
    for (int64_t panel = groups_ * panels_ * share / across_; panel < end;) {
      const int64_t count = even_part(std::min(end - panel, panels_ - panel % panels_), block_panels_);
      Block block{.group = panel / panels_,
                  .first_output = panel % panels_ * loop_.tile_columns,
                  .packed = packed + part * block_floats()};
      block.outputs = std::min(count * loop_.tile_columns, outputs_ - block.first_output);
      for (block.first_input = 0; block.first_input < inputs_; block.first_input += block_inputs_) {
        block.inputs = std::min(block_inputs_, inputs_ - block.first_input);
        pack(buffers.input<float>(1), block);
        for (const Stretch& rows : row_stretches_) {
          for (const Stretch& columns : column_stretches_) {
            run_region(buffers, block, rows, columns, list_terms(block, rows, columns, terms), part / across_);
          }
        }
      }
      panel += count;
    }
  }

  void pack(const float* weight, const Block& block) const {
    const auto [of_group, of_input, of_output, of_tap] = weight_strides_;
    weight += block.group * of_group + block.first_input * of_input + block.first_output * of_output;
    const int64_t panel = loop_.tile_columns, depth = block.inputs * taps_;
    if (taps_ == 1 || (of_input == taps_ && of_tap == 1)) {
      const Matrix<float> matrix{const_cast<float*>(weight), {taps_ == 1 ? of_input : 1, of_output}};
      return loop_.pack(matrix, depth, block.outputs, block.packed);
    }
    for (int64_t j = 0; j < block.outputs; j += panel) {
      float* to = block.packed + j * depth;
      if (block.outputs - j < panel) std::fill_n(to, panel * depth, 0.0F);
      for (int64_t i = 0; i < block.inputs; ++i) {
        // The next input channel's weights are too far away for the hardware prefetcher.
        for (int64_t k = 0; of_tap == 1 && i + 2 < block.inputs && k < std::min(panel, block.outputs - j) * taps_;
             k += 16) {
          __builtin_prefetch(weight + (i + 2) * of_input + j * of_output + k);
        }
        move_(weight + i * of_input + j * of_output, {of_tap, of_output}, to + i * taps_ * panel, {panel, 1}, taps_,
              std::min(panel, block.outputs - j));
      }
    }
  }

  // A window that sees only padding has one run of no terms.
  std::span<const Terms> list_terms(const Block& block, const Stretch& rows, const Stretch& columns,
                                    Terms* terms) const {
    size_t count = 0;
    const int64_t piece = even_part(block.inputs, chain_), panel = loop_.tile_columns;
    for (int64_t i = rows.first_tap, chain = 0; i < rows.end_tap; ++i) {
      for (int64_t j = columns.first_tap; j < columns.end_tap; ++j) {
        const int64_t pixel =
            vertical_.source_of(rows.first, i) * horizontal_.from + horizontal_.source_of(columns.first, j);
        const int64_t tap = turned_ ? taps_ - 1 - (i * horizontal_.taps + j) : i * horizontal_.taps + j;
        for (int64_t k = 0; k < block.inputs; k += piece) {
          const int64_t depth = std::min(piece, block.inputs - k);
          const bool starts_chain = chain + depth > chain_;
          chain = (starts_chain ? 0 : chain) + depth;
          terms[count++] = {pixel * groups_ * inputs_ + k, (k * taps_ + tap) * panel, depth, starts_chain};
        }
      }
    }
    if (count == 0) terms[count++] = {};
    return {terms, count};
  }

  void run_region(const Buffers& buffers, const Block& block, const Stretch& rows, const Stretch& columns,
                  std::span<const Terms> terms, int64_t share) const {
    const int64_t area = rows.count * columns.count, pixels = images_ * area;
    const int64_t height = even_part(pixels, loop_.tile_rows), strips = parts_of(pixels, height);
    const int64_t begin = strips * share / down_ * height,
                  end = std::min(strips * (share + 1) / down_ * height, pixels);
    int64_t image = begin / area, row = begin % area / columns.count, column = begin % columns.count;
    Strip strip;
    for (int64_t pixel = begin; pixel < end; pixel += height) {
      strip.rows = std::min(height, end - pixel);
      for (int64_t i = 0; i < strip.rows; ++i) {
        const int64_t source =
            (image * vertical_.from + row * vertical_.stride) * horizontal_.from + column * horizontal_.stride;
        strip.a[i] = terms[0].depth > 0 ? source * groups_ * inputs_ : 0;
        strip.c[i] =
            ((image * vertical_.to + rows.first + row) * horizontal_.to + columns.first + column) * groups_ * outputs_;
        if (++column < columns.count) continue;
        column = 0;
        if (++row < rows.count) continue;
        row = 0;
        ++image;
      }
      run_strip(buffers, block, strip, terms);
    }
  }

  void run_strip(const Buffers& buffers, const Block& block, const Strip& strip, std::span<const Terms> terms) const {
    const int64_t panel = loop_.tile_columns;
    const bool is_first = block.first_input == 0, is_last = block.first_input + block.inputs == inputs_;
    // A short run of terms prefetches the next tap's weights. A long run prefetches its own.
    const int64_t rows_ahead = taps_ > 1 && block.inputs <= 64 ? (turned_ ? -1 : 1) : 8 * taps_;
    const int64_t channel = block.group * outputs_ + block.first_output;
    Tile<float> tile{.strip = &strip,
                     .columns = block.outputs,
                     .terms = terms,
                     .a = buffers.input<float>(0) + block.group * inputs_ + block.first_input,
                     .b = block.packed,
                     .a_step = 1,
                     .b_step = taps_ * panel,
                     .b_ahead = rows_ahead * panel,
                     .c = buffers.output<float>(0) + channel,
                     .b_panel = panel * block.inputs * taps_};
    tile.before =
        is_first ? Addend<float>{has_bias_ ? buffers.input<float>(2) + channel : nullptr, true} : Addend<float>{tile.c};
    if (is_last && addend_ > 0) tile.after = {buffers.input<float>(addend_) + channel};
    loop_.run_tile(tile);
  }

  MatmulLoop<float> loop_ = matmul_loop<float>();
  MoveLoop move_ = move_loop(DType::f32);
  Axis vertical_, horizontal_;
  std::vector<Stretch> row_stretches_, column_stretches_;
  bool turned_, has_bias_;
  size_t addend_;  // The addend's position among the inputs, or 0 if there is none.
  int64_t images_, groups_;
  int64_t inputs_, outputs_;  // The channels of one group, in the image and in the result.
  int64_t taps_, panels_;
  std::array<int64_t, 4> weight_strides_;  // The strides of a group, an input channel, an output channel and a tap.
  int64_t chain_, block_inputs_, block_panels_;
  int64_t across_ = 1, down_ = 1;  // How many shares the panels and the pixels are divided into.
};

// oneDNN adds all the terms of a channels-last convolution in one chain. Up to these channel counts, that is about as
// accurate as PyTorch. For the input gradient of a strided convolution, PyTorch adds the terms as oneDNN does.
bool needs_short_chains(const KernelRequest& request) {
  const auto [window, groups] = request.attrs.as<ConvAttrs>();
  if (is_turned(request) && window.stride.height * window.stride.width > 1) return false;
  return request.inputs[0].shape[1] / groups > (window.kernel.height * window.kernel.width == 1 ? 256 : 32);
}

Kernel prepare_direct_convolution(KernelRequest& request) {
  if (!matmul_loop<float>().rivals_library || !needs_short_chains(request)) return {};
  lay_out_convolution(request);
  request.inputs[1].lay_out_row_major();
  return direct_convolution(request);
}

}  // namespace

Kernel direct_convolution(const KernelRequest& request) {
  const DirectConvolution convolution(request);
  Kernel kernel{.run = convolution, .implementation = "Highway"};
  reserve_scratch(kernel.scratch_bytes, convolution.scratch_bytes());
  return kernel;
}

void lay_out_convolution(KernelRequest& request) {
  lay_out_channels_last(request.inputs[0]);
  lay_out_channels_last(request.outputs[0]);
  if (has_bias(request)) request.inputs[2].lay_out_row_major();
  if (has_addend(request)) lay_out_channels_last(request.inputs.back());
}

extern constinit const KernelTable direct_convolution_kernels = {
    {&prim::conv2d, prepare_direct_convolution, Takes::f32},
    {&prim::conv2d_backward_input, prepare_direct_convolution, Takes::f32},
    {&fused::conv2d_add, prepare_direct_convolution, Takes::f32},
};

}  // namespace reel::cpu
