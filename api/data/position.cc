#include "reel/data/position.h"

#include "reel/core/fail.h"
#include "reel/data/order.h"
#include "reel/ops/creation.h"

namespace reel::data::detail {
namespace {

// What keeps the two from having one order of the examples, or nothing.
std::string difference_in_order(const EpochLayout& saved, const EpochLayout& wanted) {
  if (saved.examples != wanted.examples) return message("{} examples, not {}", saved.examples, wanted.examples);
  if (saved.shuffle != wanted.shuffle) return message("shuffle = {}", saved.shuffle != 0);
  if (saved.grouping == wanted.grouping) return {};
  return "other groups by length, which depend on group_by_length, buckets, batch_size and drop_last";
}

}  // namespace

EpochLayout EpochLayout::of(int64_t examples, const LoaderOptions& options) {
  return {examples, options.batch_size, options.drop_last ? 1 : 0, options.shuffle ? 1 : 0, grouping_digest(options)};
}

EpochLayout EpochLayout::from_tensor(const Tensor& fields) {
  const std::vector<int64_t> field = fields.to_vector<int64_t>();
  return {field[0], field[1], field[2], field[3], field[4], field[5]};
}

Tensor EpochLayout::to_tensor() const {
  return from_vector(std::vector{examples, batch_size, drop_last, shuffle, grouping, shift}, {-1}, Device::cpu());
}

int64_t EpochLayout::batch_count() const {
  const int64_t rest = examples - shift;
  return rest / batch_size + (drop_last == 0 && rest % batch_size != 0 ? 1 : 0);
}

void require_valid(const Position& position) {
  const auto& [batch, layout] = position;
  if (layout.shift < 0 || layout.shift >= layout.batch_size || layout.shift > layout.examples ||
      (layout.shift > 0 && layout.grouping != 0)) {
    fail("Loader: its epoch_layout is damaged; call seek to give it a position");
  }
  if (batch < 0 || batch > layout.batch_count()) {
    fail("Loader: there is no batch {}, since the epoch has {} batches of {}", batch, layout.batch_count(),
         layout.batch_size);
  }
}

Position translated(const Position& saved, const EpochLayout& wanted) {
  const EpochLayout& layout = saved.layout.batch_size == 0 ? wanted : saved.layout;
  require_valid({saved.batch, layout});
  if (saved.batch == 0 && layout.shift == 0) return {0, wanted};
  if (saved.batch == layout.batch_count()) return {wanted.batch_count(), wanted};
  if (const std::string difference = difference_in_order(layout, wanted); !difference.empty()) {
    fail(
        "Loader: its position was saved within an epoch that had {}, so it cannot go on from there; build the loader "
        "as before, or start the next epoch with seek(epoch() + 1)",
        difference);
  }
  const int64_t example = saved.batch * layout.batch_size + layout.shift;
  Position position{example / wanted.batch_size, wanted};
  position.layout.shift = example % wanted.batch_size;
  return position;
}

}  // namespace reel::data::detail
