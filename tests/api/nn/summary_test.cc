// The table of a model's parts.
#include "reel/nn/summary.h"

#include <catch2/catch_test_macros.hpp>
#include <sstream>

#include "tests/api/nn/tied.h"

namespace reel::testing {
namespace {

TEST_CASE("the summary counts each Variable once") {
  const Tied model;
  model.norms[0].freeze();
  const nn::Summary summary = nn::summary(model);
  CHECK(summary.trainable.elements == 2000);
  CHECK(summary.frozen.bytes == 24);
  CHECK(summary.buffers.bytes == 32);
  CHECK((std::ostringstream() << summary).str() ==
        "part                     shape        elements\n"
        "----------------------------------------------\n"
        "table                                    1,500\n"
        "  weight                 f32[500, 3]     1,500\n"
        "norms                                       13\n"
        "  0                                         13\n"
        "    weight               f32[3]              3  frozen\n"
        "    bias                 f32[3]              3  frozen\n"
        "    running_mean         f32[3]              3  buffer\n"
        "    running_var          f32[3]              3  buffer\n"
        "    num_batches_tracked  i64[]               1  buffer\n"
        "head                                       500\n"
        "  weight                 f32[500, 3]         0  tied to table.weight\n"
        "  bias                   f32[500]          500\n"
        "----------------------------------------------\n"
        "trainable                                2,000  7.8 KiB\n"
        "frozen                                       6  24 B\n"
        "buffers                                      7  32 B\n"
        "total                                    2,013  7.9 KiB\n");
  model.freeze(false);
  CHECK(nn::summary(model).trainable.elements == 2006);
}

}  // namespace
}  // namespace reel::testing
