// Reel's private copy of OpenBLAS, which is opened on first use. It runs on the calling thread, and starts no threads
// of its own.
#pragma once

#include <cstdint>
#include <mutex>

namespace reel::cpu {

/// The routines that Reel calls, with the signatures of LAPACKE's `_work` functions.
template <class T>
struct Routines {
  int (*potrf)(int layout, char uplo, int n, T* a, int lda);
  int (*getrf)(int layout, int m, int n, T* a, int lda, int* pivots);
  int (*laswp)(int layout, int n, T* a, int lda, int first, int last, const int* pivots, int step);
  int (*geqrt)(int layout, int m, int n, int block, T* a, int lda, T* t, int ldt, T* work);
  int (*gemqrt)(int layout, char side, char transpose, int m, int n, int k, int block, const T* v, int ldv, const T* t,
                int ldt, T* c, int ldc, T* work);
  int (*syev)(int layout, char job, char uplo, int n, T* a, int lda, T* w, T* work, int lwork);
  int (*syevd)(int layout, char job, char uplo, int n, T* a, int lda, T* w, T* work, int lwork, int* iwork, int liwork);
  int (*gesvd)(int layout, char jobu, char jobvt, int m, int n, T* a, int lda, T* s, T* u, int ldu, T* vt, int ldvt,
               T* work, int lwork);
  int (*gesdd)(int layout, char job, int m, int n, T* a, int lda, T* s, T* u, int ldu, T* vt, int ldvt, T* work,
               int lwork, int* iwork);
  int (*gelsd)(int layout, int m, int n, int columns, T* a, int lda, T* b, int ldb, T* s, T rtol, int* rank, T* work,
               int lwork, int* iwork);
};

/// A thread's permission to call the routines. A thread holds one at a time, and `fork` waits until none is held.
template <class T>
class OpenBlas {
 public:
  OpenBlas();
  const Routines<T>* operator->() const { return &routines_; }

 private:
  const Routines<T>& routines_;
  std::unique_lock<std::mutex> seat_;
};

/// Returns a side of a matrix as LAPACK takes it, or throws.
int narrow(int64_t size);

/// LAPACKE's code for column-major matrices.
inline constexpr int by_columns = 102;

}  // namespace reel::cpu
