// MultivariateNormal. Every formula uses the lower Cholesky factor of the covariance. The formulas run in f64, which
// Autocast leaves alone.

#include "reel/core/fail.h"
#include "reel/ops/einsum.h"
#include "reel/ops/grids.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/linalg.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/matmul.h"
#include "reel/prob/continuous.h"
#include "reel/prob/family_record.h"
#include "reel/prob/terms.h"

namespace reel::prob {
namespace {

using namespace detail;

Tensor identity_like(In matrix) { return eye(matrix.shape()[-1], matrix.dtype(), matrix.device()); }
Tensor invert_factor(In factor) { return linalg::solve_triangular(factor, identity_like(factor)); }
Tensor log_det(In factor) { return sum(log(linalg::diagonal(factor)), -1); }
Tensor times(In matrix, In vectors) { return einsum("...ij,...j->...i", matrix, vectors); }

// Whether each matrix is symmetric, and `cholesky` will accept it. A bad matrix does not throw, so a graph can go on.
Tensor is_positive_definite(In given) {
  const Tensor matrix = stop_gradient(given), diagonal = linalg::diagonal(matrix);
  const Tensor scales = rsqrt(where(diagonal > 0, diagonal, 1));
  const Tensor correlation = matrix * expand_dims(scales, -1) * expand_dims(scales, -2);
  Tensor symmetric = all(abs(correlation - matrix_transpose(correlation)) <= 1e-3, {-2, -1});
  if (is_on_host(matrix)) {
    try {
      linalg::cholesky(matrix);
      return symmetric;
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the eigenvalues tell which matrix it was.
    }
  }
  // Above this bound, rounding cannot make a pivot negative.
  const auto size = static_cast<double>(matrix.shape()[-1]);
  return logical_and(symmetric, min(linalg::eigvalsh(correlation), -1) > size * (size + 1) * 0x1p-52);
}

struct ByCovariance {
  static constexpr std::string_view name = "covariance_matrix";
  static constexpr Signature::Condition condition{"covariance_matrix must be symmetric and positive definite",
                                                  [](In, In matrix) { return is_positive_definite(matrix); }};
  static Tensor factor(In matrix) { return linalg::cholesky(matrix); }
};

// With the rows and columns reversed, the precision's Cholesky factor is the transposed inverse of the covariance's.
struct ByPrecision {
  static constexpr std::string_view name = "precision_matrix";
  static constexpr Signature::Condition condition{
      "precision_matrix must be symmetric and positive definite",
      [](In, In matrix) { return is_positive_definite(flip(matrix, {-2, -1})); }};
  static Tensor factor(In matrix) {
    return invert_factor(matrix_transpose(flip(linalg::cholesky(flip(matrix, {-2, -1})), {-2, -1})));
  }
};

struct ByFactor {
  static constexpr std::string_view name = "scale_tril";
  static constexpr Signature::Condition condition{
      "scale_tril must be lower triangular, with a positive diagonal", [](In, In matrix) {
        return logical_and(all(triu(matrix, 1) == 0, {-2, -1}), all(linalg::diagonal(matrix) > 0, -1));
      }};
  static Tensor factor(In matrix) { return tril(matrix); }
};

// The squared length of `factor^-1 distance`. A matrix that several vectors share is solved only once.
Tensor mahalanobis(In factor, In distance) {
  if (factor.ndim() > 2) return sum(square(times(invert_factor(factor), distance)), -1);
  const Tensor columns = transpose(reshape(distance, {-1, factor.shape()[-1]}));
  return reshape(sum(square(linalg::solve_triangular(factor, columns)), 0), without_last(distance.shape(), 1));
}

double length_of(In loc) { return static_cast<double>(loc.shape()[-1]); }

constexpr size_t factor_form = 1, covariance_form = 2, precision_form = 3;

template <class By>
constexpr FamilyRecord multivariate_normal{
    .signature = {"MultivariateNormal", {{{"loc", &domain::real, 1}, {By::name, &domain::real, 2}}}, By::condition},
    .event_ndim = 1,
    .wide = true,
    .log_prob =
        [](In x, In loc, In matrix) {
          const Tensor factor = By::factor(matrix);
          return -0.5 * mahalanobis(factor, x - loc) - (log_det(factor) + length_of(loc) * log_sqrt_2pi);
        },
    .sample = [](const Shape& shape, In loc,
                 In matrix) { return loc + times(By::factor(matrix), normal_noise(shape, loc)); },
    .mean = [](In loc) { return loc; },
    .variance = [](In, In matrix) { return sum(square(By::factor(matrix)), -1); },
    .entropy = [](In loc, In matrix) { return log_det(By::factor(matrix)) + length_of(loc) * (0.5 + log_sqrt_2pi); },
    .forms = {[](In loc) { return loc; }, [](In, In matrix) { return By::factor(matrix); },
              [](In, In matrix) {
                const Tensor factor = By::factor(matrix);
                return matmul(factor, matrix_transpose(factor));
              },
              [](In, In matrix) {
                const Tensor inverse = invert_factor(By::factor(matrix));
                return matmul(matrix_transpose(inverse), inverse);
              }},
    .form_ndim = 2,
    .kl =
        [](In loc, In factor, In other_loc, In other_factor) {
          const Tensor spread = sum(square(linalg::solve_triangular(other_factor, factor)), {-2, -1});
          return 0.5 * (spread - length_of(loc) + mahalanobis(other_factor, loc - other_loc)) + log_det(other_factor) -
                 log_det(factor);
        },
    .kl_forms = 2,
};

const FamilyRecord& record_for(const Covariance& covariance) {
  const auto& [plain, precision, factor] = covariance;
  if (int{plain.given()} + int{precision.given()} + int{factor.given()} != 1) {
    fail("MultivariateNormal: give exactly one of covariance_matrix, precision_matrix and scale_tril");
  }
  if (plain.given()) return multivariate_normal<ByCovariance>;
  return precision.given() ? multivariate_normal<ByPrecision> : multivariate_normal<ByFactor>;
}

const Parameter& given(const Covariance& covariance) {
  const auto& [plain, precision, factor] = covariance;
  return plain.given() ? plain : precision.given() ? precision : factor;
}

}  // namespace

MultivariateNormal::MultivariateNormal(Parameter loc, const Covariance& covariance)
    : Family(record_for(covariance), {std::move(loc), given(covariance)}) {}

Tensor MultivariateNormal::scale_tril() const { return form(factor_form); }
Tensor MultivariateNormal::covariance_matrix() const { return form(covariance_form); }
Tensor MultivariateNormal::precision_matrix() const { return form(precision_form); }

}  // namespace reel::prob
