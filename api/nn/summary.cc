#include "reel/nn/summary.h"

#include <algorithm>
#include <array>
#include <ostream>
#include <unordered_map>

#include "reel/core/fail.h"

namespace reel::nn {
namespace {

struct Row {
  std::string name, shape;
  int64_t elements = 0;
  std::string note;
};

std::string with_commas(int64_t number) {
  std::string text = std::to_string(number);
  for (auto end = std::ssize(text) - 3; end > 0; end -= 3) text.insert(end, ",");
  return text;
}

std::string with_unit(int64_t bytes) {
  if (bytes < 1024) return message("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < units.size(); ++unit) size /= 1024;
  return message("{:.1f} {}", size, units[unit]);
}

// Arranges rows as a tree, by their dotted paths. A submodule's row shows the total of the elements that it holds.
class Outline {
 public:
  void add(const std::string& path, Row row) {
    size_t start = 0, depth = 0;
    for (size_t dot = path.find('.'); dot != std::string::npos; start = dot + 1, dot = path.find('.', start), ++depth) {
      if (depth < open_.size() && open_[depth].first != path.substr(0, dot)) open_.resize(depth);
      if (depth == open_.size()) {
        open_.emplace_back(path.substr(0, dot), rows.size());
        rows.push_back({std::string(2 * depth, ' ') + path.substr(start, dot - start)});
      }
      rows[open_[depth].second].elements += row.elements;
    }
    open_.resize(depth);
    row.name = std::string(2 * depth, ' ') + path.substr(start);
    rows.push_back(std::move(row));
  }

  std::vector<Row> rows;

 private:
  std::vector<std::pair<std::string, size_t>> open_;  // The path and row of each submodule around the last Variable.
};

std::string tabulate(const std::vector<Row>& parts, const std::vector<Row>& totals) {
  size_t names = 0, shapes = 5, counts = 8;
  for (const std::vector<Row>* rows : {&parts, &totals}) {
    for (const Row& row : *rows) {
      names = std::max(names, row.name.size());
      shapes = std::max(shapes, row.shape.size());
      counts = std::max(counts, with_commas(row.elements).size());
    }
  }
  const auto line = [&](const std::string& name, const std::string& shape, const std::string& count,
                        const std::string& note) {
    return message("{:<{}}  {:<{}}  {:>{}}{}{}\n", name, names, shape, shapes, count, counts, note.empty() ? "" : "  ",
                   note);
  };
  std::string text = line("part", "shape", "elements", "");
  for (const std::vector<Row>* rows : {&parts, &totals}) {
    text += std::string(names + shapes + counts + 4, '-') + "\n";
    for (const Row& row : *rows) text += line(row.name, row.shape, with_commas(row.elements), row.note);
  }
  return text;
}

}  // namespace

Summary summary(const Module& model) {
  Summary result;
  Summary::Total all;
  Outline outline;
  std::unordered_map<const void*, std::string> first_names;
  for (const auto& [path, variable] : model.state()) {
    const std::string shape = message("{}", variable.spec());
    if (const auto [first, is_new] = first_names.emplace(variable.id(), path); !is_new) {
      outline.add(path, {"", shape, 0, "tied to " + first->second});
      continue;
    }
    const bool is_buffer = !variable.trainable(), is_frozen = variable.is_frozen();
    outline.add(path, {"", shape, variable.size(), is_buffer ? "buffer" : is_frozen ? "frozen" : ""});
    for (Summary::Total* total : {&all, is_buffer ? &result.buffers : is_frozen ? &result.frozen : &result.trainable}) {
      total->elements += variable.size();
      total->bytes += static_cast<int64_t>(variable.spec().bytes());
    }
  }
  const auto row = [](const char* name, Summary::Total total) {
    return Row{name, "", total.elements, with_unit(total.bytes)};
  };
  result.table = tabulate(outline.rows, {row("trainable", result.trainable), row("frozen", result.frozen),
                                         row("buffers", result.buffers), row("total", all)});
  return result;
}

std::ostream& operator<<(std::ostream& out, const Summary& summary) { return out << summary.table; }

std::ostream& operator<<(std::ostream& out, const Module& model) { return out << summary(model); }

}  // namespace reel::nn
