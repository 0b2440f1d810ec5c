#include "reel/io/csv/layout.h"

#include <unordered_map>

namespace reel::io::csv {
namespace {

using Columns = std::vector<size_t>;

constexpr size_t sample_rows = 100;

// The first rows below `row`, from which the whole table is judged.
std::vector<Row> sample_below(Row row) {
  std::vector<Row> sample;
  while (sample.size() < sample_rows && row.next()) sample.push_back(row);
  return sample;
}

// What the `chosen` cells of a row hold, or all its cells if none are chosen. Missing values count for nothing.
struct Tally {
  explicit Tally(const Row& row, const Columns& chosen = {}) {
    for (size_t i = 0; i < (chosen.empty() ? row.cells.size() : chosen.size()); ++i) {
      const std::string_view cell = row[chosen.empty() ? i : chosen[i]];
      if (is_number(cell)) {
        number_length += cell.size();
      } else if (!is_missing(cell)) {
        has_text = true;
      }
    }
  }
  bool is_only_text() const { return has_text && number_length == 0; }

  size_t number_length = 0;
  bool has_text = false;
};

// The best delimiter leaves the most characters in numbers: first in rows without other text, and then in any row.
char find_delimiter(Row top) {
  char best = ',';
  std::pair<size_t, size_t> best_score;
  for (const char candidate : {'\t', ';', '|', ',', ' '}) {
    top.delimiter = candidate;
    std::pair<size_t, size_t> score;
    for (const Row& row : sample_below(top)) {
      if (row.cells.size() < 2) continue;
      const Tally tally(row);
      if (!tally.has_text) score.first += tally.number_length;
      if (candidate != ' ') score.second += tally.number_length;  // Titles have spaces and numbers too.
    }
    if (score > best_score) std::tie(best, best_score) = std::pair(candidate, score);
  }
  return best;
}

// A cell as a column's name, in which a doubled quote stands for one quote.
std::string name_in(std::string_view cell) {
  std::string name;
  for (size_t i = 0; i < cell.size(); i += cell.substr(i).starts_with("\"\"") ? 2 : 1) name += cell[i];
  return name;
}

std::unordered_multimap<std::string, size_t> columns_by_name(const Row& header) {
  std::unordered_multimap<std::string, size_t> columns;
  for (size_t i = 0; i < header.cells.size(); ++i) columns.emplace(name_in(header[i]), i);
  return columns;
}

// A single cell is a title if the table is wider. The exception is ",x": a name beside a column of row labels.
bool is_title(const Row& row, size_t width) {
  return row.filled() == 1 && width > 1 && (row.extent() != width || row.cells.size() != width);
}

// When the options name columns, the header is the first row with all the names. If no row has them all, the closest
// match is returned for the error message.
Row header_with_names(Row row, const std::vector<std::string>& names) {
  Row best = row;
  std::pair<size_t, size_t> best_score;
  for (size_t seen = 0; seen < sample_rows && best_score.first < names.size() && row.next(/*or_comment=*/true);
       ++seen) {
    const auto columns = columns_by_name(row);
    const size_t found = std::ranges::count_if(names, [&](const std::string& name) { return columns.contains(name); });
    if (const std::pair score(found, row.filled()); score > best_score)
      std::tie(best, best_score) = std::pair(row, score);
  }
  return best;
}

// When the options set `header` or `skip_lines`, the header can only be the first row. Titles are passed over unless
// `skip_lines` is set, and so are comments above a row of names.
Row header_at_top(const Row& top, const Columns& chosen, const CsvOptions& options) {
  Row row = top;
  const auto advance = [&] {
    Row below = row;
    if (row.is_comment || !below.next() || !Tally(below, chosen).is_only_text()) return row.next(/*or_comment=*/true);
    row = below;
    return true;
  };
  if (!advance()) return top;
  if (const std::vector<Row> sample = sample_below(row); !options.skip_lines && !sample.empty()) {
    while (row.line < sample.back().line && is_title(row, sample.back().filled())) advance();
  }
  return options.header == true || Tally(row, chosen).is_only_text() ? row : top;
}

// pandas numbers unnamed columns from 0, after an empty cell for its row labels. Such a header looks like data.
void reject_numbered_columns(const std::vector<Row>& sample) {
  if (sample.size() < 2 || sample[0].cells.size() < 2) return;
  const size_t first = sample[0][0].empty() ? 1 : 0;
  for (size_t i = first; i < sample[0].cells.size(); ++i) {
    if (sample[0][i] != std::to_string(i - first)) return;
  }
  const auto has_point = [](std::string_view cell) { return cell.find('.') != cell.npos; };
  if (first == 0 ? std::ranges::none_of(sample[1].cells, has_point) : sample[1][0].empty()) return;
  fail("{} starts a row that may number the columns; set .header to true or false", sample[0].describe(0));
}

// Without options, the header is the last row of text above the numbers that is not a title. Failing that, it may be a
// comment, as numpy.savetxt writes it.
Row header_above_numbers(const Row& top, const Columns& chosen) {
  std::vector<Row> texts;
  size_t widest_mixed = 0;  // A row of text and numbers, such as "Year,2024", may stand above a wider header.
  Row row = top;
  for (size_t seen = 0; seen < sample_rows && row.next(/*or_comment=*/true); seen += row.is_comment ? 0 : 1) {
    const Tally tally(row, chosen);
    const bool is_text = row.is_comment || tally.is_only_text() || (row.filled() == 1 && Tally(row).has_text);
    if (!is_text && !tally.has_text) break;
    if (!is_text) widest_mixed = std::max(widest_mixed, row.filled());
    if (row.filled() > widest_mixed) texts.push_back(row);
  }
  Row last = texts.empty() ? top : texts.back();
  const std::vector<Row> sample = sample_below(last);
  if (texts.empty()) reject_numbered_columns(sample);
  const size_t width = (sample.empty() ? last : sample[0]).filled();
  std::erase_if(texts, [&](const Row& text) { return text.is_comment || is_title(text, width); });
  if (texts.empty()) {
    if (last.filled() != width || !Tally(last).is_only_text()) last.cells.clear();
    return last;
  }
  if (texts.size() > 1) {
    const Row &header = texts.back(), &above = texts[texts.size() - 2];
    const std::string cell = header.describe(chosen.empty() ? 0 : chosen[0]);
    if (sample.empty()) fail("{} is no number, and no row holds any", cell);
    if (above.filled() >= header.filled() && above.line + 1 == header.line) {
      fail("{} may be a name, or a value below the names in line {}; set .skip_lines to the lines above the header",
           cell, above.line);
    }
  }
  return texts.back();
}

Row find_header(const Row& top, const CsvOptions& options) {
  std::vector<std::string> names;
  Columns positions;
  for (const auto& column : options.columns) {
    if (const auto* name = std::get_if<std::string>(&column)) names.push_back(*name);
    if (const auto* position = std::get_if<int64_t>(&column)) positions.push_back(*position);
  }
  if (options.header == false) return top;
  if (!names.empty()) return header_with_names(top, names);
  return options.header || options.skip_lines ? header_at_top(top, positions, options)
                                              : header_above_numbers(top, positions);
}

// A line such as "1,5" is two integers, or else one number with a decimal comma or grouped thousands. It is ambiguous
// right below a single name or a title, and when its second part has a leading zero.
void reject_split_numbers(const Row& header, const std::vector<Row>& sample, bool has_text_above) {
  if ((header.delimiter != ',' && header.delimiter != ' ') || header.filled() > 1) return;
  const std::vector<Row> whole_lines = sample_below({.rest = header.rest, .delimiter = '\0'});
  if (!std::ranges::all_of(whole_lines, [](const Row& line) { return is_number(line[0]); })) return;
  Row below = header;
  if (has_text_above && below.read() && below.extent() == 0) return;  // A blank line shows that the text is a title.
  for (const Row& row : sample) {
    if (row.filled() < 2 || !(has_text_above || (row[1].size() > 1 && row[1].starts_with('0')))) continue;
    fail("{} may be a number, or the start of one; set .delimiter to '{}' for several columns, or to ';' for one",
         row.describe(0), header.delimiter);
  }
}

// Takes every column of the table, but not the empty columns that a spreadsheet saves beside it. Without a header, an
// empty column inside the table holds missing values, so that the later columns keep their positions.
void take_all_columns(Layout& layout, const std::vector<Row>& sample) {
  std::vector<bool>& in_table = layout.in_table;
  for (size_t i = 0; i < in_table.size(); ++i) {
    in_table[i] =
        !layout.header[i].empty() || std::ranges::any_of(sample, [&](const Row& row) { return !row[i].empty(); });
  }
  while (!in_table.back()) in_table.pop_back();
  if (layout.header.cells.empty()) std::fill(std::ranges::find(in_table, true), in_table.end(), true);
  for (size_t i = 0; i < in_table.size(); ++i) {
    if (in_table[i]) layout.columns.push_back(i);
  }
}

void take_chosen_columns(Layout& layout, const CsvOptions& options) {
  const Row& header = layout.header;
  const auto by_name = columns_by_name(header);
  for (const auto& column : options.columns) {
    if (const auto* name = std::get_if<std::string>(&column)) {
      if (!by_name.contains(*name)) {
        fail("line {} has no column {}, only {}", header.line, excerpt(*name),
             excerpts({header.cells.begin(), header.cells.end()}));
      }
      if (by_name.count(*name) > 1) {
        fail("line {} has two columns called {}; choose one by its position", header.line, excerpt(*name));
      }
      layout.columns.push_back(by_name.find(*name)->second);
    } else {
      const int64_t position = std::get<int64_t>(column), width = std::ssize(layout.in_table);
      if (position < 0 || position >= width) {
        fail("there is no column at position {}: it has {}, which count from 0", position, width);
      }
      layout.columns.push_back(position);
    }
  }
}

// The first number that can be read with only one of the two marks decides. "1.234" and "1,234" can be read with both.
char find_decimal_mark(const Layout& layout) {
  std::string doubt;
  for (Row row = layout.header; row.next();) {
    for (const size_t column : layout.columns) {
      const std::string_view cell = row[column];
      const size_t mark = cell.find_first_of(".,");
      if (mark == cell.npos) continue;
      const bool with_point = parse_number(cell, '.').has_value(), with_comma = parse_number(cell, ',').has_value();
      if (with_point != with_comma) return with_point ? '.' : ',';
      // Semicolons suggest a country where a point groups thousands.
      if (with_point && doubt.empty() && (cell[mark] == ',' || row.delimiter == ';')) doubt = row.describe(column);
    }
  }
  if (!doubt.empty()) fail("{} may be a fraction or a number of thousands; set .decimal_mark to '.' or ','", doubt);
  return '.';
}

}  // namespace

Layout find_layout(std::string_view text, const CsvOptions& options) {
  Row top{text};
  for (int64_t left = options.skip_lines.value_or(0); left > 0 && !top.rest.empty(); --left) top.skip_line();
  std::optional<char> delimiter = options.delimiter;
  // Excel takes the delimiter from a first line such as "sep=;".
  if (top.rest.starts_with("sep=") && Row(top).skip_line().size() == 5) {
    const char declared = top.skip_line().back();
    if (!delimiter) delimiter = declared;
  }
  top.delimiter = delimiter ? *delimiter : find_delimiter(top);
  // Commas can be both decimal marks and delimiters only if quotes keep the two apart.
  if (!delimiter && top.delimiter == options.decimal_mark && text.find('"') == text.npos)
    delimiter = top.delimiter = ';';

  Layout layout{find_header(top, options)};
  Row& header = layout.header;
  const bool has_header = !header.cells.empty();
  const std::vector<Row> sample = sample_below(header);
  if (!has_header && sample.empty()) fail("it holds no table");
  const bool has_text_above = !sample.empty() && top.next() && top.line < sample[0].line;
  if (!delimiter && options.decimal_mark != '.') reject_split_numbers(header, sample, has_text_above);
  // Empty rows below a title only set it apart. They are not missing values.
  for (Row row = header; has_text_above && !has_header && row.read() && row.extent() == 0;) {
    header = {.rest = row.rest, .delimiter = row.delimiter, .next_line = row.next_line};
  }

  layout.in_table.assign(has_header ? header.extent() : sample[0].cells.size(), true);
  options.columns.empty() ? take_all_columns(layout, sample) : take_chosen_columns(layout, options);
  for (const size_t column : layout.columns) {
    if (has_header) layout.names.push_back(name_in(header[column]));
  }
  layout.decimal_mark = options.decimal_mark ? *options.decimal_mark : find_decimal_mark(layout);
  return layout;
}

}  // namespace reel::io::csv
