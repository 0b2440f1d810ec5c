#include "reel/ops/einsum/contraction.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/matmul.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel::contraction {
namespace {

// Labels from 0 to 63, one bit each.
using LabelSet = uint64_t;

// A step multiplies two terms, and sums over their labels that are not `kept`. The terms are numbered: the operands
// come first, and then the result of each step.
struct Step {
  size_t left;
  size_t right;
  LabelSet kept;
};

// The order in which the operands are multiplied, two at a time.

// The search considers about 3^n / 2 products. For up to this many operands, that is too little work to be worth
// caching.
constexpr size_t most_for_search = 8;

double element_count(LabelSet labels, const Shape& sizes) {
  double count = 1;
  for (; labels != 0; labels &= labels - 1) count *= static_cast<double>(sizes[std::countr_zero(labels)]);
  return count;
}

// Finds the cheapest order by dynamic programming over groups of operands. A group is a set with one bit for each
// operand.
class Search {
 public:
  Search(const std::vector<LabelSet>& operands, LabelSet output, const Shape& sizes)
      : operand_count_(operands.size()), products_(size_t{1} << operands.size()) {
    std::vector<LabelSet> labels(products_.size());
    for (size_t group = 1; group <= everything(); ++group) {
      labels[group] = labels[group & (group - 1)] | operands[std::countr_zero(group)];
    }
    for (size_t group = 1; group <= everything(); ++group) {
      Product& best = products_[group];
      best.labels = labels[group] & (output | labels[everything() ^ group]);
      const size_t others = group & (group - 1);  // The first operand stays left, so no split comes up twice.
      for (size_t right = others; right != 0; right = (right - 1) & others) {
        const Product &a = products_[group ^ right], &b = products_[right];
        if (best.right != 0 && a.cost + b.cost >= best.cost) continue;
        const double cost = a.cost + b.cost + element_count(a.labels | b.labels, sizes);
        if (best.right == 0 || cost < best.cost) best = {best.labels, cost, right};
      }
    }
  }

  std::vector<Step> steps() const {
    std::vector<Step> result;
    add_steps(everything(), result);
    return result;
  }

 private:
  struct Product {
    LabelSet labels = 0;
    double cost = 0;
    size_t right = 0;  // The part of the group that is the right factor.
  };

  size_t everything() const { return products_.size() - 1; }

  // Appends the steps for a group, and returns the number of the term that holds its product.
  size_t add_steps(size_t group, std::vector<Step>& steps) const {
    const Product& product = products_[group];
    if (product.right == 0) return std::countr_zero(group);
    const Step step{add_steps(group ^ product.right, steps), add_steps(product.right, steps), product.labels};
    steps.push_back(step);
    return operand_count_ + steps.size() - 1;
  }

  size_t operand_count_;
  std::vector<Product> products_;
};

// Chooses the product that frees the most memory. Ties go to the cheapest. Outer products come last.
Step greedy_step(const std::vector<LabelSet>& terms, const std::vector<size_t>& unused, LabelSet output,
                 const Shape& sizes) {
  LabelSet once = 0, twice = 0, thrice = 0;
  for (const size_t term : unused) {
    thrice |= twice & terms[term];
    twice |= once & terms[term];
    once |= terms[term];
  }
  Step best{};
  std::optional<std::pair<double, double>> lowest;
  for (size_t i = 0; i < unused.size(); ++i) {
    for (size_t j = i + 1; j < unused.size(); ++j) {
      const LabelSet a = terms[unused[i]], b = terms[unused[j]];
      if ((a & b) == 0 && twice != 0) continue;
      const LabelSet kept = (a ^ b) | (a & b & (output | thrice));
      const std::pair score{element_count(kept, sizes) - element_count(a, sizes) - element_count(b, sizes),
                            element_count(a | b, sizes)};
      if (lowest && score >= *lowest) continue;
      lowest = score;
      best = {unused[i], unused[j], kept};
    }
  }
  return best;
}

std::vector<Step> greedy_order(std::vector<LabelSet> terms, LabelSet output, const Shape& sizes) {
  std::vector<size_t> unused(terms.size());
  std::iota(unused.begin(), unused.end(), 0);
  std::vector<Step> steps;
  while (unused.size() > 1) {
    const Step& step = steps.emplace_back(greedy_step(terms, unused, output, sizes));
    std::erase_if(unused, [&](size_t term) { return term == step.left || term == step.right; });
    unused.push_back(terms.size());
    terms.push_back(step.kept);
  }
  return steps;
}

// Chooses steps that take few multiplications. Each label must be in the output, or in at least two of the operands.
std::vector<Step> choose_order(const std::vector<LabelSet>& operands, LabelSet output, const Shape& sizes) {
  return operands.size() <= most_for_search ? Search(operands, output, sizes).steps()
                                            : greedy_order(operands, output, sizes);
}

// The products themselves.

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

  // The term's labels that are in `set`, ordered from the longest stride to the shortest. If their axes can be merged
  // without a copy at all, they can in this order.
  Shape in_memory_order(LabelSet set) const {
    Shape result;
    for (const int64_t axis : values.spec().axis_order()) {
      if (contains(set, labels[axis])) result.push_back(labels[axis]);
    }
    return result;
  }

  // The values, with one axis for each of the `separate` labels, and then one axis for each list of `merged` labels. A
  // label that the term lacks has size 1.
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

// Takes the diagonal wherever a label is repeated, which leaves one axis for each label.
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

// Multiplies elementwise and then sums. This serves outer products and batches of dot products, at which matmul is
// slow.
Term elementwise_product(const Term& a, const Term& b, LabelSet kept) {
  const Shape labels = followed_by(a.labels, b.in_memory_order(~set_of(a.labels)));
  const DType dtype = a.values.dtype(), wide = kept == set_of(labels) ? dtype : compute_dtype(dtype);
  return summed({a.arranged(labels).astype(wide) * b.arranged(labels).astype(wide), labels}, kept, dtype);
}

// If merging a term's `own` labels would need a copy, this moves the outer ones to `batch`, over which the other factor
// is broadcast. That pays only if the matrices stay large, since the other factor's gradient then has a matrix for each
// batch element.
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

// The equation with its labels numbered from 0. Axes of size 1 are removed, which takes care of broadcasting.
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

  // A label that occurs in only one operand, and not in the result, is summed over before any product.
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
    // The result tends to come out row-major if its last label is in the right factor.
    if (!output.empty() && contains(set_of(a.labels) & ~set_of(b.labels), output.back())) std::swap(a, b);
    terms.push_back(product(a, b, step.kept, sizes));
  }
  return reshape(terms.back().arranged(output), result.shape);
}

}  // namespace reel::contraction
