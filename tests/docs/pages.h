// The code of the manual's pages, as functions. pages.awk writes them, and says how a page marks its code.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace manual {

/// One run of a page's code. While it lives, `folder` is the working directory and std::cout is captured.
class Run {
 public:
  Run(const std::filesystem::path& folder, int row);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  /// Which row of the page's tables is to run, counted from 1; or 0 for none.
  int row() const { return row_; }

  /// All that the page has printed.
  std::string printed() const { return printed_.str(); }

  /// Notes a fault unless the output since the last such call ends with the whole lines `shown`.
  void expect_printed(std::string_view shown, int line);

  /// Describes each output that differed from what the page shows.
  const std::string& faults() const { return faults_; }

 private:
  std::string faults_;
  int row_;
  std::filesystem::path previous_folder_ = std::filesystem::current_path();
  std::ostringstream printed_;
  std::streambuf* previous_output_ = nullptr;
  size_t checked_bytes_ = 0;
};

struct Page {
  std::string_view path;
  int rows;  ///< The number of table rows that hold code.
  void (*code)(Run& run);
};

/// Every page that has code.
std::vector<Page> pages();

}  // namespace manual
