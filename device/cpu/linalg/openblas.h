// Reel's private copy of OpenBLAS, which is opened on first use. It runs on the calling thread, and starts no other.
#pragma once

#include <mutex>

namespace reel::cpu::lapack {

/// The routines that Reel calls, with the signatures of LAPACKE's `_work` functions and of CBLAS.
struct Routines {
  int (*dpotrf)(int layout, char uplo, int n, double* a, int lda);
  int (*dgetrf)(int layout, int m, int n, double* a, int lda, int* pivots);
  int (*dgeqrf)(int layout, int m, int n, double* a, int lda, double* tau, double* work, int lwork);
  int (*dorgqr)(int layout, int m, int n, int k, double* a, int lda, const double* tau, double* work, int lwork);
  int (*dsyev)(int layout, char job, char uplo, int n, double* a, int lda, double* w, double* work, int lwork);
  int (*dsyevd)(int layout, char job, char uplo, int n, double* a, int lda, double* w, double* work, int lwork,
                int* iwork, int liwork);
  int (*dgesvd)(int layout, char jobu, char jobvt, int m, int n, double* a, int lda, double* s, double* u, int ldu,
                double* vt, int ldvt, double* work, int lwork);
  int (*dgesdd)(int layout, char job, int m, int n, double* a, int lda, double* s, double* u, int ldu, double* vt,
                int ldvt, double* work, int lwork, int* iwork);
  void (*dtrsm)(int layout, int side, int uplo, int transpose, int diagonal, int m, int n, double alpha,
                const double* a, int lda, double* b, int ldb);
};

/// A thread's permission to call the routines. A thread holds one at a time, and `fork` waits until none is held.
class OpenBlas {
 public:
  OpenBlas();
  const Routines* operator->() const { return &routines_; }

 private:
  const Routines& routines_;
  std::unique_lock<std::mutex> seat_;
};

}  // namespace reel::cpu::lapack
