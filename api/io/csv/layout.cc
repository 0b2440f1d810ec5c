#include "reel/io/csv/layout.h"

#include <algorithm>
#include <unordered_map>

#include "reel/io/csv/numbers.h"
#include "reel/io/csv/start.h"
#include "reel/io/file/contents.h"

namespace reel::io::csv {
namespace {

// The one that leaves the most text in numbers: first in rows of nothing else, and then in any row.
char find_delimiter(Rows rows) {
  char best = ',';
  std::pair<size_t, size_t> best_score;
  for (const char candidate : {'\t', ';', '|', ',', ' '}) {
    rows.delimiter = candidate;
    std::pair<size_t, size_t> score;
    for (const Row& row : sample_of(rows)) {
      if (row.cells.size() < 2) continue;
      const Tally tally(row);
      if (tally.texts == 0) score.first += tally.digits;
      if (candidate != ' ') score.second += tally.digits;  // Titles have spaces and numbers too.
    }
    if (score > best_score) std::tie(best, best_score) = std::pair(candidate, score);
  }
  return best;
}

// Excel reads a first line such as "sep=;".
std::optional<char> take_declared_delimiter(Rows& rows) {
  const std::string_view line = Rows(rows).skip_line();
  if (line.size() != 5 || !line.starts_with("sep=")) return {};
  return rows.skip_line().back();
}

// Lines such as "1,5" are two whole numbers, unless something speaks for one with a decimal comma or grouped thousands.
void reject_split_numbers(Rows rows, const std::optional<Row>& header, bool has_text_above) {
  const char delimiter = rows.delimiter;
  if ((delimiter != ',' && delimiter != ' ') || (header && header->filled() > 1)) return;
  const std::vector<Row> cut = sample_of(rows);
  rows.delimiter = '\n';
  if (!std::ranges::all_of(sample_of(rows), [](const Row& row) { return is_number(row[0]); })) return;
  for (const Row& row : cut) {
    if (row.cells.size() < 2 || !(has_text_above || (row[1].size() > 1 && row[1].starts_with('0')))) continue;
    fail("{} may be a number, or the start of one; set .delimiter to '{}' for several columns, or to ';' for one",
         row.describe(0), delimiter);
  }
}

// Finds the columns of a header by their names.
class NameIndex {
 public:
  explicit NameIndex(const Row& header) : header_(header) {
    for (size_t i = 0; i < header.cells.size(); ++i) {
      if (const auto [entry, is_new] = positions_.emplace(name_in(header[i]), i); !is_new) entry->second = several;
    }
  }

  size_t position_of(const std::string& name) const {
    const auto found = positions_.find(name);
    if (found == positions_.end()) {
      fail("line {} has no column {}, only {}", header_.line, excerpt(name),
           excerpts({header_.cells.begin(), header_.cells.end()}));
    }
    if (found->second == several) {
      fail("line {} has two columns called {}; choose one by its position", header_.line, excerpt(name));
    }
    return found->second;
  }

 private:
  static constexpr size_t several = SIZE_MAX;
  const Row& header_;
  std::unordered_map<std::string, size_t> positions_;
};

// A spreadsheet also saves the empty columns beside a table, which are left out.
void choose_columns(const std::optional<Row>& header, const CsvOptions& options, Layout& layout) {
  std::vector<Row> sample = sample_of(layout.data);
  const size_t width = header ? header->extent() : sample[0].cells.size();
  if (header) sample.push_back(*header);
  for (size_t i = 0; i < width; ++i) {
    layout.known.push_back(std::ranges::any_of(sample, [&](const Row& row) { return !row[i].empty(); }));
  }
  // Without a name, an empty column within the table is one of missing values, which keeps the later ones in their
  // places.
  const auto first = std::ranges::find(layout.known, true),
             end = std::find(layout.known.rbegin(), layout.known.rend(), true).base();
  if (!header && first < end) std::fill(first, end, true);
  for (size_t i = 0; i < width; ++i) {
    if (layout.known[i] && options.columns.empty()) layout.columns.push_back(i);
  }
  std::optional<NameIndex> names;
  for (const auto& column : options.columns) {
    if (const auto* name = std::get_if<std::string>(&column)) {
      if (!names) names.emplace(*header);
      layout.columns.push_back(names->position_of(*name));
    } else {
      const int64_t position = std::get<int64_t>(column);
      if (position < 0 || std::cmp_greater_equal(position, width)) {
        fail("there is no column at position {}: it has {}, which count from 0", position, width);
      }
      layout.columns.push_back(position);
    }
  }
  if (!options.columns.empty()) layout.known.assign(width, true);
  if (!header) return;
  for (const size_t column : layout.columns) layout.names.push_back(name_in((*header)[column]));
}

// The first number that only one mark can read settles it. "1.234" and "1,234" do not.
char find_decimal_mark(const Layout& layout) {
  std::string doubt;
  Rows rows = layout.data;
  for (Row row; rows.next(row);) {
    if (row.is_comment) continue;
    for (const size_t column : layout.columns) {
      const std::string_view cell = row[column];
      const size_t mark = cell.find_first_of(".,");
      if (mark == cell.npos) continue;
      const bool with_point = parse_number(cell, '.').has_value(), with_comma = parse_number(cell, ',').has_value();
      if (with_point != with_comma) return with_point ? '.' : ',';
      // Semicolons are the sign of a country where a point groups thousands.
      if (with_point && doubt.empty() && (cell[mark] == ',' || rows.delimiter == ';')) doubt = row.describe(column);
    }
  }
  if (!doubt.empty()) fail("{} may be a fraction or a number of thousands; set .decimal_mark to '.' or ','", doubt);
  return '.';
}

}  // namespace

Layout find_layout(std::string_view text, const CsvOptions& options) {
  Rows rows(text);
  for (int64_t left = options.skip_lines.value_or(0); left > 0 && !rows.at_end(); --left) rows.skip_line();
  std::optional<char> delimiter = take_declared_delimiter(rows);
  if (options.delimiter) delimiter = options.delimiter;
  rows.delimiter = delimiter ? *delimiter : find_delimiter(rows);
  // Commas that are decimal marks can also be delimiters only where quotes keep the two apart.
  if (!delimiter && rows.delimiter == options.decimal_mark && text.find('"') == text.npos) {
    delimiter = rows.delimiter = ';';
  }

  const Start start = find_start(rows, options);
  const std::vector<Row> sample = sample_of(start.data);
  if (!start.header && sample.empty()) fail("it holds no table");
  const bool has_text_above = !sample.empty() && sample_of(rows)[0].line < sample[0].line;
  if (!delimiter && !sample.empty() && options.decimal_mark != '.') {
    reject_split_numbers(start.data, start.header, has_text_above);
  }
  Layout layout{start.data};
  if (has_text_above && !start.header) layout.data.skip_empty_rows();  // They set a title apart.
  choose_columns(start.header, options, layout);
  layout.decimal_mark = options.decimal_mark ? *options.decimal_mark : find_decimal_mark(layout);
  return layout;
}

}  // namespace reel::io::csv
