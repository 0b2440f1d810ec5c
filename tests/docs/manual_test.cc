// The code in the README and the manual must run, print what its page shows, and do what its page says.

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "reel/core/default_device.h"
#include "reel/core/default_dtype.h"
#include "reel/ops/random.h"
#include "tests/docs/pages.h"

namespace fs = std::filesystem;

namespace manual {

Run::Run(const fs::path& folder, int row) : row_(row) {
  fs::current_path(folder);
  previous_output_ = std::cout.rdbuf(printed_.rdbuf());
}

Run::~Run() {
  std::cout.rdbuf(previous_output_);
  std::error_code ignored;
  fs::current_path(previous_folder_, ignored);
}

void Run::expect_printed(std::string_view shown, int line) {
  const std::string all = printed();
  const std::string fresh = "\n" + all.substr(checked_bytes_), wanted = "\n" + std::string(shown) + "\n";
  checked_bytes_ = all.size();
  if (!fresh.ends_with(wanted))
    faults_ += "line " + std::to_string(line) + " shows:" + wanted + "but the code printed:" + fresh;
}

namespace {

fs::path empty_folder() {
  const char* const of_test = std::getenv("TEST_TMPDIR");  // NOLINT(concurrency-mt-unsafe): nothing sets a variable.
  const fs::path folder = (of_test ? fs::path(of_test) : fs::temp_directory_path()) / "reel-manual";
  fs::remove_all(folder);
  fs::create_directories(folder);
  return fs::absolute(folder);
}

std::string contents(const fs::path& file) {
  const std::ifstream in(file, std::ios::binary);
  REQUIRE(in.is_open());
  std::ostringstream bytes;
  bytes << in.rdbuf();
  return bytes.str();
}

void start_as_a_new_program() {
  reel::set_default_device(reel::Device::cpu());
  reel::set_default_dtype(reel::DType::f32);
  reel::random::seed(0);
}

// Runs each row of the page's tables, and then the page without them. Gives what that last run printed.
std::string run_page(const Page& page, const fs::path& folder) {
  const auto run_row = [&](int row) {
    INFO(page.path << ", with row " << row << " of its tables");
    start_as_a_new_program();
    std::string printed, faults;
    {
      // No assertion may run in here: under Bazel, each one points std::cout back at Catch2's own buffer.
      Run run(folder, row);
      page.code(run);
      printed = run.printed();
      faults = run.faults();
    }
    INFO(faults);
    CHECK(faults.empty());
    return printed;
  };
  for (int row = 1; row <= page.rows; ++row) run_row(row);
  return run_row(0);
}

Page page_at(std::string_view path) {
  const std::vector<Page> all = pages();
  const auto found = std::ranges::find(all, path, &Page::path);
  REQUIRE(found != all.end());
  return *found;
}

TEST_CASE("the code of every page runs, and prints what the page shows") {
  REQUIRE_FALSE(pages().empty());
  for (const Page& page : pages()) run_page(page, empty_folder());
}

TEST_CASE("the README's example finds the weights that made its data") {
  std::string printed = run_page(page_at("README.md"), empty_folder());
  CAPTURE(printed);
  std::erase_if(printed, [](char c) { return c == '[' || c == ']'; });
  std::istringstream numbers(printed);
  double squared_error = 0;
  for (const double expected : {2.0, -1.0, 0.5}) {
    double weight = 0;
    REQUIRE(numbers >> weight);
    squared_error += (weight - expected) * (weight - expected);
  }
  CHECK(squared_error < 1e-8);
  CHECK((numbers >> std::ws).eof());
}

TEST_CASE("the last row of the idioms leaves a graph file") {
  const fs::path folder = empty_folder();
  run_page(page_at("docs/idioms.md"), folder);
  CHECK_FALSE(contents(folder / "f.reel").empty());
}

TEST_CASE("the tutorial learns the spiral, and a second run resumes from its checkpoint") {
  const Page tutorial = page_at("docs/tutorial.md");
  const fs::path folder = empty_folder();
  const auto has_logged_a_loss = [&] {
    return std::ranges::any_of(fs::directory_iterator(folder / "runs/spiral"), [](const fs::directory_entry& log) {
      return contents(log.path()).find("loss") != std::string::npos;
    });
  };

  const std::string printed = run_page(tutorial, folder);
  constexpr std::string_view label = "accuracy: ";
  REQUIRE(printed.find(label) != std::string::npos);
  CHECK(std::stod(printed.substr(printed.find(label) + label.size())) > 0.98);
  CHECK(has_logged_a_loss());

  const std::string weights = contents(folder / "weights.safetensors");
  fs::remove(folder / "weights.safetensors");
  fs::remove_all(folder / "runs");
  CHECK(run_page(tutorial, folder) == printed);
  CHECK((contents(folder / "weights.safetensors") == weights));
  CHECK_FALSE(has_logged_a_loss());
}

}  // namespace
}  // namespace manual
