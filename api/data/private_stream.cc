#include "reel/data/private_stream.h"

#include "reel/core/tensor_memory.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"

namespace reel::data::detail {
namespace {

bool is_generator(const Variable& variable) { return variable.id() == random::state(variable.device()).id(); }

}  // namespace

Tensor PrivateStream::read(const Variable& variable) {
  if (!is_generator(variable)) return variable.value();
  if (!state_.defined()) state_ = tensor({static_cast<int64_t>(seed_), int64_t{0}}, DType::i64, variable.device());
  return make_alias(state_.to(variable.device()));
}

void PrivateStream::write(const Variable& variable, const Tensor& value) {
  if (!is_generator(variable)) return variable.assign(value);
  state_ = value;
}

}  // namespace reel::data::detail
