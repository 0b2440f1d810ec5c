// What a distribution or a bijector asks of its parameters, and how its formulas get them.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <type_traits>

#include "reel/core/default_device.h"
#include "reel/core/default_dtype.h"
#include "reel/ops/operand.h"
#include "reel/prob/domain.h"
#include "reel/prob/parameter.h"

namespace reel::prob::detail {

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

  /// What no single element shows. `holds` gives a bool for each member of the batch.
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
  Tensor valid;  ///< Bools that broadcast to the batch; undefined if all is known to be valid.

  /// `result`, which has `axes` axes after those of the batch, with NaN in its values and gradients where not valid.
  Tensor marked(Tensor result, int64_t axes = 0) const;
};

/// A value as a tensor of `dtype`. A number goes to `device`.
Tensor as_tensor(const Operand& value, DType dtype, Device device);

/// `x` with `count` more axes of size 1 at its end; and summed over its last `count` axes.
Tensor with_last_axes(Tensor x, int64_t count);
Tensor sum_last_axes(Tensor x, int64_t count);

/// The axes of `front`, and then those of `back`; and all but the last `count` axes.
Shape joined(Shape front, const Shape& back);
Shape without_last(const Shape& shape, int64_t count);

/// Whether bools, one for each member of a batch, are known to be true. One known to be false throws `complaint`, but
/// under NanForInvalid.
bool verify(std::string_view caller, const Tensor& holds, std::string_view complaint);

}  // namespace reel::prob::detail
