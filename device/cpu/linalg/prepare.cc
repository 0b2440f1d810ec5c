// The kernels that decompose matrices.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reel/core/fail.h"
#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/linalg/batches.h"
#include "reel/device/cpu/linalg/decompositions.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::cpu {
namespace {

using linalg::Caller;

// The parts of a kernel's outputs that belong to one matrix of the batch.
struct Results {
  template <class T>
  T* at(size_t i) const {
    return buffers.output<T>(i) + index * (specs[i].size() / count);
  }

  // Null if there is no such output.
  dense::Output matrix(size_t i) const {
    return i < specs.size() ? dense::Output{at<double>(i), specs[i].shape[-2], specs[i].shape[-1]} : dense::Output{};
  }

  // Integers are an order of rows, which has to stay one.
  void fill_with_nan() const {
    for (size_t i = 0; i < specs.size(); ++i) {
      const int64_t size = specs[i].size() / count;
      if (is_floating(specs[i].dtype)) {
        std::fill_n(at<double>(i), size, NAN);
      } else {
        std::iota(at<int64_t>(i), at<int64_t>(i) + size, 0);
      }
    }
  }

  const Buffers& buffers;
  const Specs& specs;
  int64_t index, count;
};

enum class Reads : uint8_t { all, lower_triangle };

bool is_finite(dense::Input a, Reads reads) {
  for (int64_t j = 0; j < a.columns; ++j) {
    const double* column = a.data + j * a.rows;
    const auto finite = [](double x) { return std::isfinite(x); };
    if (!std::all_of(column + (reads == Reads::all ? 0 : j), column + a.rows, finite)) return false;
  }
  return true;
}

using Decompose = std::function<bool(dense::Input a, const Results& results)>;

Kernel for_each_matrix(KernelRequest& request, Reads reads, Caller caller, Decompose decompose) {
  TensorSpec& input = request.inputs[0];
  lay_out_dense(input);
  for (TensorSpec& output : request.outputs) lay_out_dense(output, output.ndim() == input.ndim());
  const int64_t m = input.shape[-2], n = input.shape[-1], count = input.size() / (m * n);
  auto run = [=, decompose = std::move(decompose), op = &request.op,
              outputs = request.outputs](const Buffers& buffers) {
    const int64_t failed = first_failure(*op, count, m * n * n, [&](int64_t i) {
      const dense::Input a{buffers.input<double>(0) + i * m * n, m, n};
      const Results results{buffers, outputs, i, count};
      if (is_finite(a, reads) && decompose(a, results)) return true;
      results.fill_with_nan();
      return false;
    });
    if (failed < count && caller != Caller::none) throw linalg::BadMatrix(refusal(caller, failed, count));
  };
  return {.run = std::move(run), .implementation = "LAPACK or Eigen"};
}

Decompose lu_and_determinant(linalg::LuAttrs attrs) {
  return [attrs](dense::Input a, const Results& results) {
    const dense::Output factors = results.matrix(2);
    double sign = dense::lu(a, factors, results.at<int64_t>(3));
    double product = sign, logarithm = 0;
    bool in_range = true;  // Whether every partial product has kept its digits.
    for (int64_t i = 0; i < a.rows; ++i) {
      const double pivot = factors.data[i * (a.rows + 1)];
      product *= pivot;
      in_range = in_range && std::isnormal(product);
      logarithm += std::log(std::abs(pivot));
      sign = pivot == 0 || sign == 0 ? 0 : pivot < 0 ? -sign : sign;
    }
    *results.at<double>(0) = attrs.logarithm ? logarithm : in_range ? product : sign * std::exp(logarithm);
    *results.at<double>(1) = sign;
    return true;
  };
}

}  // namespace

Kernel prepare_linalg(KernelRequest& request) {
  const Op* op = &request.op;
  if (op == &prim::solve_triangular) return prepare_solve_triangular(request);
  if (op == &prim::cholesky) {
    return for_each_matrix(
        request, Reads::lower_triangle, Caller::cholesky,
        [](dense::Input a, const Results& results) { return dense::cholesky(a, results.matrix(0)); });
  }
  if (op == &prim::lu) {
    return for_each_matrix(request, Reads::all, Caller::none, lu_and_determinant(request.attrs.as<linalg::LuAttrs>()));
  }
  if (op == &prim::cofactors) {
    return for_each_matrix(request, Reads::all, Caller::none, [](dense::Input a, const Results& results) {
      dense::cofactors(a, results.matrix(0));
      return true;
    });
  }
  if (op == &prim::qr) {
    return for_each_matrix(request, Reads::all, Caller::none, [](dense::Input a, const Results& results) {
      dense::qr(a, results.matrix(0), results.matrix(1));
      return true;
    });
  }
  if (op == &prim::eigh) {
    return for_each_matrix(request, Reads::lower_triangle, Caller::none, [](dense::Input a, const Results& results) {
      return dense::eigh(a, results.at<double>(0), results.matrix(1));
    });
  }
  if (op == &prim::svd) {
    const Caller caller = request.attrs.as<linalg::SvdAttrs>().caller;
    return for_each_matrix(request, Reads::all, caller, [](dense::Input a, const Results& results) {
      return dense::svd(a, results.at<double>(0), results.matrix(1), results.matrix(2));
    });
  }
  return {};
}

}  // namespace reel::cpu
