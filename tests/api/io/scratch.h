// What the tests of the file formats share.
#pragma once

#include <filesystem>
#include <functional>
#include <source_location>
#include <string>
#include <string_view>

#include "reel/state.h"
#include "tests/api/files.h"

namespace reel::testing {

/// A fixture with one file, in a folder of its own.
struct Scratch {
  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "däta file";

  /// Makes `bytes` the file's contents.
  const std::filesystem::path& holding(const std::string& bytes) const;

  /// `load` throws an error that names the file and the reason, and allocates no tensor of over 128 bytes.
  void expect_refusal(const std::function<void()>& load, std::string_view reason,
                      std::source_location caller = std::source_location::current()) const;

  /// With a full disk, `save` throws and leaves the folder as it was. It must write more than 1000 bytes.
  void expect_survives_full_disk(const std::function<void()>& save) const;
};

/// A tensor of each dtype, and tensors that are 0-d, empty, transposed, broadcast, sliced and reversed.
StateDict awkward_tensors();

void expect_same(const StateDict& actual, const StateDict& expected);

}  // namespace reel::testing
