#include "reel/io/csv.h"

#include <algorithm>

#include "reel/core/default_device.h"
#include "reel/core/tensor_memory.h"
#include "reel/io/csv/layout.h"
#include "reel/io/csv/values.h"
#include "reel/io/file/contents.h"
#include "reel/io/file/input_file.h"

namespace reel::io {
namespace {

void check_options(const CsvOptions& options) {
  if (const char c = options.delimiter.value_or(','); c == '"' || c == '.' || c == '\n' || c == '\r') {
    fail("load_csv: the delimiter cannot be {:?}", c);
  }
  if (const char c = options.decimal_mark.value_or('.'); c != '.' && c != ',') {
    fail("load_csv: the decimal mark is {:?}, but must be '.' or ','", c);
  }
  if (options.skip_lines.value_or(0) < 0)
    fail("load_csv: skip_lines is {}, but must be at least 0", *options.skip_lines);
  for (const auto& column : options.columns) {
    if (options.header == false && std::holds_alternative<std::string>(column)) {
      fail("load_csv: without a header, columns can be chosen only by position");
    }
  }
}

}  // namespace

Tensor Table::column(std::string_view name) const {
  if (const auto count = std::ranges::count(names, name); count != 1) {
    fail("column: the table has {} columns called {}; its names are {}", count, excerpt(name), excerpts(names));
  }
  return values[{ellipsis, std::ranges::find(names, name) - names.begin()}];
}

Table load_csv(const std::filesystem::path& path, const CsvOptions& options) {
  check_options(options);
  return reading("load_csv", path, [&]() -> Table {
    const InputFile file(path);
    std::string bytes = file.text();
    file.require_unchanged();
    reject_other_formats(bytes);
    if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
      std::optional<std::string> decoded = to_utf8(bytes, "UTF-16");
      if (!decoded) fail("it starts as UTF-16, but is not; save it as UTF-8");
      bytes = std::move(*decoded);
    }
    std::string_view text = bytes;
    if (text.starts_with("\ufeff")) text.remove_prefix(3);
    if (text.find('\0') != std::string_view::npos) fail("it is not UTF-8 text: it holds a zero byte");
    csv::Layout layout = csv::find_layout(text, options);
    return {placed_on(csv::read_values(layout, options), default_device()), std::move(layout.names)};
  });
}

}  // namespace reel::io
