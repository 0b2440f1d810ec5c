// CompiledLoop: a loop's compiled body, and the memory that its carries move through, so that no step copies them.
//
// Each carry has a home, where it ends up. If the body can update the carry in place, the carry stays at home.
// Otherwise it alternates between its home and a spare buffer. The first step reads the initial values where they are.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "reel/graph/schedule.h"

namespace reel::graph {

class CompiledLoop {
 public:
  struct Options {
    size_t xs = 0;  ///< The body's inputs before the carries.
    size_t ys = 0;  ///< The body's outputs before the carries.

    /// The carries that go to a new place in each step, such as a row of their history; see `place`.
    std::vector<bool> placed = {};

    /// Whether `start` is told the true number of steps. A carry that only takes the old value of another carry, as in
    /// (previous, current) -> (current, next), then takes over that carry's memory.
    bool knows_length = false;
  };

  /// The addresses for the next step. The caller fills in those of the xs and the ys.
  struct Frame {
    InlineVector<const void*, 16> inputs;
    InlineVector<void*, 16> outputs;
    InlineVector<size_t, 16> turns;  ///< For each line, where in its ring the step writes.
    void* const* homes;
    std::byte* scratch;
  };

  CompiledLoop(Graph body, const Options& options);

  size_t scratch_bytes() const { return spare_bytes_ + body_.scratch_bytes; }

  /// Whether the carry's initial value may be at its home, and is then updated there.
  bool is_in_place(size_t carry) const { return in_place_[carry]; }

  /// Whether any carry has a spare buffer.
  bool alternates() const { return spare_bytes_ > 0; }

  /// The frame of the first step. After `length` steps, the carries that are not placed are at home.
  Frame start(const void* const* inputs, void* const* homes, void* scratch, size_t length) const;

  /// Copies a carry to `address`, from where the next step reads it.
  void move(Frame& frame, size_t carry, void* address) const;

  /// Makes the next step write a placed carry to `address`.
  void place(Frame& frame, size_t carry, void* address) const { frame.outputs[slots_[carry]] = address; }

  void run(const Frame& frame) const {
    body_.run({frame.inputs.data(), frame.outputs.data(), frame.scratch + spare_bytes_});
  }

  /// Turns a step's frame into the next step's.
  void advance(Frame& frame) const;

  /// Copies each carry to its home, unless it is there.
  void settle(Frame frame) const;

 private:
  // A carry that the body computes, followed by the carries that take its older values. If it has a spare buffer, the
  // steps write in turn to a ring of all their homes and that buffer.
  struct Line {
    InlineVector<size_t, 2> carries;
    std::optional<size_t> spare = {};  // Its offset in the scratch memory.
  };

  static std::vector<Line> find_lines(const Graph& body, const Options& options);
  static void* in_ring(const Frame& frame, const Line& line, size_t turn);

  size_t xs_, ys_, input_count_;
  std::vector<Line> lines_;     // In the order of the compiled body's outputs.
  std::vector<size_t> slots_;   // For each carry that the body computes, its position among those outputs.
  std::vector<bool> in_place_;  // For each carry, as are the copies.
  std::vector<Kernel> copies_;
  size_t spare_bytes_ = 0;
  Kernel body_;
};

}  // namespace reel::graph
