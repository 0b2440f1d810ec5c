// A CUDA graph as it is captured.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <set>
#include <vector>

#include "tests/gpu/emulator/emulator.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUgraphNode_st {
  CUgraph graph;
  std::function<void()> work;
  std::vector<CUgraphNode> after;
  size_t number;
  int64_t depth = 1;
};

struct CUgraph_st {
  CUgraphNode add(std::function<void()> work, const std::vector<CUgraphNode>& after) {
    CUgraphNode node = &nodes.emplace_back(this, std::move(work), after, nodes.size());
    for (CUgraphNode earlier : after) {
      if (earlier->graph != this) emulator::misuse("a node depends on one of another graph");
      if (std::ranges::count(after, earlier) > 1) emulator::misuse("a node depends on another twice");
      node->depth = std::max(node->depth, earlier->depth + 1);
    }
    return node;
  }

  /// The nodes on the longest path.
  int64_t depth() const { return nodes.empty() ? 0 : std::ranges::max(nodes, {}, &CUgraphNode_st::depth).depth; }

  /// Of the nodes that are ready, the last to be captured always goes first, so that a missing dependency shows.
  std::vector<std::function<void()>> in_worst_order() const {
    std::vector<std::vector<size_t>> followers(nodes.size());
    std::vector<size_t> waiting;
    std::set<size_t> ready;
    for (const CUgraphNode_st& node : nodes) {
      for (CUgraphNode earlier : node.after) followers[earlier->number].push_back(node.number);
      if (waiting.emplace_back(node.after.size()) == 0) ready.insert(node.number);
    }
    std::vector<std::function<void()>> order;
    while (!ready.empty()) {
      const size_t next = ready.extract(*ready.rbegin()).value();
      if (followers[next].empty() && std::ranges::count(ends, &nodes[next]) == 0) {
        emulator::misuse("a capture ended with work that it had not waited for");
      }
      order.push_back(nodes[next].work);
      for (const size_t follower : followers[next]) {
        if (--waiting[follower] == 0) ready.insert(follower);
      }
    }
    return order;
  }

  std::deque<CUgraphNode_st> nodes;
  std::vector<CUgraphNode> ends;  ///< What its stream would have waited for next.
  std::vector<CUstream> forks;    ///< The other streams that capture it.
};
// NOLINTEND(readability-identifier-naming)
