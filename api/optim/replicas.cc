#include "reel/optim/replicas.h"

#include <utility>

namespace reel::optim {
namespace {

constinit thread_local const Replicas* innermost = nullptr;

}  // namespace

ShardedGradients::ShardedGradients(const Replicas* replicas) : outer_(std::exchange(innermost, replicas)) {}

ShardedGradients::~ShardedGradients() { innermost = outer_; }

const Replicas* ShardedGradients::replicas() { return innermost; }

}  // namespace reel::optim
