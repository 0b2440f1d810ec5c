// The conditions on the parameters of a distribution or a bijector, and how its formulas receive them.
#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>

#include "reel/core/default_device.h"
#include "reel/core/default_dtype.h"
#include "reel/core/tensor.h"
#include "reel/ops/operand.h"
#include "reel/prob/parameter.h"

namespace reel::prob::detail {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// A range of numbers: the valid values of a parameter, or the support of a distribution.
struct Domain {
  std::string_view description;  ///< Completes "must be ..." in a message.
  double low = -infinity, high = infinity;
  bool has_low = false, has_high = false;
  bool whole = false;

  /// A NaN is neither contained nor excluded.
  bool contains(double x) const;
  Tensor contains(const Tensor& x) const;
  Tensor excludes(const Tensor& x) const;

  /// The first element of `x` that is outside the domain. `x` must be on the host. No op runs.
  std::optional<double> first_stray(const Tensor& x) const;

  /// Whether `x` is on the host, and all its elements are in the domain.
  bool is_known_to_contain(const Tensor& x) const;
};

namespace domain {

inline constexpr Domain real{"finite"};
inline constexpr Domain extended_real{.description = "a number", .has_low = true, .has_high = true};
inline constexpr Domain log_weight{.description = "finite or -inf", .has_low = true};
inline constexpr Domain positive{.description = "positive and finite", .low = 0};
inline constexpr Domain non_negative{.description = "at least 0 and finite", .low = 0, .has_low = true};
inline constexpr Domain unit{.description = "from 0 to 1", .low = 0, .high = 1, .has_low = true, .has_high = true};
inline constexpr Domain count{.description = "a whole number from 0 up", .low = 0, .has_low = true, .whole = true};
inline constexpr Domain binary{
    .description = "0 or 1", .low = 0, .high = 1, .has_low = true, .has_high = true, .whole = true};

}  // namespace domain

using In = const Tensor&;

/// A lambda without captures, which takes the `Leading` arguments and then as many of the parameters as it names.
template <class... Leading>
class Formula {
 public:
  constexpr Formula() = default;
  template <class F>
    requires std::is_empty_v<F>
  constexpr Formula(F /*lambda*/)
      : call_([](const Leading&... leading, const Tensor* rest) { return spread<F>(rest, leading...); }) {}

  explicit operator bool() const { return call_ != nullptr; }
  Tensor operator()(const Leading&... leading, const Tensors& parameters) const {
    return call_(leading..., parameters.data());
  }

 private:
  template <class F, class... Given>
  static Tensor spread([[maybe_unused]] const Tensor* rest, const Given&... given) {
    if constexpr (std::is_invocable_v<F, const Given&...>) {
      return F{}(given...);
    } else {
      return spread<F>(rest + 1, given..., *rest);
    }
  }

  Tensor (*call_)(const Leading&..., const Tensor*) = nullptr;
};

struct Signature {
  struct Rule {
    std::string_view name;
    const Domain* domain = nullptr;
    int64_t axes = 0;  ///< 1 for a vector, and 2 for a square matrix.
  };

  /// A condition that involves several elements, such as low < high. `holds` returns a bool for each member of the
  /// batch.
  struct Condition {
    std::string_view description;
    Formula<> holds;
  };

  size_t size() const { return rules[2].domain ? 3 : rules[1].domain ? 2 : rules[0].domain ? 1 : 0; }

  std::string_view name;
  std::array<Rule, 3> rules = {};
  Condition together = {};
};

/// The dtype and the device of a result, from the tensors that go into it. As in any op, a 0-d tensor does not widen
/// one that has axes.
class Placement {
 public:
  Placement() = default;
  explicit Placement(const Operand& value) {
    if (!value.number()) add(value.tensor().spec());
  }

  void add(const TensorSpec& spec);
  DType dtype() const { return priority_ > 0 ? compute_dtype(dtype_) : default_dtype(); }
  Device device() const { return device_ ? *device_ : default_device(); }

 private:
  DType dtype_ = DType::f32;
  int priority_ = 0;
  std::optional<Device> device_;
};

struct Resolved {
  Tensors values;
  Tensor valid;  ///< Bools that broadcast to the batch. Undefined if all parameters are known to be valid.

  /// Makes the values and gradients of `result` NaN where the parameters are invalid. `result` has `axes` axes after
  /// those of the batch.
  Tensor marked(Tensor result, int64_t axes = 0) const;
};

/// A value as a tensor of `dtype`. A number goes to `device`.
Tensor as_tensor(const Operand& value, DType dtype, Device device);

/// Appends `count` axes of size 1.
Tensor with_last_axes(Tensor x, int64_t count);

/// Sums over the last `count` axes.
Tensor sum_last_axes(Tensor x, int64_t count);

/// The axes of `front`, and then those of `back`.
Shape joined(Shape front, const Shape& back);

/// All but the last `count` axes.
Shape without_last(const Shape& shape, int64_t count);

/// Returns whether all elements of `holds` are known to be true. If one is known to be false, it throws `complaint`,
/// except under NanForInvalid.
bool verify(std::string_view caller, const Tensor& holds, std::string_view complaint);

}  // namespace reel::prob::detail
