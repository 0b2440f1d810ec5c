// Joining examples into a batch, with the padding that gives it one of a few shapes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "reel/data/example.h"
#include "reel/data/loader_options.h"

namespace reel::data::detail {

/// The length to which a Sequence is padded. Throws if no bucket holds it.
int64_t bucket_for(int64_t length, const LoaderOptions& options);

/// The rows of a field, filled up to a whole batch if the options ask for that.
Tensor with_all_rows(const Tensor& rows, size_t field, const LoaderOptions& options);

/// The batch's tensors. `indices` names the examples in errors.
std::vector<Tensor> collate(const std::vector<Example>& examples, const std::vector<int64_t>& indices,
                            const LoaderOptions& options);

/// Throws if the options have padding values for more fields than there are.
void require_fields(size_t count, const LoaderOptions& options);

}  // namespace reel::data::detail
