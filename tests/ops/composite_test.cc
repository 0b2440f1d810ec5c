// The edges and errors of the plain functions over other ops. The op table has their values and derivatives.
#include <catch2/catch_test_macros.hpp>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>

#include "reel/core/interceptor.h"
#include "reel/reel.h"
#include "tests/ops/dtypes.h"
#include "tests/support/expect.h"

#define EXPECT_ERROR(expression, ...) expect_error([&] { static_cast<void>(expression); }, {__VA_ARGS__})

namespace reel::testing {
namespace {

constexpr ResizeOptions bilinear{.mode = ResizeMode::bilinear};

Tensor gradient_of_sum(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
  GradientTape tape;
  tape.watch(x);
  return tape.gradient(sum(function(x)), x);
}

// Counts the multiplications of products, and the elements that reshapes have to copy.
class WorkCounter : public Interceptor {
 public:
  WorkCounter() { attach(); }

  Tensors intercept(const Call& call) override {
    Tensors results = Interceptor::intercept(call);
    if (call.op.name == "matmul") multiplications_ += results[0].size() * call[0].shape()[-1];
    if (call.op.name == "multiply") multiplications_ += results[0].size();
    if (call.op.name == "reshape" && results[0].node().data != call[0].node().data) copies_ += results[0].size();
    return results;
  }

  int64_t multiplications() const { return multiplications_; }
  int64_t copies() const { return copies_; }

 private:
  int64_t multiplications_ = 0;
  int64_t copies_ = 0;
};

TEST_CASE("the limits of dtypes, and the casts that lose nothing") {
  const auto fields = [](DType dtype) {
    const FloatInfo info = finfo(dtype);
    return std::vector<double>{static_cast<double>(info.bits), info.eps, info.min, info.max, info.smallest_normal};
  };
  CHECK(fields(DType::f64) == std::vector<double>{64, DBL_EPSILON, -DBL_MAX, DBL_MAX, DBL_MIN});
  CHECK(fields(DType::f32) == std::vector<double>{32, FLT_EPSILON, -FLT_MAX, FLT_MAX, FLT_MIN});
  CHECK(fields(DType::f16) == std::vector<double>{16, 0x1p-10, -65504, 65504, 0x1p-14});
  CHECK(fields(DType::bf16) == std::vector<double>{16, 0x1p-7, -0x1.fep127, 0x1.fep127, 0x1p-126});
  CHECK((iinfo(DType::i64).min == INT64_MIN && iinfo(DType::i16).max == INT16_MAX && iinfo(DType::u8).max == 255));
  CHECK((iinfo(DType::u32).min == 0 && iinfo(DType::u32).max == UINT32_MAX && iinfo(DType::u16).bits == 16));
  CHECK(
      (max_integer(DType::u64) == UINT64_MAX && max_integer(DType::i64) == INT64_MAX && max_integer(DType::i8) == 127));
  EXPECT_ERROR(iinfo(DType::u64), "iinfo", "u64", "max_integer");
  EXPECT_ERROR(max_integer(DType::f32), "max_integer", "f32");
  EXPECT_ERROR(finfo(DType::i32), "finfo", "i32");
  EXPECT_ERROR(iinfo(DType::boolean), "iinfo", "bool");

  std::string casts;  // From bool, u8, i8, i16, i32, i64, f16, bf16, f32, f64, u16, u32 and u64, to each of the same.
  for (const DType from : all_dtypes) {
    for (const DType to : all_dtypes) casts += can_cast(from, to) ? 'x' : '.';
    casts += ' ';
  }
  CHECK(casts ==
        "xxxxxxxxxxxxx .x.xxxxxxxxxx ..xxxxxxxx... ...xxx..xx... ....xx...x... .....x....... ......x.xx... "
        ".......xxx... ........xx... .........x... ....xx..xxxxx .....x...x.xx ............x ");
  CHECK(result_type(DType::u8, DType::i8) == DType::i16);
  CHECK(result_type(ones({2}, DType::f16), 2.0) == DType::f16);
}

TEST_CASE("eye, linspace and meshgrid") {
  expect_equal(eye(2), tensor({{1.0, 0.0}, {0.0, 1.0}}));
  expect_equal(eye(2, 3, 1, DType::i64), tensor({{0, 1, 0}, {0, 0, 1}}));
  expect_equal(eye(2, 2, INT64_MIN), zeros({2, 2}));
  expect_equal(triu(ones({2, 2}), INT64_MAX), zeros({2, 2}));
  CHECK(eye(0, int64_t{1} << 40).size() == 0);
  expect_equal(linspace(1, 0, 5), tensor({1.0, 0.75, 0.5, 0.25, 0.0}));
  expect_equal(linspace(0, 1, 2, {.endpoint = false}), tensor({0.0, 0.5}));
  expect_equal(linspace(-1, 2, 5, {.dtype = DType::i64}), tensor({-1, -1, 0, 1, 2}));
  expect_equal(linspace(3, 7, 1), tensor({3.0}));
  expect_equal(linspace(3, 7, 0), zeros({0}));
  CHECK(linspace(0, 1, 50, {.dtype = DType::f64})[-1].item<double>() == 1);  // 49 times 1/49 falls short.
  expect_equal(meshgrid({arange(2), arange(3)}, GridIndexing::ij)[0], tensor({{0, 0, 0}, {1, 1, 1}}));
  CHECK(meshgrid({}).empty());
  EXPECT_ERROR(eye(-1), "eye", "-1");
  EXPECT_ERROR(tril(ones({3})), "tril", "f32[3]");
  EXPECT_ERROR(linspace(0, 1, -1), "linspace", "-1 values");
  EXPECT_ERROR(linspace(0, INFINITY, 3), "linspace", "inf");
  EXPECT_ERROR(linspace(0, 256, 3, {.dtype = DType::u8}), "linspace", "256", "u8");
  EXPECT_ERROR(meshgrid({ones({2}), ones({2, 2})}), "meshgrid", "f32[2, 2]");
}

TEST_CASE("manipulation of 0-d and empty tensors, and by extreme amounts") {
  const Tensor one = tensor(7), none = zeros({2, 0}), x = arange(3);
  for (const Tensor& same : {flip(one), roll(one, 3), tile(one, {}), pad(one, {}), permute_dims(one, {})}) {
    expect_equal(same, one);
  }
  expect_equal(tile(one, {2}), tensor({7, 7}));
  expect_equal(tile(x, {2, 0}), zeros({2, 0}, DType::i64));
  expect_equal(roll(none, 1, {0, 1}), none);
  expect_equal(roll(x, INT64_MIN, 0), tensor({2, 0, 1}));
  expect_equal(pad(none, {{0, 0}, {1, 0}}), zeros({2, 1}));
  expect_equal(pad(arange(2), {{3, 2}}, {.mode = PadMode::reflect}), tensor({1, 0, 1, 0, 1, 0, 1}));
  expect_equal(split(x, {1})[1], tensor({1, 2}));
  CHECK(split(x, 1).size() == 1);
  CHECK(split(none, 3, 1).size() == 3);
  CHECK(unstack(none, 1).empty());
}

TEST_CASE("errors of manipulation") {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(flip(x, 2), "flip", "axis 2", "f32[2, 3]");
  EXPECT_ERROR(roll(x, 1, -3), "roll", "axis -3");
  EXPECT_ERROR(roll(x, {1, 2}, {0}), "roll", "[1, 2]", "[0]");
  EXPECT_ERROR(tile(x, {-1}), "tile", "[-1]");
  EXPECT_ERROR(tile(x, {INT64_MAX}), "tile", "f32[2, 3]");
  EXPECT_ERROR(moveaxis(x, {0, 1}, {1, -1}), "moveaxis", "twice");
  EXPECT_ERROR(permute_dims(x, {0}), "permute_dims", "f32[2, 3]");
  EXPECT_ERROR(unstack(tensor(1)), "unstack", "no axes");
  EXPECT_ERROR(unstack(zeros({int64_t{1} << 40, 0})), "unstack", "limit");
  EXPECT_ERROR(split(x, 2, 1), "split", "f32[2, 3]", "2 equal sections");
  EXPECT_ERROR(split(x, 0), "split", "0 equal sections");
  EXPECT_ERROR(broadcast_arrays({x, ones({2})}), "broadcast_arrays", "f32[2]", "[2, 3]");
  EXPECT_ERROR(pad(x, {{1, 1}, {1, 1}, {1, 1}}), "pad", "3 pairs", "f32[2, 3]");
  EXPECT_ERROR(pad(x, {{0, -1}}), "pad", "-1");
  EXPECT_ERROR(pad(x, {{INT64_MAX, 1}}), "pad", "2^60");
  EXPECT_ERROR(pad(zeros({0}), {{1, 0}}, {.mode = PadMode::edge}), "pad", "empty");
  EXPECT_ERROR(pad(ones({1}, DType::u8), {{1, 0}}, {.value = -1}), "pad", "-1", "u8");
}

TEST_CASE("the standard deviation of equal values is 0, with a gradient of 0") {
  for (const double value : {2.0, 0.1}) {
    expect_equal(stddev(full({3}, value)), tensor(0.0));
    expect_equal(gradient_of_sum([](const Tensor& x) { return stddev(x); }, full({3}, value)), zeros({3}));
  }
  expect_equal(stddev(tensor({-1000, 1000}, DType::f16)), tensor(1000, DType::f16));
  expect_equal(stddev(tensor({1, 5})), tensor(2.0));
  for (const double size : {1e-30, 1e30}) expect_close(stddev(tensor({size, 5 * size})) / size, tensor(2.0));
  for (const double size : {1e-300, 1e300}) {
    expect_close(stddev(tensor({size, 5 * size}, DType::f64)) / size, tensor(2.0, DType::f64));
  }
  CHECK(std::isnan(stddev(zeros({0})).item<double>()));
  EXPECT_ERROR(stddev(ones({2}), 1), "stddev", "axis 1");
}

TEST_CASE("einsum of 0-d, empty and broadcast operands, and of Variables") {
  const Tensor m = tensor({{1, 2}, {3, 4}});
  expect_equal(einsum("ii", m), tensor(5));
  expect_equal(einsum(" i j -> ", m.astype(DType::u8)), tensor(10, DType::u8));
  expect_equal(einsum("iii->i", reshape(arange(8), {2, 2, 2})), tensor({0, 7}));
  expect_equal(einsum(",", tensor(2), tensor(3)), tensor(6));
  expect_equal(einsum("ij,j", Variable(m), tensor({10})), tensor({30, 70}));
  expect_equal(einsum("ij,jk", ones({2, 0}), ones({0, 3})), zeros({2, 3}));
  expect_equal(einsum("ii", ones({0, 0})), tensor(0.0));
  expect_equal(tensordot(m[0], m[1], 0), tensor({{3, 4}, {6, 8}}));
  expect_equal(vecdot(m, m[0], 0), tensor({7, 10}));
}

TEST_CASE("einsum multiplies in a cheap order") {
  const auto work_of_chain = [](const Shape& sizes) {
    std::string subscripts;
    std::vector<Tensor> matrices;
    for (int64_t i = 0; i + 1 < sizes.ndim(); ++i) {
      subscripts += {',', static_cast<char>('a' + i), static_cast<char>('b' + i)};
      matrices.push_back((arange(sizes[i] * sizes[i + 1]) % 7 - 3).astype(DType::f64));
      matrices.back() = reshape(matrices.back(), {sizes[i], sizes[i + 1]});
    }
    Tensor expected = eye(sizes[0], DType::f64);
    for (const Tensor& matrix : matrices) expected = matmul(expected, matrix);
    const WorkCounter counter;
    expect_equal(einsum(subscripts.substr(1), matrices), expected);
    return counter.multiplications();
  };
  CHECK(work_of_chain({30, 35, 15, 5, 10, 20, 25}) == 15125);  // The textbook's chain, and its optimum.
  CHECK(work_of_chain({5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 1}) ==
        11L * 5 * 5);  // Each step is a matrix times a vector.
}

TEST_CASE("einsum copies no operand that matmul can read as it lies") {
  const Tensor images = reshape(arange(2 * 3 * 64.0), {2, 3, 8, 8}), weight = reshape(arange(12.0), {4, 3});
  const Tensor expected = conv2d(images, reshape(weight, {4, 3, 1, 1}));
  const WorkCounter counter;
  const Tensor result = einsum("bchw,oc->bohw", images, weight);
  einsum("wcbh,hbcw", transpose(images, {3, 1, 0, 2}), transpose(images, {2, 0, 1, 3}));
  einsum("bhqd,bhkd->bhqk", images, images);
  CHECK(counter.copies() == 0);
  CHECK(result.spec().is_contiguous());
  expect_equal(result, expected);
}

TEST_CASE("errors of contractions") {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(einsum("ij,jk", x, x), "einsum", "ij,jk", "f32[2, 3], f32[2, 3]", "'j' has the sizes 3 and 2");
  EXPECT_ERROR(einsum("ii", ones({1, 3})), "einsum", "'i' has the sizes 1 and 3");
  EXPECT_ERROR(einsum("...,...", x, ones({2})), "einsum", "axis -1", "3 and 2");
  EXPECT_ERROR(einsum("ij,jk", x), "einsum", "2 operands");
  EXPECT_ERROR(einsum(""), "einsum", "there are 0");
  EXPECT_ERROR(einsum("i", x), "einsum", "names 1 axes");
  EXPECT_ERROR(einsum("ij...k", x), "einsum", "names 3 axes");
  for (const char* text : {"i1", "i..j", "...i...", "ij->i->j", "ij-i"})
    EXPECT_ERROR(einsum(text, x), "einsum", "letters");
  EXPECT_ERROR(einsum("ij->k", x), "einsum", "'k' is in no operand");
  EXPECT_ERROR(einsum("ij->ii", x), "einsum", "'i' twice");
  EXPECT_ERROR(einsum("i...->i", x), "einsum", "needs \"...\"");
  EXPECT_ERROR(einsum("ij,ij", x, x.astype(DType::f64)), "einsum", "f64[2, 3]", "astype");
  EXPECT_ERROR(einsum("ij", x > 0), "einsum", "bool[2, 3]");
  EXPECT_ERROR(tensordot(x, x, 3), "tensordot", "3 axes");
  EXPECT_ERROR(tensordot(x, ones({1, 3})), "tensordot", "f32[1, 3]", "differ");
  EXPECT_ERROR(tensordot(x, x, {0, 1}, {0}), "tensordot", "pair up");
  EXPECT_ERROR(vecdot(x, ones({1})), "vecdot", "f32[1]", "differ");
  EXPECT_ERROR(vecdot(x, ones({3, 3})), "vecdot", "broadcast");
}

// With weights of 1, the values say where each input lands.
TEST_CASE("transposed convolution crops, and has room for an output padding beyond the stride") {
  const Tensor x = tensor({1.0, 10.0, 100.0});
  expect_equal(conv_transpose1d(reshape(x, {1, 3}), ones({1, 1, 1}), {.stride = 2, .padding = 1}),
               tensor({{0.0, 10.0, 0.0}}));
  const Tensor y = conv_transpose3d(reshape(x, {1, 3, 1, 1}), ones({1, 1, 2, 1, 1}),
                                    {.padding = {1, 0, 0}, .output_padding = {2, 0, 0}, .dilation = {3, 1, 1}});
  expect_equal(y, reshape(tensor({10.0, 100.0, 1.0, 10.0, 100.0, 0.0}), {1, 6, 1, 1}));
}

TEST_CASE("layers take an empty batch, and no channels") {
  const Tensor weight = ones({2, 2, 2, 2, 2});
  const std::function<Tensor(const Tensor&)> layers[] = {
      [&](const Tensor& x) { return conv3d(x, weight); },
      [&](const Tensor& x) { return conv_transpose3d(x, weight); },
      [](const Tensor& x) { return max_pool3d(x, 2); },
      [](const Tensor& x) { return adaptive_avg_pool3d(x, 2); },
      [](const Tensor& x) { return resize(flatten(x, 3), 2, bilinear); },
      [](const Tensor& x) { return rms_norm(group_norm(x, 2), {3}); },
  };
  const Tensor none = zeros({0, 2, 3, 3, 3});
  for (const auto& layer : layers) expect_equal(gradient_of_sum(layer, none), none);
  expect_equal(conv3d(ones({0, 3, 2, 2}), ones({1, 0, 2, 2, 2}), ones({1})), ones({1, 2, 1, 1}));
}

TEST_CASE("errors of convolution and pooling in one and three dimensions") {
  const Tensor line = ones({4, 5}), volume = ones({4, 3, 5, 5}), weight = ones({6, 4, 3});
  EXPECT_ERROR(conv1d(volume, weight), "conv1d", "f32[4, 3, 5, 5]", "length");
  EXPECT_ERROR(conv3d(volume, weight), "conv3d", "f32[6, 4, 3]", "depth");
  EXPECT_ERROR(conv1d(line, weight, {.groups = 2}), "conv1d", "f32[4, 5]", "4 channels", "takes 8");
  EXPECT_ERROR(conv1d(line, weight, {.groups = 0}), "conv1d", "0 groups");
  EXPECT_ERROR(conv1d(line, weight, ones({4})), "conv1d", "bias", "[6]");
  EXPECT_ERROR(conv1d(line, weight.astype(DType::f64)), "conv1d", "astype");
  EXPECT_ERROR(conv1d(line, weight, {.dilation = 3}), "conv1d", "[7]", "does not fit f32[4, 5]");
  EXPECT_ERROR(conv3d(volume, ones({1, 4, 1, 1, 1}), {.stride = {0, 1, 1}}), "conv3d", "stride", "[0, 1, 1]");
  EXPECT_ERROR(conv_transpose1d(line, weight), "conv_transpose1d", "4 channels", "takes 6");
  EXPECT_ERROR(conv_transpose1d(line, ones({4, 2, 3}), ones({4})), "conv_transpose1d", "bias", "[2]");
  EXPECT_ERROR(conv_transpose1d(line, ones({4, 2, 3}), {.padding = 4}), "conv_transpose1d", "f32[4, 5]", "[-1]");
  EXPECT_ERROR(conv_transpose1d(line, ones({4, 2, 3}), {.output_padding = 1}), "conv_transpose1d", "output padding");
  EXPECT_ERROR(conv_transpose2d(volume, ones({3, 1, 1, 1}), {.stride = 1 << 30}), "conv_transpose2d", "2^30");
  EXPECT_ERROR(conv_transpose2d(volume > 0, ones({3, 1, 1, 1})), "conv_transpose2d", "floating-point");
  EXPECT_ERROR(max_pool1d(line, 6), "max_pool1d", "does not fit f32[4, 5]");
  EXPECT_ERROR(avg_pool3d(volume, 2, {.padding = {2, 0, 0}}), "avg_pool3d", "half");
  EXPECT_ERROR(adaptive_max_pool2d(line, 1), "adaptive_max_pool2d", "f32[4, 5]");
  EXPECT_ERROR(adaptive_avg_pool1d(line, 0), "adaptive_avg_pool1d", "output size");
  EXPECT_ERROR(adaptive_avg_pool1d(ones({4, 0}), 1), "adaptive_avg_pool1d", "f32[4, 0]");
}

TEST_CASE("the gradient of a pool goes to the first maximum in row-major order") {
  const Tensor x = reshape(tensor({0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0}), {1, 2, 2, 2});
  expect_equal(gradient_of_sum([](const Tensor& v) { return max_pool3d(v, 2); }, x),
               reshape(tensor({0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0}), x.shape()));
  expect_equal(gradient_of_sum([](const Tensor& v) { return adaptive_max_pool1d(v, 3); }, ones({1, 5})),
               tensor({{1.0, 1.0, 0.0, 1.0, 0.0}}));
}

TEST_CASE("resize keeps NaN and infinity to the pixels that read them") {
  const Tensor x = tensor({{{1.0, 3.0, NAN, 5.0, INFINITY}}});
  expect_equal(resize(x, {2, 9}, {.mode = ResizeMode::bilinear, .align_corners = true}),
               tile(tensor({1.0, 2.0, 3.0, NAN, NAN, NAN, 5.0, INFINITY, INFINITY}), {1, 2, 1}));
  expect_equal(resize(tensor({{{2.0, INFINITY}}}), {1, 4}, bilinear), tensor({{{2.0, INFINITY, INFINITY, INFINITY}}}));
  EXPECT_ERROR(resize(ones({2, 2}), 4), "resize", "f32[2, 2]");
  EXPECT_ERROR(resize(x, {0, 2}), "resize", "[0, 2]");
  EXPECT_ERROR(resize(x, 2, {.align_corners = true}), "resize", "align_corners");
  EXPECT_ERROR(resize(x > 0, 2, bilinear), "resize", "floating-point");
}

TEST_CASE("group norm of a large mean, RMS norm of large f16 values, and their errors") {
  const Tensor x = reshape(arange(24.0) % 5, {2, 4, 3});
  expect_close(group_norm(x + 1e6, 2), group_norm(x, 2));
  expect_equal(rms_norm(full({2}, 1000, DType::f16), {2}), ones({2}, DType::f16));
  expect_close(rms_norm(full({2}, 0x1p-12), {2}), full({2}, std::sqrt(1.0 / 3)));  // eps is twice the mean square.
  EXPECT_ERROR(group_norm(x, 3), "group_norm", "4 channels", "3 groups");
  EXPECT_ERROR(group_norm(x, 2, {.weight = ones({2})}), "group_norm", "weight", "[4]");
  EXPECT_ERROR(group_norm(ones({4}), 2), "group_norm", "f32[4]");
  EXPECT_ERROR(rms_norm(x, {4}), "rms_norm", "f32[2, 4, 3]");
  EXPECT_ERROR(rms_norm(x, {3}, {.eps = -1}), "rms_norm", "eps");
}

TEST_CASE("under autocast, products narrow and statistics widen") {
  const Tensor x = ones({1, 2, 2, 2}), half = x.astype(DType::bf16), weight = ones({2, 2, 1, 1});
  const Autocast autocast;
  for (const Tensor& y : {einsum("abcd,abce->e", x, half), vecdot(x, x), conv_transpose2d(x, weight, ones({2})),
                          conv3d(x, ones({1, 1, 2, 1, 1})), adaptive_avg_pool2d(half, 1)}) {
    CHECK(y.dtype() == DType::bf16);
  }
  for (const Tensor& y : {stddev(half), group_norm(half, 2), rms_norm(half, {2})}) CHECK(y.dtype() == DType::f32);
}

TEST_CASE("a resize that cannot fit in memory is refused") {
  CHECK_THROWS_AS(resize(ones({1, 2, 2}), {1 << 30, 1 << 20}), OutOfMemory);
}

}  // namespace
}  // namespace reel::testing
