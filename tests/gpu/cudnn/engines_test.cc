// Puts Reel's graphs to the real cuDNN, which needs no GPU to say which of its engines would run them on an H100.

#include "reel/device/cuda/cudnn/engines.h"

#include <dlfcn.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cstdlib>
#include <string>

#include "reel/device/cuda/cudnn/attention_graph.h"
#include "reel/device/cuda/cudnn/convolution.h"
#include "reel/ops/networks/attention_call.h"

namespace reel::cuda::cudnn {
namespace {

constexpr char h100[] = R"({
  "deviceName": "H100", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0,
  "multiProcessorCount": 132, "warpSize": 32, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
  "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64], "supportCoopLaunch": 1,
  "regsPerBlock": 65536, "maxRegistersPerSM": 65536, "maxSharedMemoryPerBlock": 49152,
  "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024, "totalGlobalMem": 85000000000,
  "l2CacheSize": 52428800, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000})";

// cuDNN offers no engine that it has to compile unless it can open NVRTC and a driver. The toolkit's stub will do.
void require_libraries() {
  const std::string toolkit = getenv("CUDA_HOME") ? getenv("CUDA_HOME") : "/usr/local/cuda";
  const auto opens = [](const std::string& path) { return dlopen(path.c_str(), RTLD_NOW) != nullptr; };
  if (!opens("libcuda.so.1") && !opens(toolkit + "/targets/x86_64-linux/lib/stubs/libcuda.so")) {
    SKIP("there is neither a driver nor a stub of one");
  }
  const Library nvrtc("libnvrtc.so.13", "NVRTC");
  if (version_number() < 91501) SKIP("cuDNN is older than 9.15.1");
}

bool has_engine(const Graph& graph, Numerics numerics) {
  Descriptor device(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  device.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, std::span<const char>(h100)).finalize();
  const Descriptor finished = graph.finish(nullptr);
  return !suitable_engines(finished, CUDNN_HEUR_MODE_A, numerics, device).empty() ||
         !suitable_engines(finished, CUDNN_HEUR_MODE_FALLBACK, numerics, device).empty();
}

TensorSpec dense(const Shape& shape, DType dtype) { return TensorSpec::row_major("test", shape, dtype); }

struct Convolution {
  Shape x, weight;
  Size2d stride, padding, dilation = 1;
};

TEST_CASE("each convolution has an engine that is exact and deterministic") {
  require_libraries();
  const DType dtype = GENERATE(DType::f16, DType::bf16, DType::f32, DType::f64);
  const Convolution c = GENERATE(
      Convolution{{64, 1, 28, 28}, {32, 1, 3, 3}, 1, 0}, Convolution{{128, 64, 32, 32}, {64, 64, 3, 3}, 1, 1},
      Convolution{{32, 3, 224, 224}, {64, 3, 7, 7}, 2, 3}, Convolution{{32, 256, 56, 56}, {512, 256, 1, 1}, 2, 0},
      Convolution{{8, 32, 14, 14}, {32, 1, 3, 3}, 1, 1},
      Convolution{{2, 6, 9, 8}, {4, 3, 3, 2}, {2, 1}, {1, 2}, {1, 2}}, Convolution{{1, 1, 1, 7}, {1, 1, 1, 3}, 1, 0});
  const Window window{{c.x[2], c.x[3]}, {c.weight[2], c.weight[3]}, c.stride, c.padding, c.dilation};
  const Attrs attrs = ConvAttrs{window, c.x[1] / c.weight[1]};
  const TensorSpec x = dense(c.x, dtype), weight = dense(c.weight, dtype);
  const TensorSpec y = dense({c.x[0], c.weight[0], window.output().height, window.output().width}, dtype);
  for (KernelRequest request : {KernelRequest{prim::conv2d, attrs, {x, weight}, {y}},
                                KernelRequest{prim::conv2d_backward_input, attrs, {y, weight}, {x}},
                                KernelRequest{prim::conv2d_backward_weight, attrs, {y, x}, {weight}}}) {
    CAPTURE(request.op.name, dtype, to_string(c.x), to_string(c.weight));
    CHECK(has_engine(convolution_graph(request), {.tensor_cores = dtype != DType::f32, .deterministic = true}));
  }
}

// `mask` is empty for none. With `interleaved`, the heads lie within each position.
void check_attention(const Shape& query, const Shape& value, const Shape& mask, bool interleaved = false) {
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  const bool causal = GENERATE(false, true);
  const Attrs attrs = AttentionAttrs{0.125, causal};
  const Attrs dropping = ExtendedAttentionAttrs{.scale = 0.125, .causal = causal, .dropout = 0.1};
  const auto laid_out = [&](const Shape& shape) {
    TensorSpec spec = dense(shape, dtype);
    if (interleaved) spec.lay_out({0, 2, 1, 3});
    return spec;
  };
  const TensorSpec q = laid_out(query), k = laid_out({value[0], value[1], value[2], query[3]}), v = laid_out(value);
  const TensorSpec y = laid_out({query[0], query[1], query[2], value[3]});
  const TensorSpec logarithms = dense({query[0], query[1], query[2]}, DType::f32);
  const TensorSpec state = dense({1, 2}, DType::i64),
                   kept = dense({query[0], query[1], query[2], value[2]}, DType::f32);
  KernelRequest only_dropout{prim::attention_dropout, dropping, {q, k, v, state}, {kept}};
  CHECK(has_engine(AttentionGraph(only_dropout, false).graph, {true, true}));
  for (KernelRequest request :
       {KernelRequest{prim::extended_attention, dropping, {q, k, v, state}, {y, logarithms}},
        KernelRequest{prim::extended_attention_backward, dropping, {y, q, k, v, y, logarithms, state}, {q, k, v}},
        KernelRequest{prim::attention, attrs, {q, k, v}, {y, logarithms}},
        KernelRequest{prim::attention_backward, attrs, {y, q, k, v, y, logarithms}, {q, k, v}}}) {
    if (mask.ndim() > 0) request.inputs.push_back(dense(mask, DType::boolean));
    for (const bool deterministic : {false, true}) {
      CAPTURE(request.op.name, dtype, causal, deterministic, to_string(query), to_string(value), to_string(mask));
      CHECK(has_engine(AttentionGraph(request, deterministic).graph, {true, deterministic}));
    }
  }
}

TEST_CASE("attention's graphs are recognised") {
  require_libraries();
  SECTION("in each size and layout") {
    const auto [query, value] = GENERATE(std::pair{Shape{8, 12, 1024, 64}, Shape{8, 12, 1024, 64}},
                                         std::pair{Shape{1, 1, 45, 8}, Shape{1, 1, 37, 32}},
                                         std::pair{Shape{2, 2, 2, 256}, Shape{2, 2, 300, 256}});
    check_attention(query, value, {}, GENERATE(false, true));
  }
  SECTION("with each shape of mask") {
    const Shape mask = GENERATE(Shape{2, 3, 40, 45}, Shape{1, 1, 40, 45}, Shape{2, 1, 1, 45}, Shape{1, 3, 40, 1});
    check_attention({2, 3, 40, 64}, {2, 3, 45, 64}, mask);
  }
}

}  // namespace
}  // namespace reel::cuda::cudnn
