// A small training run with every kind of state: weights, moments, a schedule, dropout and a shuffled loader.
#pragma once

#include <filesystem>

namespace reel::testing {

/// Starts from the checkpoint `from`, unless that is empty, takes the steps, and saves the checkpoint `to`.
void train(const std::filesystem::path& from, int steps, bool traced, const std::filesystem::path& to);

}  // namespace reel::testing
