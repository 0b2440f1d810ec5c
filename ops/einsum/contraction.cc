#include "reel/ops/einsum/contraction.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/einsum/order.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/matmul.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel::contraction {
namespace {

int64_t position_in(const Shape& labels, int64_t label) { return std::ranges::find(labels, label) - labels.begin(); }

bool contains(LabelSet set, int64_t label) { return (set >> label & 1) != 0; }

LabelSet set_of(const Shape& labels) {
  LabelSet set = 0;
  for (const int64_t label : labels) set |= LabelSet{1} << label;
  return set;
}

// A tensor with a label on each axis.
struct Term {
  Tensor values;
  Shape labels;

  int64_t size_of(int64_t label) const { return values.shape()[position_in(labels, label)]; }
  int64_t stride_of(int64_t label) const { return values.strides()[position_in(labels, label)]; }

  // Its labels among `set`, as their axes nest in memory. In that order, they merge without a copy if in any.
  Shape in_memory_order(LabelSet set) const {
    Shape result;
    for (const int64_t axis : values.spec().axis_order()) {
      if (contains(set, labels[axis])) result.push_back(labels[axis]);
    }
    return result;
  }

  // The values with an axis for each of the `separate` labels, of size 1 if the term lacks it, and then one for each
  // list of `merged` labels.
  Tensor arranged(const Shape& separate, std::initializer_list<Shape> merged = {}) const {
    Shape axes, shape;
    const auto add_axis = [&](const Shape& group) {
      shape.push_back(1);
      for (const int64_t label : group) {
        if (!contains(set_of(labels), label)) continue;
        axes.push_back(position_in(labels, label));
        shape.back() *= size_of(label);
      }
    };
    for (const int64_t label : separate) add_axis({label});
    for (const Shape& group : merged) add_axis(group);
    return reshape(std::ranges::is_sorted(axes) ? values : transpose(values, axes), shape);
  }
};

// Leaves one axis for each label.
Term diagonal(Term term) {
  for (int64_t axis = term.labels.ndim() - 1; axis > 0; --axis) {
    const int64_t first = position_in(term.labels, term.labels[axis]);
    if (first == axis) continue;
    Shape line(term.labels.size(), 1);
    line[first] = term.values.shape()[first];
    const Tensor positions = reshape(arange(line[first], DType::i64, term.values.device()), line);
    term.values = squeeze(gather(term.values, positions, axis), axis);
    term.labels.erase(&term.labels[axis]);
  }
  return term;
}

Term summed(const Term& term, LabelSet kept, DType dtype) {
  Shape axes, labels;
  for (int64_t axis = 0; axis < term.labels.ndim(); ++axis) {
    contains(kept, term.labels[axis]) ? labels.push_back(term.labels[axis]) : axes.push_back(axis);
  }
  return {(axes.empty() ? term.values : sum(term.values, axes)).astype(dtype), labels};
}

// For outer products, and for many dot products, which matmul is slow at.
Term elementwise_product(const Term& a, const Term& b, LabelSet kept) {
  const Shape labels = followed_by(a.labels, b.in_memory_order(~set_of(a.labels)));
  const DType dtype = a.values.dtype(), wide = kept == set_of(labels) ? dtype : compute_dtype(dtype);
  return summed({a.arranged(labels).astype(wide) * b.arranged(labels).astype(wide), labels}, kept, dtype);
}

// Where a term's `own` labels would need a copy to merge, moves the outer ones to the `batch`, over which the other
// factor is broadcast. That pays only if the matrices stay large, since the other's gradient has one for each.
void avoid_copy(const Term& term, const Shape& inner, Shape& own, Shape& batch) {
  if (own.empty() || term.values.size() == 0) return;
  int64_t first = own.ndim() - 1, merged = term.size_of(own[first]), depth = 1;
  while (first > 0 && term.stride_of(own[first - 1]) == term.stride_of(own.back()) * merged) {
    merged *= term.size_of(own[--first]);
  }
  for (const int64_t label : inner) depth *= term.size_of(label);
  if (merged < std::max<int64_t>(depth, 64)) return;
  batch = followed_by({own.begin(), own.begin() + first}, batch);
  own = Shape(own.begin() + first, own.end());
}

Term product(const Term& a, const Term& b, LabelSet kept, const Shape& sizes) {
  const LabelSet shared = set_of(a.labels) & set_of(b.labels);
  if ((shared & ~kept) == 0 || (kept != 0 && (kept & ~shared) == 0)) return elementwise_product(a, b, kept);

  const bool a_is_larger = a.values.size() >= b.values.size();
  const Term& larger = a_is_larger ? a : b;
  const Shape inner = larger.in_memory_order(shared & ~kept);
  Shape batch = larger.in_memory_order(shared & kept);
  Shape rows = a.in_memory_order(~shared), columns = b.in_memory_order(~shared);
  avoid_copy(larger, inner, a_is_larger ? rows : columns, batch);

  const Shape labels = followed_by(followed_by(batch, rows), columns);
  Shape shape;
  for (const int64_t label : labels) shape.push_back(sizes[label]);
  return {reshape(matmul(a.arranged(batch, {rows, inner}), b.arranged(batch, {inner, columns})), shape), labels};
}

// The equation without its axes of size 1, which takes care of broadcasting, and with its labels numbered from 0.
struct Problem {
  Problem(std::string_view caller, const Equation& equation, const std::vector<Tensor>& operands) {
    Shape names;
    for (size_t i = 0; i < operands.size(); ++i) {
      Term& term = terms.emplace_back(Term{operands.size() > 1 ? autocast::narrowed(operands[i]) : operands[i]});
      require_same_dtype(caller, terms[0].values.spec(), term.values.spec());
      for (int64_t axis = 0; axis < term.values.ndim(); ++axis) {
        if (term.values.shape()[axis] == 1) continue;
        term.labels.push_back(position_in(names, equation.inputs[i][axis]));
        if (term.labels.back() < names.ndim()) continue;
        names.push_back(equation.inputs[i][axis]);
        sizes.push_back(term.values.shape()[axis]);
      }
    }
    if (names.ndim() > std::numeric_limits<LabelSet>::digits) {
      fail("{}: the operands have {} distinct axes whose size is not 1, but the limit is 64", caller, names.ndim());
    }
    Shape shape;
    for (const int64_t name : equation.output) {
      const int64_t label = position_in(names, name);
      if (label < names.ndim()) output.push_back(label);
      shape.push_back(label < names.ndim() ? sizes[label] : 1);
    }
    result = TensorSpec::row_major(caller, shape, terms[0].values.dtype());
    for (Term& term : terms) term = diagonal({squeeze(term.values), term.labels});
  }

  std::vector<Term> terms;
  Shape sizes;
  Shape output;
  TensorSpec result;
};

}  // namespace

Tensor evaluate(std::string_view caller, const Equation& equation, const std::vector<Tensor>& operands) {
  if (operands[0].dtype() == DType::boolean) {
    fail("{}: {} holds no numbers; convert it with astype", caller, operands[0].spec());
  }
  auto [terms, sizes, output, result] = Problem(caller, equation, operands);

  // What only one operand has, and the result lacks, is summed before any product.
  LabelSet seen = set_of(output), needed = 0;
  for (const Term& term : terms) {
    needed |= seen & set_of(term.labels);
    seen |= set_of(term.labels);
  }
  std::vector<LabelSet> sets;
  for (Term& term : terms) {
    term = summed(term, needed, result.dtype);
    sets.push_back(set_of(term.labels));
  }

  for (const Step& step : choose_order(sets, set_of(output), sizes)) {
    Term a = std::move(terms[step.left]), b = std::move(terms[step.right]);
    // With its last label on the right, the result tends to come out row-major.
    if (!output.empty() && contains(set_of(a.labels) & ~set_of(b.labels), output.back())) std::swap(a, b);
    terms.push_back(product(a, b, step.kept, sizes));
  }
  return reshape(terms.back().arranged(output), result.shape);
}

}  // namespace reel::contraction
