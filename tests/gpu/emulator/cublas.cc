// libcublasLt. Its heuristics give the worst algorithm that the preferences allow, and then a faster one.

#include <cublasLt.h>

#include <algorithm>
#include <vector>

#include "tests/gpu/emulator/elements.h"

namespace emulator {
namespace {

struct Layout {
  Format format() const {
    if (type == CUDA_R_16F || type == CUDA_R_16BF) return type == CUDA_R_16F ? Format::f16 : Format::bf16;
    return type == CUDA_R_32F ? Format::f32 : Format::f64;
  }
  Elements at(const void* address, size_t alignment) const {
    if (batch > 1 && spacing * size_of(format()) % alignment != 0) misuse("a batch's matrices are not all aligned");
    return {address, format(), position(batch - 1, rows - 1, columns - 1) + 1, alignment};
  }
  size_t position(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * spacing + column * leading + row;
  }
  bool operator==(const Layout&) const = default;

  cudaDataType_t type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t spacing = 0;
};

struct Operation {
  cublasComputeType_t compute;
  cudaDataType_t scale;
  int32_t transposes[2] = {CUBLAS_OP_N, CUBLAS_OP_N};
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  uint64_t workspace = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  uint32_t alignments[5] = {256, 256, 256, 256, 256};  // Of A, B, C, D and the bias.
  bool slow = false;
};

template <class T>
T& as(const void* opaque) {
  return *static_cast<T*>(const_cast<void*>(opaque));
}

template <class Opaque, class T>
cublasStatus_t create(Opaque** result, T value) {
  *result = reinterpret_cast<Opaque*>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(void* opaque) {
  delete static_cast<T*>(opaque);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t assign(T& attribute, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) misuse("an attribute of cuBLASLt has the wrong size");
  attribute = *static_cast<const T*>(value);
  return CUBLAS_STATUS_SUCCESS;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

void validate(cublasLtHandle_t handle, const Operation& operation, const Layout& a, const Layout& b, const Layout& c,
              const Layout& d) {
  if (as<CUcontext>(handle) != current_context()) misuse("a handle of cuBLASLt is used on another GPU");
  for (const Layout& layout : {a, b, d}) {
    if (std::min(layout.rows, layout.columns) < 1 || layout.leading < layout.rows || layout.spacing < 0 ||
        std::max(layout.columns, layout.leading) > INT32_MAX || layout.batch != d.batch || layout.type != d.type) {
      misuse("a matrix layout is invalid");
    }
  }
  const auto [a_turned, b_turned] = operation.transposes;
  if (c != d || (a_turned ? a.columns : a.rows) != d.rows || (b_turned ? b.rows : b.columns) != d.columns ||
      (a_turned ? a.rows : a.columns) != (b_turned ? b.columns : b.rows)) {
    misuse("the matrices' sizes do not fit together");
  }
  const bool wide = d.type == CUDA_R_64F;
  const bool tf32 = d.type == CUDA_R_32F && operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  if (operation.scale != (wide ? CUDA_R_64F : CUDA_R_32F) ||
      (!tf32 && operation.compute != (wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F))) {
    misuse("the compute type or the scale type does not fit the matrices");
  }
}

// One matrix of a batch as it enters the product, packed by columns.
std::vector<double> packed(const Elements& elements, const Layout& layout, int64_t matrix, bool turned, bool tf32) {
  std::vector<double> values(layout.rows * layout.columns);
  for (int64_t column = 0; column < layout.columns; ++column) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      const double value = elements.get(layout.position(matrix, row, column));
      values[turned ? row * layout.columns + column : column * layout.rows + row] =
          tf32 ? shortened(value, tf32_bits) : value;
    }
  }
  return values;
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

size_t cublasLtGetVersion() { return 130100; }
const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "an error of the emulator"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, current_context()); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return create(layout, Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return create(operation, Operation{compute, scale});
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference{});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy<Layout>(layout); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy<Operation>(operation); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t done) { return destroy<Preference>(done); }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  switch (name) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return assign(as<Layout>(layout).batch, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return assign(as<Layout>(layout).spacing, value, bytes);
    default: misuse("this attribute of a matrix layout is not emulated");
  }
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t opaque, cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  auto& operation = as<Operation>(opaque);
  switch (name) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(operation.transposes[0], value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(operation.transposes[1], value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(operation.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(operation.bias, value, bytes);
    default: misuse("this attribute of a product is not emulated");
  }
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t opaque,
                                                    cublasLtMatmulPreferenceAttributes_t name, const void* value,
                                                    size_t bytes) {
  auto& preference = as<Preference>(opaque);
  switch (name) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(preference.workspace, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(preference.reductions, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return assign(preference.alignments[0], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return assign(preference.alignments[1], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return assign(preference.alignments[2], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return assign(preference.alignments[3], value, bytes);
    default: misuse("this preference is not emulated");
  }
}

// An algorithm is the preferences that it was found with. There is none for a bias on a single row of D, nor for a
// single product of f16 whose matrices are aligned only to their elements.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t opaque,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  const auto& operation = as<Operation>(opaque);
  validate(handle, operation, as<Layout>(a), as<Layout>(b), as<Layout>(c), as<Layout>(d));
  *count = 0;
  if (operation.epilogue == CUBLASLT_EPILOGUE_BIAS && as<Layout>(d).rows == 1) return CUBLAS_STATUS_NOT_SUPPORTED;
  auto algorithm = as<Preference>(preference);
  const bool is_single_f16 = as<Layout>(d).type == CUDA_R_16F && as<Layout>(d).batch == 1;
  if (refuses("products") || (is_single_f16 && std::ranges::min(algorithm.alignments) < 4)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if (algorithm.workspace < workspace_bytes) misuse("a product is allowed no workspace");
  if (algorithm.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) misuse("a sum may be split in the result's type");
  algorithm.alignments[4] = 1U << std::countr_zero(reinterpret_cast<uintptr_t>(operation.bias) | 256);
  for (; *count < std::min(wanted, 2); ++*count) {
    algorithm.slow = *count == 0;
    results[*count] = {.workspaceSize = workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
    std::memcpy(&results[*count].algo, &algorithm, sizeof algorithm);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t opaque, const void* alpha_address,
                              const void* a_address, cublasLtMatrixLayout_t a_layout, const void* b_address,
                              cublasLtMatrixLayout_t b_layout, const void* beta_address, const void* c_address,
                              cublasLtMatrixLayout_t c_layout, void* d_address, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algo, void* workspace, size_t bytes, cudaStream_t stream) {
  const auto operation = as<Operation>(opaque);
  const Layout a = as<Layout>(a_layout), b = as<Layout>(b_layout), d = as<Layout>(d_layout);
  validate(handle, operation, a, b, as<Layout>(c_layout), d);
  if (bytes < workspace_bytes) return CUBLAS_STATUS_INVALID_VALUE;
  Preference algorithm;
  std::memcpy(static_cast<void*>(&algorithm), algo, sizeof algorithm);
  const auto factor = [&](const void* at) { return operation.scale == CUDA_R_64F ? as<double>(at) : as<float>(at); };
  const double alpha = factor(alpha_address), beta = factor(beta_address);
  const uint32_t* alignments = algorithm.alignments;
  const Elements as = a.at(a_address, alignments[0]), bs = b.at(b_address, alignments[1]);
  const Elements cs = d.at(c_address, alignments[2]), ds = d.at(d_address, alignments[3]);
  const bool has_bias = operation.epilogue == CUBLASLT_EPILOGUE_BIAS;
  const Elements bias = has_bias ? Elements(operation.bias, d.format(), d.rows, alignments[4]) : ds;

  if (algorithm.slow) enqueue(stream, [] {});
  enqueue(stream, [=, spare = workspace_at(workspace)] {
    spare.spoil();
    const bool tf32 = operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    const int64_t inner = a.rows * a.columns / d.rows;
    for (int64_t matrix = 0; matrix < d.batch; ++matrix) {
      const std::vector<double> left = packed(as, a, matrix, operation.transposes[0], tf32);
      const std::vector<double> right = packed(bs, b, matrix, operation.transposes[1], tf32);
      for (int64_t column = 0; column < d.columns; ++column) {
        std::vector<double> sums(d.rows);
        for (int64_t k = 0; k < inner; ++k) {
          const double weight = right[column * inner + k];
          for (int64_t row = 0; row < d.rows; ++row) sums[row] += left[k * d.rows + row] * weight;
        }
        for (int64_t row = 0; row < d.rows; ++row) {
          const size_t at = d.position(matrix, row, column);
          ds.set(at, alpha * sums[row] + (beta != 0 ? beta * cs.get(at) : 0) + (has_bias ? bias.get(row) : 0));
        }
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
