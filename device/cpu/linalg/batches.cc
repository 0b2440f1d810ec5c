#include "reel/device/cpu/linalg/batches.h"

#include <atomic>
#include <exception>

#include "reel/core/fail.h"
#include "reel/device/cpu/parallel.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::cpu {

void lay_out_dense(TensorSpec& spec, bool is_matrix) {
  if (is_floating(spec.dtype)) spec.dtype = DType::f64;
  is_matrix ? linalg::lay_out_by_columns(spec) : spec.lay_out_row_major();
}

int64_t first_failure(const Op& op, int64_t count, int64_t operations, const std::function<bool(int64_t)>& task) {
  constexpr int64_t overhead = 256;  // Of a task, in elements copied.
  std::atomic<int64_t> first = count;
  std::atomic<bool> lacks_memory = false, has_thrown = false;
  std::exception_ptr error;
  parallel_for(count, grain_for(operations / 4 + overhead), [&](int64_t begin, int64_t end) {
    try {
      for (int64_t i = begin; i < end; ++i) {
        if (task(i)) continue;
        int64_t seen = first;
        while (i < seen && !first.compare_exchange_weak(seen, i)) continue;
      }
    } catch (const std::bad_alloc&) {
      lacks_memory = true;
    } catch (...) {
      if (!has_thrown.exchange(true)) error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
  if (lacks_memory) throw OutOfMemory(message("{}: there is not enough memory for its workspace", op.name));
  return first;
}

}  // namespace reel::cpu
