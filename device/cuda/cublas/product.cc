// cuBLASLt's matrices are column-major, so it sees a row-major matrix as the transpose. Reel asks it for yᵀ = bᵀ aᵀ. So
// cuBLASLt's A is Reel's b, and its B is Reel's a.
#include "reel/device/cuda/cublas/product.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <tuple>

#include "reel/core/fail.h"
#include "reel/core/math_settings.h"
#include "reel/device/cuda/dtypes.h"
#include "reel/device/cuda/runtime/replay.h"
#include "reel/device/cuda/runtime/timing.h"
#include "reel/device/cuda/runtime/workspace.h"

namespace reel::cuda::cublas {
namespace {

using Addend = Problem::Addend;

constexpr int timed_algorithms = 8;

// The workspace is reserved before the algorithms are timed. So an algorithm is dropped if it needs more than this, and
// more than the first proposal does.
constexpr size_t modest_workspace = 1 << 20;

cudaDataType_t data_type(DType dtype) {
  if (const auto type = library_types(dtype).cublas) return *type;
  fail("cuBLASLt cannot multiply matrices of {}", dtype);
}

cublasComputeType_t compute_type(DType dtype) {
  if (dtype == DType::f64) return CUBLAS_COMPUTE_64F;
  return dtype == DType::f32 && uses_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

// Returns the address of a 0 or a 1 in the compute dtype.
const void* factor(DType dtype, bool one) {
  static constexpr float floats[] = {0, 1};
  static constexpr double doubles[] = {0, 1};
  return dtype == DType::f64 ? static_cast<const void*>(&doubles[one]) : &floats[one];
}

// The workspace size that NVIDIA recommends.
uint64_t workspace_limit(const Gpu& gpu) { return gpu.properties().architecture >= 90 ? 32 << 20 : 4 << 20; }

}  // namespace

template <class T>
void Product::set(cublasLtMatmulDescAttributes_t attribute, T value) const {
  REEL_CUBLAS(cublasLtMatmulDescSetAttribute, operation_.get(), attribute, static_cast<const void*>(&value), sizeof(T));
}

Product::Product(const Gpu& gpu, const Problem& problem)
    : gpu_(gpu),
      handle_(handle(gpu)),
      problem_(problem),
      compute_type_(compute_type(problem.dtype)),
      a_(describe(problem.a)),
      b_(describe(problem.b)),
      y_(describe(problem.y)) {
  cublasLtMatmulDesc_t operation = nullptr;
  REEL_CUBLAS(cublasLtMatmulDescCreate, &operation, compute_type_, data_type(compute_dtype(problem.dtype)));
  operation_.reset(operation, REEL_FUNCTION_IN(library(), cublasLtMatmulDescDestroy));
  set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, problem.b.by_columns ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, problem.a.by_columns ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (problem.addend == Addend::bias) set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  aligned_ = find_algorithms(vector_alignment, is_deterministic() ? 1 : timed_algorithms);
  unaligned_ = find_algorithms(itemsize(problem.dtype), 1);
  if (!is_supported()) return;
  const size_t needed = std::max(aligned_[0].workspaceSize, unaligned_[0].workspaceSize);
  std::erase_if(aligned_, [&](const auto& found) { return found.workspaceSize > std::max(needed, modest_workspace); });
  workspace_bytes_ = needed;
  for (const auto& found : aligned_) workspace_bytes_ = std::max(workspace_bytes_, found.workspaceSize);
}

Product::Layout Product::describe(const Matrices& matrices) const {
  cublasLtMatrixLayout_t created = nullptr;
  REEL_CUBLAS(cublasLtMatrixLayoutCreate, &created, data_type(problem_.dtype),
              matrices.by_columns ? matrices.rows : matrices.columns,
              matrices.by_columns ? matrices.columns : matrices.rows, matrices.leading);
  Layout layout(created, REEL_FUNCTION_IN(library(), cublasLtMatrixLayoutDestroy));
  if (const auto count = static_cast<int32_t>(problem_.batch); count > 1) {
    REEL_CUBLAS(cublasLtMatrixLayoutSetAttribute, created, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count);
    REEL_CUBLAS(cublasLtMatrixLayoutSetAttribute, created, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                &matrices.spacing, sizeof matrices.spacing);
  }
  return layout;
}

Product::Algorithms Product::find_algorithms(size_t alignment, int most) const {
  cublasLtMatmulPreference_t preference = nullptr;
  REEL_CUBLAS(cublasLtMatmulPreferenceCreate, &preference);
  const std::shared_ptr<void> owner(preference, REEL_FUNCTION_IN(library(), cublasLtMatmulPreferenceDestroy));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    REEL_CUBLAS(cublasLtMatmulPreferenceSetAttribute, preference, attribute, &value, sizeof value);
  };
  const auto alignment_of_each = [&](const Matrices& matrices) {
    return static_cast<uint32_t>(std::gcd(alignment, matrices.spacing * itemsize(problem_.dtype)));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_limit(gpu_));
  // The other schemes round the parts of a split sum to the result's dtype.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of_each(problem_.b));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of_each(problem_.a));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of_each(problem_.y));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of_each(problem_.y));
  // The heuristics infer the bias's alignment from its address, which they never dereference.
  if (problem_.addend == Addend::bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer_to(alignment));

  Algorithms results(most);
  int count = 0;
  const cublasStatus_t status = REEL_TRY_CUBLAS(cublasLtMatmulAlgoGetHeuristic, handle_, operation_.get(), b_.get(),
                                                a_.get(), y_.get(), y_.get(), preference, most, results.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return {};
  check(status, "cublasLtMatmulAlgoGetHeuristic");
  results.resize(count);
  std::erase_if(results, [](const auto& result) { return result.state != CUBLAS_STATUS_SUCCESS; });
  return results;
}

// Each problem is timed once in a process, and one at a time, so that no timing disturbs another.
size_t Product::fastest_for(const std::function<void(size_t)>& launch) const {
  static auto* const mutex = new std::mutex;
  static auto* const chosen = new std::map<std::tuple<const Gpu*, cublasComputeType_t, Problem>, size_t>;
  const std::tuple key{&gpu_, compute_type_, problem_};
  const std::scoped_lock lock(*mutex);
  if (!chosen->contains(key)) chosen->emplace(key, find_fastest(gpu_, aligned_.size(), launch).value_or(0));
  return std::min(chosen->at(key), aligned_.size() - 1);
}

void Product::run(const void* a, const void* b, const void* addend, void* y, void* workspace) {
  const bool aligned =
      is_vector_aligned(a) && is_vector_aligned(b) && is_vector_aligned(addend) && is_vector_aligned(y);
  Algorithms& algorithms = aligned ? aligned_ : unaligned_;
  const bool is_full = problem_.addend == Addend::full;
  if (problem_.addend == Addend::bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, addend);
  const auto launch = [&](size_t i) {
    REEL_CUBLAS(cublasLtMatmul, handle_, operation_.get(), factor(problem_.dtype, true), b, b_.get(), a, a_.get(),
                factor(problem_.dtype, is_full), is_full ? addend : y, y_.get(), y, y_.get(), &algorithms[i].algo,
                workspace, workspace_bytes_, gpu_.stream());
  };
  // A product that accumulates into its result cannot be repeated for timing.
  if (algorithms.size() > 1 && is_rehearsal() && addend != y) {
    algorithms = {algorithms[fastest_for(launch)]};
  }
  launch(0);
}

}  // namespace reel::cuda::cublas
