#include "reel/device/cuda/cudnn/engines.h"

#include <algorithm>

#include "reel/core/math_settings.h"

namespace reel::cuda::cudnn {
namespace {

bool rules_out(cudnnBackendNumericalNote_t note, Numerics numerics) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return !numerics.tensor_cores;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return numerics.deterministic;
    // FFT and Winograd transforms turn an infinity into NaN. With large tiles they also lose digits, and spread a NaN
    // over the tile.
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13: return true;
    default: return false;
  }
}

}  // namespace

Numerics Numerics::current(DType dtype) { return {dtype != DType::f32 || uses_tf32(), is_deterministic()}; }

std::vector<Engine> suitable_engines(const Descriptor& graph, cudnnBackendHeurMode_t heuristics, Numerics numerics,
                                     const std::optional<Descriptor>& device) {
  Descriptor query(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  query.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph).set(CUDNN_ATTR_ENGINEHEUR_MODE, heuristics);
  if (device) query.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *device);
  query.finalize();
  int64_t count = 0;
  REEL_CUDNN(cudnnBackendGetAttribute, query.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0,
             &count, nullptr);
  if (count == 0) return {};

  std::vector<Engine> engines;
  for (const Descriptor& proposal :
       query.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count)) {
    for (const Descriptor& engine : proposal.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)) {
      if (std::ranges::any_of(engine.notes(), [&](auto note) { return rules_out(note, numerics); })) continue;
      engines.push_back({proposal, engine.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)});
    }
  }
  return engines;
}

}  // namespace reel::cuda::cudnn
