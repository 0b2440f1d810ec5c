// 3x3 convolutions with a stride of 1, and their gradients, by Winograd's F(2x2, 3x3). The result is cut into tiles of
// 2x2 pixels. A block of tiles is transformed, goes through 16 matrix products, and is transformed back, all in the L2
// cache.
//
// The transforms take differences, which turn an infinity into NaN, and sums, which can overflow where the result does
// not. In both cases the result is not finite, and the convolution is then recomputed directly.

#include <algorithm>
#include <atomic>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/convolution_loops.h"
#include "reel/device/cpu/simd/matmul_loop.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

constexpr int64_t planes = 16;

// The transforms magnify the products' rounding errors, so their sums have shorter chains than a plain product's.
constexpr int64_t chain = 64;

float* floats(const void* data) { return static_cast<float*>(const_cast<void*>(data)); }

// The 16 matrices of a transform, one after another. A gap between them keeps them from competing for the same cache
// sets.
struct Planes {
  int64_t stride() const { return (rows * columns + 15) / 16 * 16 + 16; }
  int64_t size() const { return planes * stride(); }
  Matrix<float> matrix(float* first, int64_t plane) const { return {first + plane * stride(), {columns, 1}}; }
  Spaced row(float* first, int64_t i) const { return {first + i * columns, stride()}; }

  int64_t rows, columns;
};

struct Patch {
  int64_t image, row, column;
};

// A batch of channels-last images.
struct Images {
  explicit Images(const TensorSpec& spec) : channels(spec.shape[1]), height(spec.shape[2]), width(spec.shape[3]) {}

  // A matrix with one row for each pixel, starting at the given pixel.
  Matrix<float> pixels(const void* data, int64_t image, int64_t row, int64_t column) const {
    return Matrix<float>::over(data, channels).from((image * height + row) * width + column);
  }

  // The addresses of a square of pixels that starts `margin` before a tile. A pixel outside the image gets the address
  // `outside`.
  template <int64_t Side>
  Square square(const void* data, Patch tile, Size2d margin, float* outside) const {
    const int64_t top = tile.row - margin.height, left = tile.column - margin.width;
    const int64_t corner = ((tile.image * height + top) * width + left) * channels;
    const auto within = [](int64_t i, int64_t size) { return static_cast<uint64_t>(i) < static_cast<uint64_t>(size); };
    Square places;
#pragma GCC unroll 16
    for (int64_t place = 0; place < Side * Side; ++place) {
      const int64_t i = place / Side, j = place % Side;
      const bool inside = within(top + i, height) && within(left + j, width);
      places[place] = inside ? floats(data) + corner + (i * width + j) * channels : outside;
    }
    return places;
  }

  // Prefetches the 2x2 pixels that start `shift` after a tile.
  void prefetch(const void* data, Patch tile, Size2d shift) const {
    const float* corner = pixels(data, tile.image, tile.row + shift.height, tile.column + shift.width).first;
    for (int64_t i = 0; i < 2 * channels; i += 16) {
      __builtin_prefetch(corner + i, 0, 2);
      __builtin_prefetch(corner + width * channels + i, 0, 2);
    }
  }

  int64_t channels, height, width;
};

// A convolution from `x` to `y`, cut into tiles and divided between threads. The forward kernel and the weight gradient
// both use it.
class Tiling {
 public:
  Tiling(const TensorSpec& from, const TensorSpec& to, Size2d margin, bool for_weight)
      : x(from),
        y(to),
        padding(margin),
        across_((y.width + 1) / 2),
        per_image_((y.height + 1) / 2 * across_),
        tiles_(to.shape[0] * per_image_) {
    // With many channels the weights do not stay in the cache, and more tiles have to share each pass over them.
    // In the weight's gradient, the tiles are the depth of the products.
    const int64_t block = x.channels * y.channels > 4096 ? 96 : for_weight ? 60 : 30;
    of_x = {block, x.channels};
    of_y = {block, y.channels};
    packed_floats_ = matmul.scratch_size({block, widest(), std::max(block, x.channels), Matrix<float>().transposed()});
  }

  // With fewer channels or tiles than these, or with many half-empty tiles, the transforms cost more than they save.
  bool pays() const {
    return std::min(x.channels, y.channels) >= 32 && tiles_ >= 64 * parts && 20 * per_image_ < 7 * y.height * y.width;
  }

  int64_t floats_per_part() const { return of_x.size() + of_y.size() + packed_floats_ + 2 * widest(); }

  struct Block {
    int64_t part, first, count;
    float *x, *y, *packed;  // `x` and `y` are Planes. `packed` is scratch memory for products.
    float *zeros, *waste;   // Pixels outside the image are read from `zeros` and written to `waste`.
  };

  // Calls `work` for each block, with its tiles of `image` transformed.
  void for_each_block(const void* image, float* scratch, const auto& work) const {
    parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        float *own = scratch + part * floats_per_part(), *packed = own + of_x.size() + of_y.size();
        Block block{part,
                    tiles_ * part / parts,
                    0,
                    own,
                    own + of_x.size(),
                    packed,
                    packed + packed_floats_,
                    packed + packed_floats_ + widest()};
        std::fill_n(block.zeros, widest(), 0.0F);
        for (const int64_t last = tiles_ * (part + 1) / parts; block.first < last; block.first += block.count) {
          block.count = std::min(of_x.rows, last - block.first);
          for_each_tile(block, [&](int64_t i, Patch tile) {
            loops.from_image(x.square<4>(image, tile, padding, block.zeros), of_x.row(block.x, i), x.channels);
          });
          work(block);
        }
      }
    });
  }

  void for_each_tile(const Block& block, const auto& work) const {
    Patch tile = tile_at(block.first);
    for (int64_t i = 0; i < block.count; ++i) work(i, take(tile));
  }

  // Calls `multiply(plane)` for each plane. In between it prefetches the pixels of `image` for the next block, and
  // those of `result` for as many tiles from `first_result`. The transforms would otherwise wait for them.
  void for_each_plane(const Block& block, const void* image, const void* result, int64_t first_result,
                      const auto& multiply) const {
    Patch in_image = tile_at(block.first + block.count), in_result = tile_at(first_result);
    for (int64_t plane = 0, done = 0; plane < planes; ++plane) {
      for (; done < block.count * (plane + 1) / planes; ++done) {
        x.prefetch(image, take(in_image), {1 - padding.height, 1 - padding.width});
        y.prefetch(result, take(in_result), 0);
      }
      multiply(plane);
    }
  }

  Images x, y;
  Size2d padding;
  Planes of_x{}, of_y{};
  int64_t parts = usable_threads();
  WinogradLoops loops = winograd_loops();
  MatmulLoop<float> matmul = matmul_loop<float>();

 private:
  Patch tile_at(int64_t i) const { return {i / per_image_, i % per_image_ / across_ * 2, i % across_ * 2}; }

  // Returns `tile`, and moves it on to the next one.
  Patch take(Patch& tile) const {
    return std::exchange(tile, tile.column + 2 < y.width ? Patch{tile.image, tile.row, tile.column + 2}
                               : tile.row + 2 < y.height ? Patch{tile.image, tile.row + 2, 0}
                                                         : Patch{tile.image + 1, 0, 0});
  }

  int64_t widest() const { return (std::max(x.channels, y.channels) + 15) / 16 * 16; }

  int64_t across_, per_image_, tiles_, packed_floats_ = 0;
};

// Writes each plane of `kernels` as a packed `b`. A few input channels go together, so that both the reads and the
// writes have long runs.
void transform_weight(const Tiling& t, float* weight, bool turned, const Planes& layout, float* kernels) {
  constexpr int64_t together = 8;
  const int64_t inputs = t.x.channels, outputs = t.y.channels, panel = layout.columns;
  const auto transform = [&](int64_t input, int64_t column) {
    Square given;
    for (int64_t i = 0; i < 9; ++i) given[turned ? 8 - i : i] = weight + (i * inputs + input) * outputs + column;
    const Spaced row = layout.row(kernels, column / panel * inputs + input);
    for (int64_t i = 0; column + panel > outputs && i < planes; ++i) std::fill_n(row[i], panel, 0.0F);
    t.loops.from_kernel(given, row, std::min(panel, outputs - column));
  };
  parallel_for(inputs, grain_for(planes * outputs), [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += together) {
      for (int64_t column = 0; column < outputs; column += panel) {
        for (int64_t input = begin; input < std::min(begin + together, end); ++input) transform(input, column);
      }
    }
  });
}

// Also computes the input's gradient, which is a convolution with the kernel flipped, or `turned`.
Kernel prepare_forward(KernelRequest& request, const Tiling& t, bool turned) {
  const bool has_addend = &request.op == &fused::conv2d_add, has_bias = request.inputs.size() == (has_addend ? 4 : 3);
  lay_out_convolution(request);
  request.inputs[1].lay_out(turned ? Shape{2, 3, 0, 1} : Shape{2, 3, 1, 0});
  const Kernel direct = direct_convolution(request);

  const Planes weights{parts_of(t.y.channels, t.matmul.tile_columns) * t.x.channels, t.matmul.tile_columns};
  auto run = [=, addend = request.inputs.size() - 1](const Buffers& buffers) {
    float* kernels = floats(buffers.scratch);
    transform_weight(t, floats(buffers.inputs[1]), turned, weights, kernels);
    std::atomic<bool> finite = true;
    t.for_each_block(buffers.inputs[0], kernels + weights.size(), [&](const Tiling::Block& block) {
      t.for_each_plane(block, buffers.inputs[0], buffers.outputs[0], block.first, [&](int64_t i) {
        constexpr int64_t central = 5;  // This product is added once to each of the four pixels.
        const Matrix<float> bias{has_bias && i == central ? floats(buffers.inputs[2]) : nullptr};
        t.matmul.run_packed({block.count, t.y.channels, t.x.channels, t.of_x.matrix(block.x, i),
                             weights.matrix(kernels, i), t.of_y.matrix(block.y, i), bias, 1, chain});
      });
      t.for_each_tile(block, [&](int64_t i, Patch tile) {
        const Square pixels = t.y.square<2>(buffers.outputs[0], tile, 0, block.waste);
        if (!t.loops.to_image(t.of_y.row(block.y, i), pixels, t.y.channels)) finite = false;
        if (!has_addend) return;
        const Square terms = t.y.square<2>(buffers.inputs[addend], tile, 0, block.zeros);
        for (int64_t j = 0; j < 4; ++j) add_to(pixels[j], terms[j], t.y.channels);
      });
    });
    if (!finite) direct.run(buffers);
  };
  const size_t bytes = (weights.size() + t.parts * t.floats_per_part()) * sizeof(float);
  return {.run = run, .scratch_bytes = std::max(bytes, direct.scratch_bytes)};
}

// For each tap, a sum of products over the rows of the images.
void weight_gradient_by_definition(const Buffers& buffers, const Tiling& t, int64_t images) {
  const int64_t pairs = t.y.channels * t.x.channels;
  std::fill_n(buffers.output<float>(0), 9 * pairs, 0.0F);
  for (int64_t tap = 0; tap < 9; ++tap) {
    const Matrix<float> sum = Matrix<float>::over(buffers.output<float>(0) + tap * pairs, t.x.channels);
    const int64_t down = tap / 3 - t.padding.height, right = tap % 3 - t.padding.width;
    const int64_t left = std::max<int64_t>(-right, 0), width = std::min(t.y.width, t.x.width - right) - left;
    for (int64_t image = 0; image < images && width > 0; ++image) {
      for (int64_t row = std::max<int64_t>(-down, 0); row < std::min(t.y.height, t.x.height - down); ++row) {
        t.matmul.run({t.y.channels, t.x.channels, width, t.y.pixels(buffers.inputs[0], image, row, left).transposed(),
                      t.x.pixels(buffers.inputs[1], image, row + down, left + right), sum, sum},
                     floats(buffers.scratch));
      }
    }
  }
}

// Each thread adds up the products of its own tiles.
Kernel prepare_weight_gradient(KernelRequest& request, const Tiling& t) {
  for (TensorSpec& input : request.inputs) lay_out_channels_last(input);
  request.outputs[0].lay_out({2, 3, 0, 1});
  const Planes sums{t.y.channels, t.x.channels};
  auto run = [=, images = request.inputs[0].shape[0]](const Buffers& buffers) {
    float* totals = floats(buffers.scratch);
    parallel_for(t.parts * sums.size(), element_grain,
                 [&](int64_t begin, int64_t end) { std::fill(totals + begin, totals + end, 0.0F); });
    t.for_each_block(buffers.inputs[1], totals + t.parts * sums.size(), [&](const Tiling::Block& block) {
      t.for_each_tile(block, [&](int64_t i, Patch tile) {
        t.loops.from_gradient(t.y.square<2>(buffers.inputs[0], tile, 0, block.zeros), t.of_y.row(block.y, i),
                              t.y.channels);
      });
      t.for_each_plane(block, buffers.inputs[1], buffers.inputs[0], block.first + block.count, [&](int64_t i) {
        const Matrix<float> sum = sums.matrix(totals + block.part * sums.size(), i);
        t.matmul.run({sums.rows, sums.columns, block.count, t.of_y.matrix(block.y, i).transposed(),
                      t.of_x.matrix(block.x, i), sum, sum},
                     block.packed);
      });
    });
    const int64_t pairs = sums.rows * sums.columns;
    std::atomic<bool> finite = true;
    parallel_for(pairs, grain_for(planes * t.parts), [&](int64_t begin, int64_t end) {
      const Spaced first{totals + begin, sums.stride()};
      for (int64_t part = 1; part < t.parts; ++part) {
        for (int64_t i = 0; i < planes; ++i) add_to(first[i], first[i] + part * sums.size(), end - begin);
      }
      Square written{};
      for (int64_t i = 0; i < 9; ++i) written[i] = buffers.output<float>(0) + i * pairs + begin;
      if (!t.loops.to_kernel(first, written, end - begin)) finite = false;
    });
    if (!finite) weight_gradient_by_definition(buffers, t, images);
  };
  const int64_t by_definition =
      t.matmul.scratch_size({sums.rows, sums.columns, t.y.width, Matrix<float>().transposed()});
  return {.run = run,
          .scratch_bytes = std::max(t.parts * (sums.size() + t.floats_per_part()), by_definition) * sizeof(float)};
}

Kernel prepare_winograd(KernelRequest& request) {
  const auto [window, groups] = request.attrs.as<ConvAttrs>();
  const auto within = [](Size2d size, int64_t low, int64_t high) {
    return std::min(size.height, size.width) >= low && std::max(size.height, size.width) <= high;
  };
  if (groups != 1 || !within(window.kernel, 3, 3) || !within(window.stride, 1, 1) || !within(window.dilation, 1, 1) ||
      !within(window.padding, 0, 2)) {
    return {};
  }
  const bool for_weight = &request.op == &prim::conv2d_backward_weight,
             turned = &request.op == &prim::conv2d_backward_input;
  const Size2d padding = turned ? Size2d(2 - window.padding.height, 2 - window.padding.width) : window.padding;
  const Tiling tiling = for_weight ? Tiling(request.inputs[1], request.inputs[0], padding, true)
                                   : Tiling(request.inputs[0], request.outputs[0], padding, false);
  if (!tiling.matmul.rivals_library || !tiling.pays()) return {};
  Kernel kernel = for_weight ? prepare_weight_gradient(request, tiling) : prepare_forward(request, tiling, turned);
  kernel.implementation = "Winograd";
  return kernel;
}

}  // namespace

extern constinit const KernelTable winograd_kernels = {
    {&prim::conv2d, prepare_winograd, Takes::f32},
    {&prim::conv2d_backward_input, prepare_winograd, Takes::f32},
    {&prim::conv2d_backward_weight, prepare_winograd, Takes::f32},
    {&fused::conv2d_add, prepare_winograd, Takes::f32},
};

}  // namespace reel::cpu
