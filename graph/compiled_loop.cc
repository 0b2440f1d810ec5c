#include "reel/graph/compiled_loop.h"

#include <algorithm>
#include <utility>

#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"

namespace reel::graph {
namespace {

bool is_placed(const CompiledLoop::Options& options, size_t carry) {
  return !options.placed.empty() && options.placed[carry];
}

}  // namespace

std::vector<CompiledLoop::Line> CompiledLoop::find_lines(const Graph& body, const Options& options) {
  const std::span<const Value> after = std::span(body.outputs).subspan(options.ys);
  const std::span<const Value> before = std::span(body.inputs).subspan(options.xs, after.size());
  std::vector<Line> lines;
  std::vector<bool> listed(after.size());
  for (size_t head = 0; options.knows_length && head < after.size(); ++head) {
    if (std::ranges::count(before, after[head]) > 0) continue;
    Line& line = lines.emplace_back();
    for (size_t next = head; next < after.size() && (next == head || !is_placed(options, next));) {
      listed[line.carries.emplace_back(next)] = true;
      next = std::ranges::find(after, before[next]) - after.begin();
    }
  }
  for (size_t carry = 0; carry < after.size(); ++carry) {
    if (!listed[carry]) lines.push_back({{carry}});
  }
  return lines;
}

CompiledLoop::CompiledLoop(Graph body, const Options& options)
    : xs_(options.xs), ys_(options.ys), input_count_(body.inputs.size()), lines_(find_lines(body, options)) {
  const std::vector<Value> carries(body.outputs.begin() + static_cast<ptrdiff_t>(ys_), body.outputs.end());
  for (const TensorSpec& spec : specs_of(body, carries)) copies_.push_back(copy_step(spec, spec));
  slots_.resize(carries.size());
  in_place_.resize(carries.size());

  Overlay overlay{.kind = Overlay::Kind::carries, .listed = std::vector<std::optional<size_t>>(ys_)};
  body.outputs.resize(ys_);
  for (const Line& line : lines_) {
    const size_t head = line.carries[0];
    slots_[head] = body.outputs.size();
    body.outputs.push_back(carries[head]);
    in_place_[head] = line.carries.size() == 1 && !is_placed(options, head);
    overlay.listed.push_back(in_place_[head] ? std::optional(xs_ + head) : std::nullopt);
  }
  prune(body);
  std::vector<size_t> apart;
  body_ = compile(body, overlay, &apart);
  for (const size_t output : apart) in_place_[lines_[output - ys_].carries[0]] = false;

  for (Line& line : lines_) {
    const size_t head = line.carries[0];
    if (in_place_[head] || is_placed(options, head)) continue;
    line.spare = reserve_scratch(spare_bytes_, body.values[carries[head]].bytes());
  }
}

void* CompiledLoop::in_ring(const Frame& frame, const Line& line, size_t turn) {
  return turn < line.carries.size() ? frame.homes[line.carries[turn]] : frame.scratch + line.spare.value_or(0);
}

// The turns count down to 0, so the last step writes to the home of the head, the one before it to the home of the
// second carry, and so on.
CompiledLoop::Frame CompiledLoop::start(const void* const* inputs, void* const* homes, void* scratch,
                                        size_t length) const {
  Frame frame{.homes = homes, .scratch = static_cast<std::byte*>(scratch)};
  for (const void* input : std::span(inputs, input_count_)) frame.inputs.push_back(input);
  frame.outputs.resize(ys_);
  for (const Line& line : lines_) {
    const size_t turn = line.spare ? (length + line.carries.size()) % (line.carries.size() + 1) : 0;
    frame.outputs.push_back(in_ring(frame, line, frame.turns.emplace_back(turn)));
  }
  return frame;
}

void CompiledLoop::move(Frame& frame, size_t carry, void* address) const {
  const void* source = std::exchange(frame.inputs[xs_ + carry], address);
  if (source != address) copies_[carry].run({&source, &address, nullptr});
}

void CompiledLoop::advance(Frame& frame) const {
  const void** const carries = frame.inputs.data() + xs_;
  for (size_t i = 0; i < lines_.size(); ++i) {
    const Line& line = lines_[i];
    const void* passed = frame.outputs[ys_ + i];
    for (const size_t carry : line.carries) std::swap(passed, carries[carry]);
    if (!line.spare) continue;
    size_t& turn = frame.turns[i];
    turn = turn == 0 ? line.carries.size() : turn - 1;
    frame.outputs[ys_ + i] = in_ring(frame, line, turn);
  }
}

void CompiledLoop::settle(Frame frame) const {
  for (size_t carry = 0; carry < copies_.size(); ++carry) move(frame, carry, frame.homes[carry]);
}

}  // namespace reel::graph
