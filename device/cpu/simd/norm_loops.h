// The loops of batch norm and layer norm. A group is a set of values that share one mean.
//
// The statistics are summed in one pass over the values' distances from a pivot, so a mean that dwarfs the spread costs
// no digits. In the forward op, the pivot is one of the values, and the sums are in f64. In the backward op, the pivot
// is the rounded mean. Nothing cancels then, so a few terms at a time can be added in f32. f64 values have no wider
// dtype for their sums, so their forward op takes a second pass, with the mean as the pivot.
#pragma once

#include <cmath>
#include <cstdint>

namespace reel::cpu {

template <class T>
T pivot_from(T first) {
  return std::isfinite(first) ? first : 0;
}

/// Whether f32 has room for the squares of the distances, and for their sums.
inline bool squares_fit(double variance, double eps) { return variance + eps > 1e-24 && variance < 1e24; }

/// Sums of the distances, of their squares, of the gradients, and of the gradients times the distances.
template <class T>
struct Moments {
  T distances, squares, gradients, products;
};

/// The linear function (x - centre) * slope + offset. The forward op's result is this line. The backward op's result is
/// (grad - line) * factor.
template <class T>
struct NormLine {
  T centre, slope, offset, factor;
};

template <class T>
struct GroupStatistics {
  /// `share` is 1 over the number of values.
  GroupStatistics(const Moments<double>& sums, T pivot, double share, double eps) {
    const double distance = sums.distances * share, spread = sums.squares * share - distance * distance;
    mean = static_cast<T>(pivot + distance);
    residual = (pivot - static_cast<double>(mean)) + distance;
    variance = spread < 0 ? 0 : spread;
    scale = 1 / std::sqrt(variance + eps);
    along_values = (sums.products - distance * sums.gradients) * scale;
  }

  NormLine<T> line(double slope, double offset, double factor = 0) const {
    return {mean, static_cast<T>(slope), static_cast<T>(offset - residual * slope), static_cast<T>(factor)};
  }

  T mean;
  double residual;  ///< The exact mean minus `mean`.
  double variance, scale;
  double along_values;  ///< The sum of the gradients times the standardized values.
};

/// Some rows of row-major matrices. In the forward op, `grad` is null.
template <class T>
struct NormRows {
  const T *x, *grad;
  T* result;
  int64_t rows, columns;
  bool sums_in_f32 = false;
};

template <class T>
struct NormLoops {
  /// For batch norm where each row belongs to one group. These two take a single row.
  Moments<double> (*row_moments)(const NormRows<T>& row, T pivot);
  void (*apply_to_row)(const NormRows<T>& row, NormLine<T> line);

  /// For batch norm where each column is a group. column_moments adds to `sums`.
  void (*column_moments)(const NormRows<T>& rows, const T* pivots, Moments<double*> sums);
  void (*apply_to_columns)(const NormRows<T>& rows, NormLine<const T*> lines);

  /// layer_norm_backward adds to `of_weight` and `of_bias`, which are the gradients of the weight and the bias.
  void (*layer_norm)(const NormRows<T>& rows, double eps, const T* weight, const T* bias, T* mean, T* variance);
  void (*layer_norm_backward)(const NormRows<T>& rows, double eps, const T* weight, const T* mean, const T* variance,
                              double* of_weight, double* of_bias);
};

template <class T>
NormLoops<T> norm_loops();

}  // namespace reel::cpu
