#include "reel/graph/control_flow.h"

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/replay.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel::detail {
namespace {

using Span = std::span<const Tensor>;

Tensor as_predicate(std::string_view caller, const Tensor& predicate) {
  if (predicate.size() != 1) {
    fail("{}: the condition is {}, but must have one element; reduce it with all or any", caller, predicate.spec());
  }
  return reshape(predicate.astype(DType::boolean), {});
}

// Whether C++ cannot branch on the predicate: in a trace, or if it differs between the examples of a vmap.
bool is_unknown(const Tensor& predicate) { return graph::is_tracing() || is_placeholder(predicate); }

// Eager control flow may return a tensor that is older than a tape. The tape must treat that tensor as a new result, as
// it would treat the result of the traced op.
std::vector<Tensor> announced(std::vector<Tensor> results) {
  for (const Tensor& result : results) Interceptor::announce_constant(result);
  return results;
}

// An eager loop follows the same rule as a traced loop, so that the same code works in both.
void require_unchanged(std::string_view caller, Span before, Span after) {
  graph::require_alike(caller, "the body changes a carry", specs_of(before), specs_of(after));
}

int64_t scan_length(Span xs, std::optional<int64_t> length) {
  for (const Tensor& x : xs) {
    if (x.ndim() == 0) fail("scan: cannot scan over {}, which has no axes", x.spec());
    if (x.shape()[0] != length.value_or(x.shape()[0])) {
      fail("scan: {} does not have {} rows", x.spec(), length.value_or(0));
    }
    length = x.shape()[0];
  }
  if (!length) fail("scan: there is nothing to scan over, so the option `length` must be given");
  if (*length < 0) fail("scan: the length is {}, but must be at least 0", *length);
  return *length;
}

std::vector<Tensor> mapped(Span tensors, const auto& f) {
  std::vector<Tensor> results;
  for (const Tensor& tensor : tensors) results.push_back(f(tensor));
  return results;
}

std::vector<Tensor> eager_scan(const FlatFunction& body, Span xs, std::vector<Tensor> carries, int64_t length,
                               bool reverse) {
  std::vector<std::vector<Tensor>> rows;
  for (int64_t step = 0; step < length; ++step) {
    const int64_t t = reverse ? length - 1 - step : step;
    std::vector<Tensor> results = body(joined({mapped(xs, [&](const Tensor& x) { return x[t]; }), carries}));
    const size_t ys = results.size() - carries.size();
    rows.resize(ys);
    require_unchanged("scan", carries, Span(results).subspan(ys));
    carries = joined({Span(results).subspan(ys)});
    for (size_t i = 0; i < ys; ++i) rows[i].push_back(std::move(results[i]));
  }
  std::vector<Tensor> ys;
  ys.reserve(rows.size());
  for (std::vector<Tensor>& row : rows) {
    if (reverse) std::ranges::reverse(row);
    ys.push_back(stack(row));
  }
  return joined({ys, carries});
}

// An outer scan over segments, each of which is an inner scan. A gradient saves the carries of the outer scan, and
// those of one segment at a time. The steps that do not fill a whole segment run as a separate scan.
std::vector<Tensor> checkpointed_scan(const FlatFunction& body, Span xs, const std::vector<Tensor>& carries,
                                      int64_t length, const ScanOptions& options) {
  const int64_t segment = options.checkpoint_every;
  const int64_t rest = length % segment;
  const Slice whole = options.reverse ? Slice(rest, length) : Slice(0, length - rest);
  const Slice remaining = options.reverse ? Slice(0, rest) : Slice(length - rest, length);

  // The body is traced once. Its graph then serves both the segments and the remaining steps.
  const graph::Closure closure =
      graph::trace_bodies(graph::scan_op, {&body, 1}, joined({graph::first_rows(xs), carries}));
  const FlatFunction step = [&](std::vector<Tensor> arguments) {
    return closure.apply(std::move(arguments),
                         [&](const auto& inputs) { return graph::interpret(closure.graphs[0], inputs); });
  };
  const auto run_segment = [&](const std::vector<Tensor>& arguments) {
    return graph::traced_scan(joined({Span(arguments).first(xs.size())}), joined({Span(arguments).subspan(xs.size())}),
                              segment, options.reverse, step);
  };
  const auto in_segments = [&](const Tensor& x) {
    Shape shape = x.shape();
    shape[0] = segment;
    shape.insert(shape.begin(), length / segment);
    return reshape(x[whole], shape);
  };

  std::vector<Tensor> results =
      graph::traced_scan(mapped(xs, in_segments), carries, length / segment, options.reverse, run_segment);
  const size_t ys = results.size() - carries.size();
  for (size_t i = 0; i < ys; ++i) results[i] = flatten(results[i], 0, 1);
  if (rest == 0) return results;

  std::vector<Tensor> last = graph::traced_scan(mapped(xs, [&](const Tensor& x) { return x[remaining]; }),
                                                joined({Span(results).subspan(ys)}), rest, options.reverse, step);
  for (size_t i = 0; i < ys; ++i) {
    last[i] = options.reverse ? concat({last[i], results[i]}) : concat({results[i], last[i]});
  }
  return last;
}

}  // namespace

std::vector<Tensor> flat_cond(const Tensor& predicate, const FlatFunction& if_true, const FlatFunction& if_false) {
  const Tensor choice = as_predicate("cond", predicate);
  if (is_unknown(choice)) return graph::traced_cond(choice, if_true, if_false);
  return announced((choice.item<bool>() ? if_true : if_false)({}));
}

std::vector<Tensor> flat_while(const FlatPredicate& goes_on, const FlatFunction& body, std::vector<Tensor> carries) {
  // The loop passes the condition along as its first carry.
  const auto with_condition = [&](const std::vector<Tensor>& values) {
    const Tensor condition = as_predicate("while_loop", goes_on(values));
    return joined({{&condition, 1}, values});
  };
  const FlatFunction step = [&](std::vector<Tensor> values) {
    values.erase(values.begin());
    const std::vector<Tensor> next = body(values);
    require_unchanged("while_loop", values, next);
    return with_condition(next);
  };
  carries = with_condition(carries);
  while (!is_unknown(carries[0]) && carries[0].item<bool>()) carries = step(std::move(carries));
  if (is_unknown(carries[0])) carries = graph::traced_while(std::move(carries), step);
  carries.erase(carries.begin());
  return announced(std::move(carries));
}

std::vector<Tensor> flat_scan(const FlatFunction& body, const std::vector<Tensor>& xs,
                              const std::vector<Tensor>& carries, const ScanOptions& options) {
  const int64_t length = scan_length(xs, options.length);
  if (options.checkpoint_every < 0) {
    fail("scan: checkpoint_every is {}, but must be at least 0", options.checkpoint_every);
  }
  if (options.checkpoint_every > 1 && options.checkpoint_every < length) {
    return checkpointed_scan(body, xs, carries, length, options);
  }
  // With no step to run, only a trace can tell the shapes of the ys.
  if (graph::is_tracing() || length == 0 || options.checkpoint_every > 0) {
    return graph::traced_scan(xs, carries, length, options.reverse, body);
  }
  return announced(eager_scan(body, xs, carries, length, options.reverse));
}

void throw_changed_structure(const char* caller) {
  fail(
      "{}: a carry or a result must keep the same structure, keys and plain values; use a tensor for a value that "
      "changes",
      caller);
}

}  // namespace reel::detail
