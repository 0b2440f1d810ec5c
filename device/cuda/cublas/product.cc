// cuBLASLt's matrices are column-major, so it sees a row-major matrix as the transpose. Reel asks it for yᵀ = bᵀ aᵀ. So
// cuBLASLt's A is Reel's b, and its B is Reel's a.
#include "reel/device/cuda/cublas/product.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <tuple>

#include "reel/core/fail.h"
#include "reel/core/log.h"
#include "reel/core/math_settings.h"
#include "reel/device/cuda/dtypes.h"
#include "reel/device/cuda/runtime/replay.h"
#include "reel/device/cuda/runtime/timing.h"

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
size_t recommended_workspace(const Gpu& gpu) { return gpu.properties().architecture >= 90 ? 32 << 20 : 4 << 20; }

// The elements from the first of a batch of matrices to the last.
int64_t span_of(const Matrices& matrices, int64_t batch) {
  const int64_t lines = matrices.by_columns ? matrices.columns : matrices.rows;
  const int64_t length = matrices.by_columns ? matrices.rows : matrices.columns;
  return (batch - 1) * matrices.spacing + (lines - 1) * matrices.leading + length;
}

}  // namespace

template <class T>
void Product::set(cublasLtMatmulDescAttributes_t attribute, T value) const {
  REEL_CUBLAS(cublasLtMatmulDescSetAttribute, operation_.get(), attribute, static_cast<const void*>(&value), sizeof(T));
}

Product::Product(Gpu& gpu, const Problem& problem)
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
  Algorithms& aligned = algorithms_[fully_aligned] = find_algorithms(fully_aligned, recommended_workspace(gpu));
  if (aligned.empty()) return;
  const size_t allowed = std::max(aligned[0].workspaceSize, modest_workspace);
  std::erase_if(aligned, [&](const auto& found) { return found.workspaceSize > allowed; });
  for (const auto& found : aligned) workspace_bytes_ = std::max(workspace_bytes_, found.workspaceSize);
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

Product::Algorithms Product::find_algorithms(const Alignments& alignments, size_t workspace_limit) const {
  const auto [of_a, of_b, of_addend, of_y] = alignments;
  cublasLtMatmulPreference_t preference = nullptr;
  REEL_CUBLAS(cublasLtMatmulPreferenceCreate, &preference);
  const std::shared_ptr<void> owner(preference, REEL_FUNCTION_IN(library(), cublasLtMatmulPreferenceDestroy));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    REEL_CUBLAS(cublasLtMatmulPreferenceSetAttribute, preference, attribute, &value, sizeof value);
  };
  const auto alignment_of_each = [&](size_t alignment, const Matrices& matrices) {
    return static_cast<uint32_t>(std::gcd(alignment, matrices.spacing * itemsize(problem_.dtype)));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_limit});
  // The other schemes round the parts of a split sum to the result's dtype.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of_each(of_b, problem_.b));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of_each(of_a, problem_.a));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
         alignment_of_each(problem_.addend == Addend::full ? of_addend : of_y, problem_.y));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of_each(of_y, problem_.y));
  // The heuristics infer the bias's alignment from its address, which they never dereference.
  if (problem_.addend == Addend::bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer_to(of_addend));

  const int most = is_deterministic() ? 1 : timed_algorithms;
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
size_t Product::fastest_for(const Alignments& alignments, size_t count,
                            const std::function<void(size_t)>& launch) const {
  static auto* const mutex = new std::mutex;
  static auto* const chosen = new std::map<std::tuple<const Gpu*, cublasComputeType_t, Problem, Alignments>, size_t>;
  const std::tuple<const Gpu*, cublasComputeType_t, Problem, Alignments> key{&gpu_, compute_type_, problem_,
                                                                             alignments};
  const std::scoped_lock lock(*mutex);
  if (!chosen->contains(key)) chosen->emplace(key, find_fastest(gpu_, count, launch).value_or(0));
  return std::min(chosen->at(key), count - 1);
}

void Product::run_on_aligned_copies(Operands operands, void* workspace) {
  const int64_t batch = problem_.batch, of_y = span_of(problem_.y, batch);
  const std::array spans{span_of(problem_.a, batch), span_of(problem_.b, batch),
                         problem_.addend == Addend::bias ? problem_.y.columns : of_y, of_y};
  const auto copy = [&](size_t i, const void* from, const void* to) {
    REEL_DRIVER(cuMemcpyDtoDAsync, address_of(to), address_of(from), spans[i] * itemsize(problem_.dtype),
                gpu_.stream());
  };
  const void* const y = operands[3];
  for (size_t i = 0; i < operands.size(); ++i) {
    if (address_of(operands[i]) % fully_aligned[i] == 0) continue;
    if (!copies_[i]) copies_[i] = std::make_shared<Storage>(gpu_.allocate(spans[i] * itemsize(problem_.dtype)));
    copy(i, operands[i], copies_[i]->data());  // The gaps between y's rows have to come back as they were.
    operands[i] = copies_[i]->data();
  }
  run(operands[0], operands[1], operands[2], const_cast<void*>(operands[3]), workspace);
  if (operands[3] != y) copy(3, operands[3], y);
}

void Product::run(const void* a, const void* b, const void* addend, void* y, void* workspace) {
  const Operands operands{a, b, addend, y};
  Alignments alignments = fully_aligned;
  for (size_t i = 0; i < operands.size(); ++i) alignments[i] = std::gcd(alignments[i], size_t{address_of(operands[i])});
  if (!algorithms_.contains(alignments)) {
    const Algorithms& found = algorithms_[alignments] = find_algorithms(alignments, workspace_bytes_);
    if (found.empty())
      logging::debug("cuBLASLt has no algorithm for a product's alignment, so its operands are copied");
  }
  Algorithms& algorithms = algorithms_[alignments];
  if (algorithms.empty()) return run_on_aligned_copies(operands, workspace);

  const bool is_full = problem_.addend == Addend::full;
  if (problem_.addend == Addend::bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, addend);
  const auto launch = [&](size_t i) {
    REEL_CUBLAS(cublasLtMatmul, handle_, operation_.get(), factor(problem_.dtype, true), b, b_.get(), a, a_.get(),
                factor(problem_.dtype, is_full), is_full ? addend : y, y_.get(), y, y_.get(), &algorithms[i].algo,
                workspace, workspace_bytes_, gpu_.stream());
  };
  // A product that accumulates into its result cannot be repeated for timing.
  if (algorithms.size() > 1 && is_rehearsal() && addend != y) {
    algorithms = {algorithms[fastest_for(alignments, algorithms.size(), launch)]};
  }
  launch(0);
}

}  // namespace reel::cuda::cublas
