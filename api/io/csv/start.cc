#include "reel/io/csv/start.h"

#include <algorithm>
#include <unordered_set>

#include "reel/io/csv/numbers.h"
#include "reel/io/file/contents.h"

namespace reel::io::csv {
namespace {

using Columns = std::vector<size_t>;
using Names = std::unordered_set<std::string>;

constexpr size_t sample_rows = 100;

// The header is the first row with one of the names, unless a row soon after it has more of them.
Start start_at_names(Rows rows, const Names& names) {
  Start best{{}, rows};
  int64_t most = 0;
  Row row;
  for (size_t seen = 0; seen < sample_rows && most < std::ssize(names) && rows.next(row); ++seen) {
    Names found;
    for (const std::string_view cell : row.cells) {
      if (std::string name = name_in(cell); names.contains(name)) found.insert(std::move(name));
    }
    const int64_t count = std::ssize(found);
    if (count > most || (most == 0 && (!best.header || row.filled() > best.header->filled()))) best = {row, rows};
    most = std::max(most, count);
  }
  return best;
}

// pandas gives columns that have no names the numbers from 0, after an empty cell for its row labels.
void reject_numbered_columns(const std::vector<Row>& sample) {
  if (sample.size() < 2 || sample[0].cells.size() < 2) return;
  const size_t first = sample[0][0].empty() ? 1 : 0;
  for (size_t i = first; i < sample[0].cells.size(); ++i) {
    if (sample[0][i] != std::to_string(i - first)) return;
  }
  const auto has_point = [](std::string_view cell) { return cell.find('.') != std::string_view::npos; };
  if (first == 0 ? std::ranges::none_of(sample[1].cells, has_point) : sample[1][0].empty()) return;
  fail("{} starts a row that may number the columns; set .header to true or false", sample[0].describe(0));
}

// One cell is a title if the table is wider, unless it names the column beside one of row labels: ",x".
bool is_title(const Row& row, size_t width) {
  return row.filled() == 1 && width > 1 && (row.extent() != width || row.cells.size() != width);
}

// Each row of text above the numbers, with what follows it.
std::vector<Start> text_rows(Rows rows, const Columns& chosen) {
  std::vector<Start> found;
  size_t widest_with_numbers = 0;  // A line such as "Year,2024" may stand above a wider header.
  Row row;
  for (size_t seen = 0; seen < sample_rows && rows.next(row); seen += row.is_comment ? 0 : 1) {
    const Tally tally(row, chosen);
    if (row.is_comment || tally.is_text() || (row.filled() == 1 && Tally(row).is_text())) {
      if (row.filled() > widest_with_numbers) found.push_back({row, rows});
    } else if (tally.texts > 0) {
      widest_with_numbers = std::max(widest_with_numbers, row.filled());
    } else {
      break;
    }
  }
  return found;
}

// The header is the last row of text that is no title. Failing that it may be a comment, as numpy.savetxt writes it.
Start start_at_numbers(Rows rows, const Columns& chosen) {
  std::vector<Start> texts = text_rows(rows, chosen);
  if (texts.empty()) {
    reject_numbered_columns(sample_of(rows));
    return {{}, rows};
  }
  const Start last = texts.back();
  const std::vector<Row> sample = sample_of(last.data);
  const size_t width = sample.empty() ? last.header->filled() : sample[0].filled();
  std::erase_if(texts, [&](const Start& text) { return text.header->is_comment || is_title(*text.header, width); });
  if (texts.empty()) {
    const bool names_columns = last.header->filled() == width && Tally(*last.header).is_text();
    return names_columns ? last : Start{{}, last.data};
  }
  if (texts.size() > 1) {
    const Row &header = *texts.back().header, &above = *texts[texts.size() - 2].header;
    const std::string cell = header.describe(chosen.empty() ? 0 : chosen[0]);
    if (sample.empty()) fail("{} is no number, and no row holds any", cell);
    if (above.filled() >= header.filled() && above.line + 1 == header.line) {
      fail("{} may be a name, or a value below the names in line {}; set .skip_lines to the lines above the header",
           cell, above.line);
    }
  }
  return texts.back();
}

// Comments above a row of names are not the header.
void skip_comments_above_names(Rows& rows, const Columns& chosen) {
  Row row;
  for (Rows here = rows, after = rows; after.next(row); here = after) {
    if (row.is_comment) continue;
    if (Tally(row, chosen).is_text()) rows = here;
    return;
  }
}

// The options say that there is a header, or where the table starts.
Start start_as_told(Rows rows, const Columns& chosen, const CsvOptions& options) {
  Row first;
  Rows after = rows;
  const auto read_next = [&] {
    if (!first.is_comment) skip_comments_above_names(after, chosen);
    return after.next(first);
  };
  if (!read_next()) return {{}, rows};
  if (!options.skip_lines) {
    const std::vector<Row> sample = sample_of(after);
    while (!sample.empty() && first.line < sample.back().line && is_title(first, sample.back().filled())) read_next();
  }
  return options.header == true || Tally(first, chosen).is_text() ? Start{first, after} : Start{{}, rows};
}

}  // namespace

Start find_start(Rows rows, const CsvOptions& options) {
  Names names;
  Columns positions;
  for (const auto& column : options.columns) {
    if (const auto* name = std::get_if<std::string>(&column)) names.insert(*name);
    if (const auto* position = std::get_if<int64_t>(&column)) positions.push_back(*position);
  }
  if (options.header == false) return {{}, rows};
  if (!names.empty()) return start_at_names(rows, names);
  return options.header || options.skip_lines ? start_as_told(rows, positions, options)
                                              : start_at_numbers(rows, positions);
}

std::vector<Row> sample_of(Rows rows) {
  std::vector<Row> sample;
  for (Row row; sample.size() < sample_rows && rows.next(row);) {
    if (!row.is_comment) sample.push_back(row);
  }
  return sample;
}

Tally::Tally(const Row& row, const Columns& chosen) {
  for (size_t i = 0; i < (chosen.empty() ? row.cells.size() : chosen.size()); ++i) {
    const std::string_view cell = row[chosen.empty() ? i : chosen[i]];
    if (is_number(cell)) {
      ++numbers;
      digits += cell.size();
    } else if (!is_missing(cell)) {
      ++texts;
    }
  }
}

}  // namespace reel::io::csv
