#include "reel/graph/trace.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/log.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/function.h"
#include "reel/graph/verify.h"

namespace reel::detail {
namespace {

struct Entry {
  CallKey key;
  std::shared_ptr<graph::Function> function;
  std::shared_ptr<const void> structure;
  bool has_origins = inspection::op_checker() != nullptr;

  bool lacks_origins() const { return !has_origins && inspection::op_checker(); }
};

// Why a graph can serve only the call that traced it, if that is so.
std::optional<std::string> single_use(const graph::Closure& closure) {
  if (closure.initializes_variables) return "the previous call constructed a Variable";
  if (std::ranges::any_of(closure.captures, is_placeholder)) {
    return "the previous call captured a tensor of an enclosing trace";
  }
  return std::nullopt;
}

// One placeholder stands for a tensor in all of its places.
std::vector<Tensor> with_repeats_of(const std::vector<Tensor>& tensors, std::vector<Tensor> placeholders) {
  std::unordered_map<const void*, size_t> first_place;
  for (size_t i = 0; i < tensors.size(); ++i) {
    placeholders[i] = placeholders[first_place.try_emplace(&tensors[i].node(), i).first->second];
  }
  return placeholders;
}

}  // namespace

class GraphCache::State {
 public:
  explicit State(const TraceOptions& given) : options(given) {}

  // Gives the function, and the structure of its results.
  auto find_or_trace(CallKey key, const std::vector<Tensor>& tensors, const Body& body) {
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find_if(entries, [&](const Entry& entry) {
      return entry.key == key && !entry.function->changed_mode() && !entry.function->moved_variable() &&
             !entry.lacks_origins();
    });
    if (found != entries.end()) {
      entries.splice(entries.begin(), entries, found);
      return std::pair{found->function, found->structure};
    }
    Entry entry = trace(std::move(key), tensors, body);
    const std::pair result{entry.function, entry.structure};
    unkept_ = single_use(entry.function->closure());
    if (!unkept_) entries.push_front(std::move(entry));
    if (entries.size() > options.max_graphs) entries.pop_back();
    return result;
  }

  const TraceOptions options;
  std::recursive_mutex mutex;  // A function may call itself with other arguments.
  std::list<Entry> entries;    // The most recently used first.
  int64_t trace_count = 0;
  std::string reason;

 private:
  Entry trace(CallKey key, const std::vector<Tensor>& tensors, const Body& body) {
    std::string why = trace_count > 0 ? explain(key) : "";
    std::shared_ptr<const void> structure;
    graph::Closure closure = graph::trace_function(
        [&](std::vector<Tensor> placeholders) {
          FlatResults results = body(with_repeats_of(tensors, std::move(placeholders)));
          structure = std::move(results.structure);
          return std::move(results.leaves);
        },
        tensors);
    reason = std::move(why);
    if (std::cmp_equal(trace_count++, options.max_graphs)) {
      logging::warn(
          message("a traced function has been traced {} times, and keeps only {} graphs: {}. Pad to a few "
                  "shapes, pass changing numbers as tensors, or raise max_graphs",
                  trace_count, options.max_graphs, reason));
    }
    return {std::move(key), std::make_shared<graph::Function>(std::move(closure)), std::move(structure)};
  }

  std::string explain(const CallKey& key) const {
    if (unkept_) return *unkept_;
    for (const Entry& entry : entries) {
      if (const Variable* moved = entry.function->moved_variable(); moved && entry.key == key) {
        return message("a Variable of {} moved to {}", moved->spec(), moved->device());
      }
      if (entry.key == key && entry.lacks_origins()) return "the NaN guard was switched on";
      const auto* mode = entry.key == key ? entry.function->changed_mode() : nullptr;
      if (mode) {
        return message("the mode '{}' changed from {} to {}", mode->first.name(), mode->second, mode->first.get());
      }
    }
    return key.difference_from(entries.front().key);
  }

  std::optional<std::string> unkept_;  // Why the last graph was not kept.
};

GraphCache::GraphCache(const TraceOptions& options) : state_(std::make_shared<State>(options)) {
  if (options.max_graphs == 0) fail("trace: max_graphs must be at least 1");
  if (std::isnan(options.tolerance) || options.tolerance < 0) {
    fail("trace: the tolerance is {}, but must be at least 0", options.tolerance);
  }
}

FlatResults GraphCache::call(CallKey key, const std::vector<Tensor>& tensors, const Body& body) const {
  const auto [function, structure] = state_->find_or_trace(std::move(key), tensors, body);
  const graph::Closure& closure = function->closure();
  const bool verify = state_->options.verify && !closure.initializes_variables && !Interceptor::any_keeps_ops();
  const auto eager = [&](std::vector<Tensor> arguments) { return body(std::move(arguments)).leaves; };
  std::vector<Tensor> leaves =
      verify ? graph::call_and_verify(*function, eager, tensors, state_->options.tolerance) : function->call(tensors);
  for (const auto& [mode, value] : closure.modes_written) mode.set(value);
  return {std::move(leaves), structure};
}

GraphFunction GraphCache::graph(CallKey key, const std::vector<Tensor>& tensors, const Body& body) const {
  const auto [function, structure] = state_->find_or_trace(std::move(key), tensors, body);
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
