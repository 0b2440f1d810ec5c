// Nest: an expression that is computed at every position of a shape, and then stored, reduced or scattered. `emit`
// chooses its loops and its vectors, and writes its code.
#pragma once

#include <optional>
#include <vector>

#include "reel/code/builder.h"

namespace reel::code {

/// Where the elements of a tensor lie. In a Nest, it has a stride for each of the nest's axes.
struct Array {
  Pointer first = {};
  DType dtype = DType::f32;
  Strides strides = {};

  int64_t item_bytes() const { return static_cast<int64_t>(itemsize(dtype)); }
  friend bool operator==(const Array&, const Array&) = default;
};

/// One more axis of an array, on which the position is read from `indices`.
struct Lookup {
  Array indices;
  int64_t stride;
  int64_t size;
  bool wraps;
  Failure failure;
};

/// A part of a nest's expression. Its operands are earlier terms.
struct Term {
  enum class Kind : uint8_t {
    zero,
    load,
    apply,    ///< An elementwise op, or astype.
    mul_add,  ///< a * b + c, rounded once.
    pieces,   ///< The first operand whose end lies beyond the position on `axis`. The others are not computed.
  };

  Kind kind;
  DType dtype;
  InlineVector<size_t, 3> operands = {};
  const Op* op = nullptr;
  Array array = {};
  std::optional<Lookup> lookup = {};
  int64_t axis = 0;
  std::vector<int64_t> ends = {};
};

/// Where a term goes. No term may read that memory, except at the very position that is being written.
struct Result {
  size_t term;
  Array array;

  /// prim::add, multiply, maximum or minimum. With a lookup, it combines the term with what the array holds. Without
  /// one, it combines the terms along the reduced axes.
  const Op* combine = nullptr;
  std::optional<Lookup> lookup = {};

  bool reduces() const { return combine && !lookup; }
};

struct Nest {
  Shape shape;
  AxisSet reduced = {};
  std::vector<Term> terms = {};
  std::vector<Result> results = {};

  size_t add(Term term) {
    terms.push_back(std::move(term));
    return terms.size() - 1;
  }
  size_t add_load(const Array& array) { return add({.kind = Term::Kind::load, .dtype = array.dtype, .array = array}); }

  /// Whether a term is computed by a FormulaCall.
  bool is_call(const Term& term) const;
};

int64_t size_of(const Shape& shape);

/// Whether a tensor is so small that each of its elements is best kept in a scalar register.
bool is_tiny(const Shape& shape);

/// The nest's axes in the order in which its main input lies in memory, outermost first.
Shape memory_order(const Nest& nest);

/// Strides without gaps for the axes in `order`, except for those in `skipped`, whose stride is 0.
Strides dense_strides(const Shape& shape, const Shape& order, AxisSet skipped = {});

/// Whether the nest reads a large array across its rows. Transposing that array first is then faster.
bool reads_across_rows(const Nest& nest);

/// Sorts the axes into memory order, drops those of size 1, and merges neighbours that can be walked as one.
void simplify_axes(Nest& nest);

/// Writes the nest's code. A large nest outside any loop becomes a stage of its own, whose tasks run side by side. The
/// results do not depend on the number of threads.
void emit(Builder& builder, Nest nest);

/// Calls `f` on each of the nest's arrays.
void for_each_array(auto& nest, const auto& f) {
  const auto visit = [&](auto& user) {
    f(user.array);
    if (user.lookup) f(user.lookup->indices);
  };
  for (auto& term : nest.terms) {
    if (term.kind == Term::Kind::load) visit(term);
  }
  for (auto& result : nest.results) visit(result);
}

}  // namespace reel::code
