#include "reel/graph/trace.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "reel/autograd/journal.h"
#include "reel/autograd/lists.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/log.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/function.h"
#include "reel/graph/recheck.h"
#include "reel/graph/replay.h"

namespace reel::detail {
namespace {

struct Recording {
  graph::Closure closure;
  std::shared_ptr<const void> structure;
};

struct Entry {
  Entry(CallKey given_key, Recording recording)
      : key(std::move(given_key)),
        function(std::make_shared<graph::Function>(std::move(recording.closure))),
        structure(std::move(recording.structure)) {}

  bool lacks_origins() const { return !has_origins && graph::ops_are_checked(); }
  bool serves(const CallKey& given) const {
    return key == given && !function->changed_mode() && !function->moved_variable() && !lacks_origins();
  }

  // A tensor counts its departures once any graph has captured it.
  bool may_capture_any_of(graph::Arguments tensors) const {
    const auto is_captured = [](const Tensor* tensor) { return tensor->node().departures != 0; };
    return !function->closure().captures.empty() && std::ranges::any_of(tensors, is_captured);
  }

  CallKey key;
  std::shared_ptr<graph::Function> function;
  std::shared_ptr<const void> structure;
  graph::Recheck recheck{function->closure()};
  bool has_origins = inspection::op_checker() != nullptr;
};

// Copies the arguments before the user's function runs, since it may assign to them, or destroy them.
graph::Arguments held(ArgumentTensors& tensors) {
  tensors.keep_from(0);
  return tensors.list;
}

// Why a graph can serve only the call that traced it, if that is so.
std::optional<std::string> single_use(const graph::Closure& closure) {
  if (closure.initializes_variables) return "the previous call constructed a Variable";
  if (std::ranges::any_of(closure.captures, is_placeholder)) {
    return "the previous call captured a tensor of an enclosing trace";
  }
  return std::nullopt;
}

// A tensor that is passed several times gets one placeholder for all its positions.
std::vector<Tensor> with_repeats_of(const std::vector<Tensor>& tensors, std::vector<Tensor> placeholders) {
  std::unordered_map<const void*, size_t> first_place;
  for (size_t i = 0; i < tensors.size(); ++i) {
    placeholders[i] = placeholders[first_place.try_emplace(&tensors[i].node(), i).first->second];
  }
  return placeholders;
}

Recording record(const GraphCache::Body& body, graph::Arguments arguments) {
  const Holders::Uncounted uncounted;
  const std::vector<Tensor> tensors = graph::tensors_of(arguments);
  std::shared_ptr<const void> structure;
  graph::Closure closure = graph::trace_function(
      [&](std::vector<Tensor> placeholders) {
        FlatResults results = body(with_repeats_of(tensors, std::move(placeholders)));
        structure = std::move(results.structure);
        return joined({results.leaves});
      },
      tensors);
  return {std::move(closure), std::move(structure)};
}

[[noreturn]] void throw_changed(const std::string& difference, int64_t unchecked_calls) {
  fail(
      "trace: a C++ value that the function captures has changed since it was traced: {}.{} Pass the value as an "
      "argument, or keep it in a Variable. If the graph should ignore such changes, trace with {{.recheck = false}}",
      difference,
      unchecked_calls > 0 ? message(" Up to {} earlier calls have used the old value.", unchecked_calls) : "");
}

template <class T>
void require_close(const std::string& what, const Tensor& traced, const Tensor& eager, double tolerance) {
  const std::vector<T> a = traced.to_vector<T>(), b = eager.to_vector<T>();
  double scale = 1;
  for (const T value : b) scale = std::isfinite(value) ? std::max(scale, std::abs(static_cast<double>(value))) : scale;
  for (size_t i = 0; i < a.size(); ++i) {
    const bool close = std::is_floating_point_v<T> &&
                       std::abs(static_cast<double>(a[i]) - static_cast<double>(b[i])) <= tolerance * scale;
    if (a[i] == b[i] || close || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    fail(
        "trace: verify: element {} of {} ({}) is {} in the graph, but {} in eager code. A C++ value that the function "
        "captures is frozen when it is traced; pass it as an argument, or keep it in a Variable",
        i, what, traced.spec(), a[i], b[i]);
  }
}

void require_same(const std::string& what, const Tensor& traced, const Tensor& eager, double tolerance) {
  if (traced.shape() != eager.shape() || traced.dtype() != eager.dtype()) {
    fail("trace: verify: {} is {} in the graph, but {} in eager code", what, traced.spec(), eager.spec());
  }
  if (is_unsigned_integer(traced.dtype())) return require_close<uint64_t>(what, traced, eager, 0);
  if (!is_floating(traced.dtype())) return require_close<int64_t>(what, traced, eager, 0);
  require_close<double>(what, traced, eager, is_half(traced.dtype()) ? std::max(tolerance, 0x1p-7) : tolerance);
}

// The `verify` option. Calls `function`, and then `eager` from the same state. If a result or a Variable differs, it
// restores the Variables and throws. Otherwise it leaves them as `function` did, and returns that call's results.
[[gnu::noinline]] Tensors call_and_verify(graph::Function& function, const GraphCache::Body& eager,
                                          graph::Arguments arguments, double tolerance) {
  const graph::Closure& closure = function.closure();
  const std::vector<Tensor> before(closure.variables.begin(), closure.variables.end());
  Tensors results = function.call(arguments);
  std::vector<Tensor> after(closure.variables.begin(), closure.variables.end());
  for (size_t i = 0; i < closure.written; ++i) closure.variables[i].assign(before[i]);
  for (const auto& [mode, value] : closure.modes_read) {
    if (mode.scope_depth() == 0) mode.set(value);
  }

  Journal journal;
  try {
    for (const Variable& variable : closure.variables) journal.note(variable);
    const Tensors expected = eager(graph::tensors_of(arguments)).leaves;
    if (expected.size() != results.size()) {
      fail("trace: verify: there are {} results in the graph, but {} in eager code", results.size(), expected.size());
    }
    for (size_t i = 0; i < results.size(); ++i)
      require_same(message("result {}", i), results[i], expected[i], tolerance);
    for (size_t i = 0; i < journal.before.size(); ++i) {
      const auto& [variable, old] = journal.before[i];
      require_same(message("Variable {}", i), i < after.size() ? after[i] : old, variable, tolerance);
    }
  } catch (...) {
    journal.roll_back();
    throw;
  }
  journal.roll_back();
  for (size_t i = 0; i < closure.written; ++i) closure.variables[i].assign(after[i]);
  return results;
}

}  // namespace

class GraphCache::State {
 public:
  explicit State(const TraceOptions& given) : options(given) {}

  struct Found {
    std::shared_ptr<Entry> entry;
    bool was_rechecked = false;
  };

  // `is_handed_out` means that the graph goes to the user, or into an enclosing trace. Such a graph is always rechecked
  // first.
  Found find_or_trace(const CallKey& key, ArgumentTensors& tensors, const Body& body, bool is_handed_out) {
    const std::scoped_lock lock(mutex);
    auto found = entries.begin();
    while (found != entries.end() && !(*found)->serves(key)) ++found;
    if (found == entries.end()) return trace_anew(key, held(tensors), body);
    if (found != entries.begin()) entries.splice(entries.begin(), entries, found);
    if (options.verify) held(tensors);
    if (options.verify || !options.recheck) return {*found};
    // A recheck counts the handles of captured tensors, so those must be as many in every call.
    const bool passes_a_capture = (*found)->may_capture_any_of(tensors.list);
    if (passes_a_capture) held(tensors);
    if (!is_handed_out && !(*found)->recheck.is_due()) return {*found};
    return recheck(*found, key, passes_a_capture ? graph::Arguments(tensors.list) : held(tensors), body);
  }

  const TraceOptions options;
  std::recursive_mutex mutex;                 // A function may call itself with other arguments.
  std::list<std::shared_ptr<Entry>> entries;  // The most recently used first.
  int64_t trace_count = 0;
  std::string reason;

 private:
  [[gnu::noinline]] Found trace_anew(const CallKey& key, graph::Arguments tensors, const Body& body) {
    std::string why = trace_count > 0 ? explain(key) : "";
    return {add(key, record(body, tensors), std::move(why))};
  }

  std::shared_ptr<Entry> add(const CallKey& key, Recording recording, std::string why) {
    auto entry = std::make_shared<Entry>(key, std::move(recording));
    reason = std::move(why);
    if (std::cmp_equal(trace_count++, options.max_graphs)) {
      logging::warn(
          message("a traced function has been traced {} times, and keeps only {} graphs: {}. Pad to a few "
                  "shapes, pass what changes as tensor arguments, or raise max_graphs",
                  trace_count, options.max_graphs, reason));
    }
    unkept_ = single_use(entry->function->closure());
    if (!unkept_) entries.push_front(entry);
    if (entries.size() > options.max_graphs) entries.pop_back();
    return entry;
  }

  // A replaced tensor or Variable is noticed before any call uses the old one, so the new graph simply takes over. Any
  // other change is an error, even beside a replacement, because the calls since the last check may have missed it.
  [[gnu::noinline]] Found recheck(std::shared_ptr<Entry> entry, const CallKey& key, graph::Arguments tensors,
                                  const Body& body) {
    const auto start = graph::Recheck::Clock::now();
    {
      const Holders::Uncounted uncounted;
      const auto suspects = entry->recheck.suspects();  // Read now: running the function may drop handles.
      Recording again = record(body, tensors);
      std::optional<std::string> why = entry->recheck.replaced(suspects, again.closure);
      if (!why && single_use(again.closure)) why = "it uses a new Variable, or a tensor of an enclosing trace";
      const graph::Closure& before = entry->function->closure();
      const int64_t unchecked_calls = entry->recheck.unchecked_calls();
      const auto compare = why ? graph::difference_beside_replacements : graph::first_difference;
      const auto difference = why && unchecked_calls == 0 ? std::nullopt : compare(before, again.closure);
      if (why || difference) entries.remove(entry);
      if (difference) {
        unkept_ = "a C++ value that it captures changed";
        throw_changed(*difference, unchecked_calls);
      }
      if (why) return {add(key, std::move(again), std::move(*why))};
    }
    entry->recheck.passed(graph::Recheck::Clock::now() - start);
    return {std::move(entry), true};
  }

  std::string explain(const CallKey& key) const {
    if (unkept_) return *unkept_;
    for (const std::shared_ptr<Entry>& entry : entries) {
      if (entry->key != key) continue;
      if (const Variable* moved = entry->function->moved_variable()) {
        return message("a Variable was moved or converted to {} on {}", moved->spec(), moved->device());
      }
      if (entry->lacks_origins()) return "the NaN guard was switched on";
      if (const auto* mode = entry->function->changed_mode()) {
        return message("the mode '{}' changed from {} to {}", mode->first.name(), mode->second, mode->first.get());
      }
    }
    return entries.empty() ? "no graph was kept" : key.difference_from(entries.front()->key);
  }

  std::optional<std::string> unkept_;  // Why the last graph was not kept.
};

GraphCache::GraphCache(const TraceOptions& options) : state_(std::make_shared<State>(options)) {
  if (options.max_graphs == 0) fail("trace: max_graphs must be at least 1");
  if (std::isnan(options.tolerance) || options.tolerance < 0) {
    fail("trace: the tolerance is {}, but must be at least 0", options.tolerance);
  }
}

FlatResults GraphCache::call(const CallKey& key, ArgumentTensors& tensors, const Body& body) const {
  using Clock = graph::Recheck::Clock;
  auto [entry, was_rechecked] = state_->find_or_trace(key, tensors, body, graph::is_tracing());
  graph::Function& function = *entry->function;
  const graph::Closure& closure = function.closure();
  const bool verify = state_->options.verify && !closure.initializes_variables && !Interceptor::any_keeps_ops();
  const Clock::time_point start = was_rechecked ? Clock::now() : Clock::time_point();
  FlatResults results{verify ? call_and_verify(function, body, tensors.list, state_->options.tolerance)
                             : function.call(tensors.list)};
  if (was_rechecked) [[unlikely]] {
    const Clock::duration replay = Clock::now() - start;
    const std::scoped_lock lock(state_->mutex);
    entry->recheck.replayed(replay);
  }
  for (const auto& [mode, value] : closure.modes_written) mode.set(value);
  const void* const structure = entry->structure.get();
  results.structure = {std::move(entry), structure};
  return results;
}

GraphFunction GraphCache::graph(const CallKey& key, ArgumentTensors& tensors, const Body& body) const {
  const auto function = state_->find_or_trace(key, tensors, body, true).entry->function;
  if (function->closure().initializes_variables) {
    fail(
        "graph: the function constructs Variables in its first call, which have no values yet; call it once before "
        "asking for its graph");
  }
  return GraphFunction(function);
}

int64_t GraphCache::trace_count() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->trace_count;
}

size_t GraphCache::graph_count() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->entries.size();
}

std::string GraphCache::retrace_reason() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->reason;
}

}  // namespace reel::detail
