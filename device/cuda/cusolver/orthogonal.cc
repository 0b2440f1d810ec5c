// QR, eigenvalues and singular values.

#include <algorithm>
#include <climits>

#include "reel/core/fail.h"
#include "reel/device/cuda/cusolver/steps.h"
#include "reel/device/cuda/kernels.h"

namespace reel::cuda::cusolver {
namespace {

// The libraries have no batched routine that forms Q, so a thread forms each column.
template <class T>
void reflect_together(Decomposition& d, Place taus, int64_t q_columns) {
  const int m = d.m, n = d.n, count = d.count;
  const int64_t stride = d.copy_spec.strides[0];
  const Place list = d.addresses(d.copies, d.each(d.dtype, stride), {count});
  const Place tau_list = d.addresses(taus, d.each(d.dtype, n), {count});
  d.call([=, work = d.workspace(blas_workspace_bytes)](const Lease& lease, const Buffers& buffers) {
    int bad_argument = 0;
    REEL_TYPED_BLAS(T, geqrfBatched, lease.blas(work.in(buffers.scratch)), m, n, at<T*>(list, buffers), m,
                    at<T*>(tau_list, buffers), &bad_argument, count);
  });
  d.publish(1, d.copies, {{count, n, n}, d.copy_spec.strides, d.dtype}, Part::upper_triangle);

  Loop loop("form_q", {count, q_columns}, {0, 1});
  loop.include("matrices.cuh");
  loop.coordinate("column", 1);
  loop.pointer("reflectors", d.copies, {{count, 1}, {stride, 0}, d.dtype});
  loop.pointer("taus", taus, {{count, 1}, {n, 0}, d.dtype});
  loop.read("spoilt", d.spoilt, {{count, 1}, {1, 0}, DType::i32});
  loop.pointer("q", output(0), {{count, q_columns}, {stride, m}, d.dtype});
  const std::array words{loop.number(int64_t{m}), loop.number(int64_t{n})};
  d.map(loop, message("for (i64 i = 0; i < {0}; ++i) q[i] = spoilt ? {2} : i == column;\n"
                      "reflect(reflectors, taus, {0}, {1}, q);",
                      words[0], words[1], not_a_number));
}

template <class T>
void reflect_in_turn(Decomposition& d, Place taus, int q_columns) {
  const int m = d.m, n = d.n, count = d.count;
  const int64_t stride = d.copy_spec.strides[0];
  const Place copies = d.copies, info = d.info;
  int to_factor = 0, to_form = 0;
  REEL_TYPED_CUSOLVER(T, geqrf_bufferSize, Lease(d.gpu()).solver(), m, n, nullptr, m, &to_factor);
  REEL_TYPED_CUSOLVER(T, orgqr_bufferSize, Lease(d.gpu()).solver(), m, q_columns, n, nullptr, m, nullptr, &to_form);
  const int length = std::max(to_factor, to_form);
  const Workspace work = d.workspace(length * sizeof(T));
  d.call([=](const Lease& lease, const Buffers& buffers) {
    for (int64_t i = 0; i < count; ++i) {
      REEL_TYPED_CUSOLVER(T, geqrf, lease.solver(), m, n, at<T>(copies, buffers, i * stride), m,
                          at<T>(taus, buffers, i * n), static_cast<T*>(work.in(buffers.scratch)), length,
                          at<int>(info, buffers, i));
    }
  });
  d.publish(1, copies, {{count, n, n}, d.copy_spec.strides, d.dtype}, Part::upper_triangle);
  d.call([=](const Lease& lease, const Buffers& buffers) {
    for (int64_t i = 0; i < count; ++i) {
      REEL_TYPED_CUSOLVER(T, orgqr, lease.solver(), m, q_columns, n, at<T>(copies, buffers, i * stride), m,
                          at<T>(taus, buffers, i * n), static_cast<T*>(work.in(buffers.scratch)), length,
                          at<int>(info, buffers, i));
    }
  });
  d.publish(0, copies, d.matrices(m, q_columns));
}

template <class T>
Kernel prepare_qr(Gpu& gpu, KernelRequest& request) {
  const int64_t q_columns = request.outputs[0].shape[-1];
  Decomposition d(gpu, request, Part::all, q_columns);
  const Place taus = d.reserve(d.matrices(d.n, 1));
  if (d.count > 1 && d.m <= 128) {
    reflect_together<T>(d, taus, q_columns);
  } else {
    reflect_in_turn<T>(d, taus, static_cast<int>(q_columns));
  }
  return d.finish("cuSOLVER");
}

template <class T>
Kernel prepare_eigh(Gpu& gpu, KernelRequest& request) {
  constexpr cublasFillMode_t lower = CUBLAS_FILL_MODE_LOWER;
  constexpr cudaDataType type = std::is_same_v<T, double> ? CUDA_R_64F : CUDA_R_32F;
  const bool has_vectors = request.outputs.size() > 1;
  const cusolverEigMode_t job = has_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  Decomposition d(gpu, request, Part::lower_triangle);
  const int64_t n = d.n, count = d.count;
  const Place copies = d.copies, info = d.info, values = d.reserve(d.matrices(n, 1));

  // One call takes fewer than 2^31 elements, and its workspace grows with its batch.
  const int64_t most = std::min({count, INT_MAX / (n * n), int64_t{4096}});
  size_t on_device = 0, on_host = 0;
  for (const int64_t batch : {most, (count - 1) % most + 1}) {
    const Lease lease(gpu);
    size_t device_bytes = 0, host_bytes = 0;
    REEL_CUSOLVER(cusolverDnXsyevBatched_bufferSize, lease.solver(), lease.parameters(), job, lower, n, type, nullptr,
                  n, type, nullptr, type, &device_bytes, &host_bytes, batch);
    on_device = std::max(on_device, device_bytes);
    on_host = std::max(on_host, host_bytes);
  }
  d.call([=, &gpu, work = d.workspace(on_device)](const Lease& lease, const Buffers& buffers) {
    std::vector<std::byte> host(on_host);
    for (int64_t i = 0; i < count; i += most) {
      REEL_CUSOLVER(cusolverDnXsyevBatched, lease.solver(), lease.parameters(), job, lower, n, type,
                    at<T>(copies, buffers, i * n * n), n, type, at<T>(values, buffers, i * n), type,
                    work.in(buffers.scratch), work.bytes(), host.data(), host.size(), at<int>(info, buffers, i),
                    std::min(most, count - i));
      if (!host.empty()) gpu.wait();
    }
  });
  d.judge(linalg::Caller::none);
  d.publish(0, values, d.matrices(n, 1));
  if (has_vectors) d.publish(1, copies, d.copy_spec);
  return d.finish("cuSOLVER");
}

// Where the results of an SVD go. Each has room for all the matrices.
struct SingularResults {
  Place s, u, v;
  int64_t u_stride, v_stride;
};

// Adds a step that runs gesvd on the matrices at `matrices`: on all of them, or only on those whose `info` is not 0.
// gesvd returns the transpose of V.
template <class T>
void decompose_in_turn(Decomposition& d, Place matrices, SingularResults to, signed char job, bool only_failed) {
  const int m = d.m, n = d.n, count = d.count;
  const Place info = d.info, unconverged = d.reserve({{n}, {1}, d.dtype});
  int length = 0;
  REEL_TYPED_CUSOLVER(T, gesvd_bufferSize, Lease(d.gpu()).solver(), m, n, &length);
  d.call([=, &gpu = d.gpu(), work = d.workspace(length * sizeof(T))](const Lease& lease, const Buffers& buffers) {
    std::vector<int> is_due(count, 1);
    if (only_failed) {
      gpu.wait();
      REEL_DRIVER(cuMemcpyDtoH, is_due.data(), address_of(info.in(buffers)), count * sizeof(int));
    }
    for (int64_t i = 0; i < count; ++i) {
      if (is_due[i] == 0) continue;
      REEL_TYPED_CUSOLVER(T, gesvd, lease.solver(), job, job, m, n, at<T>(matrices, buffers, i * m * n), m,
                          at<T>(to.s, buffers, i * n), at<T>(to.u, buffers, i * to.u_stride), m,
                          at<T>(to.v, buffers, i * to.v_stride), n, static_cast<T*>(work.in(buffers.scratch)), length,
                          at<T>(unconverged, buffers), at<int>(info, buffers, i));
    }
  });
}

// Runs the Jacobi method on the whole batch. It may not converge for an ill-conditioned matrix, which then goes to
// gesvd.
template <class T>
void decompose_together(Decomposition& d, SingularResults to, bool has_vectors) {
  const int m = d.m, n = d.n, count = d.count;
  const Place copies = d.copies, info = d.info, originals = d.reserve(d.copy_spec);
  const cusolverEigMode_t job = has_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  int length = 0;
  {
    const Lease preparing(d.gpu());
    REEL_TYPED_CUSOLVER(T, gesvdjBatched_bufferSize, preparing.solver(), job, m, n, nullptr, m, nullptr, nullptr, m,
                        nullptr, n, &length, preparing.jacobi_parameters(), count);
  }
  d.add(copy_kernel(d.gpu(), d.copy_spec, copies, d.copy_spec, originals));
  d.call([=, work = d.workspace(length * sizeof(T))](const Lease& lease, const Buffers& buffers) {
    REEL_TYPED_CUSOLVER(T, gesvdjBatched, lease.solver(), job, m, n, at<T>(copies, buffers), m, at<T>(to.s, buffers),
                        at<T>(to.u, buffers), m, at<T>(to.v, buffers), n, static_cast<T*>(work.in(buffers.scratch)),
                        length, at<int>(info, buffers), lease.jacobi_parameters(), count);
  });
  if (!has_vectors) return decompose_in_turn<T>(d, originals, to, 'N', true);

  const TensorSpec v = d.matrices(n, n), flags = d.each(DType::i32);
  const Place failed = d.reserve(flags), transposes = d.reserve(v);
  d.add(copy_kernel(d.gpu(), flags, info, flags, failed));
  decompose_in_turn<T>(d, originals, {to.s, to.u, transposes, to.u_stride, to.v_stride}, 'A', true);
  Loop loop("merge_vectors", v.shape, v.axis_order());
  loop.read("failed", failed, {{count, 1, 1}, {1, 1, 1}, DType::i32});
  loop.pointer("transposed", transposes, {v.shape, {to.v_stride, n, 1}, v.dtype});
  loop.pointer("v", to.v, v);
  d.map(loop, "if (failed) *v = *transposed;");
}

template <class T>
Kernel prepare_svd(Gpu& gpu, KernelRequest& request) {
  const auto attrs = request.attrs.as<linalg::SvdAttrs>();
  Decomposition d(gpu, request, Part::all);
  const int m = d.m, n = d.n;
  // The batched routine takes at most 32 rows, and always needs room for a square U.
  const bool is_batched = d.count > 1 && m <= 32;
  const int64_t u_columns = is_batched ? m : attrs.vectors ? request.outputs[1].shape[-1] : 0;
  narrow(request.op, m * u_columns);
  TensorSpec u_spec = d.matrices(m, u_columns), v_spec = d.matrices(n, u_columns > 0 ? n : 0);
  const Place s = d.reserve(d.matrices(n, 1)), u = d.reserve(u_spec), v = d.reserve(v_spec);
  const SingularResults results{s, u, v, u_spec.strides[0], v_spec.strides[0]};
  if (is_batched) {
    decompose_together<T>(d, results, attrs.vectors);
  } else {
    decompose_in_turn<T>(d, d.copies, results, !attrs.vectors ? 'N' : attrs.complete ? 'A' : 'S', false);
    std::swap(v_spec.strides[1], v_spec.strides[2]);
  }
  d.judge(attrs.caller);
  d.publish(0, s, d.matrices(n, 1));
  if (attrs.vectors) {
    u_spec.shape[2] = request.outputs[1].shape[-1];
    d.publish(1, u, u_spec);
    d.publish(2, v, v_spec);
  }
  return d.finish("cuSOLVER");
}

}  // namespace

extern constinit const KernelTable orthogonal_kernels = {
    {&prim::qr, by_dtype<prepare_qr<float>, prepare_qr<double>>},
    {&prim::eigh, by_dtype<prepare_eigh<float>, prepare_eigh<double>>},
    {&prim::svd, by_dtype<prepare_svd<float>, prepare_svd<double>>},
};

}  // namespace reel::cuda::cusolver
