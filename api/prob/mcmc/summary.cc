#include "reel/prob/mcmc/summary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ostream>
#include <set>

#include "reel/core/fail.h"
#include "reel/prob/mcmc/scalar_draws.h"

namespace reel::prob {
namespace {

using Cells = std::array<std::string, 11>;

std::string element_name(const std::string& name, const Shape& shape, int64_t element) {
  std::string indices;
  for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) {
    indices.insert(0, (axis == 0 ? "[" : ",") + std::to_string(element % shape[axis]));
  }
  return shape.empty() ? name : name + indices + "]";
}

// Three decimals, unless they would hide the row's spread or be very long.
Cells cells_of(const Summary::Row& row) {
  const bool is_fine = row.sd > 0 && row.sd < 0.05;
  const auto fixed = [](double x, int decimals) { return std::isnan(x) ? "nan" : message("{:.{}f}", x, decimals); };
  const auto value = [&](double x) { return is_fine || std::abs(x) >= 1e7 ? message("{:.6g}", x) : fixed(x, 3); };
  const auto spread = [&](double x) {
    return (is_fine || x >= 1e7) && !std::isnan(x) ? message("{:.2e}", x) : fixed(x, 3);
  };
  return {
      row.name,           value(row.mean),       spread(row.sd),      value(row.q5),          value(row.median),
      value(row.q95),     spread(row.mcse_mean), spread(row.mcse_sd), fixed(row.ess_bulk, 0), fixed(row.ess_tail, 0),
      fixed(row.r_hat, 3)};
}

// Such as "a, b, c, d, e and 2 more".
std::string listed(const std::vector<std::string>& items) {
  constexpr size_t most = 5;
  std::string list;
  for (size_t i = 0; i < std::min(items.size(), most); ++i) list += (i == 0 ? "" : ", ") + items[i];
  return items.size() > most ? message("{} and {} more", list, items.size() - most) : list;
}

std::string note_on_stuck_chains(const Summary& summary) {
  std::vector<std::string> names, numbers;
  std::set<int64_t> chains;
  for (const Summary::Row& row : summary.rows) {
    if (!row.stuck_chains.empty()) names.push_back(row.name);
    chains.insert(row.stuck_chains.begin(), row.stuck_chains.end());
  }
  if (names.empty()) return "";
  std::ranges::transform(chains, std::back_inserter(numbers), [](int64_t chain) { return std::to_string(chain); });
  return message(
      "The diagnostics of {} are nan: the draws never move in half or more of chain{} {}.\n"
      "Unless the model fixes that value, the sampler is stuck: take smaller steps, or rescale the model.\n",
      listed(names), chains.size() == 1 ? "" : "s", listed(numbers));
}

}  // namespace

const Summary::Row& Summary::operator[](std::string_view name) const {
  const auto found = std::ranges::find(rows, name, &Row::name);
  if (found != rows.end()) return *found;
  fail("Summary: none of the {} rows is called '{}'; print the summary to see their names", rows.size(), name);
}

Summary detail::flat_summary(const std::vector<Tensor>& draws, const std::vector<std::string>& names) {
  if (names.size() != draws.size()) {
    fail("summary: there are {} names for {} tensors; give one for each", names.size(), draws.size());
  }
  Summary result;
  for (size_t i = 0; i < draws.size(); ++i) {
    const mcmc::DrawTable table("summary", draws[i]);
    const size_t first = result.rows.size();
    result.rows.resize(first + table.size());
    table.for_each([&](int64_t element, mcmc::ScalarDraws& scalar) {
      result.rows[first + element] = {.name = element_name(names[i], table.shape(), element),
                                      .mean = scalar.mean(),
                                      .sd = scalar.sd(),
                                      .q5 = scalar.quantile(0.05),
                                      .median = scalar.quantile(0.5),
                                      .q95 = scalar.quantile(0.95),
                                      .mcse_mean = scalar.mcse_mean(),
                                      .mcse_sd = scalar.mcse_sd(),
                                      .ess_bulk = scalar.ess_bulk(),
                                      .ess_tail = scalar.ess_tail(),
                                      .r_hat = scalar.r_hat(),
                                      .stuck_chains = scalar.stuck_chains()};
    });
  }
  return result;
}

std::string format_as(const Summary& summary) {
  std::vector<Cells> lines{
      {"name", "mean", "sd", "5%", "median", "95%", "mcse_mean", "mcse_sd", "ess_bulk", "ess_tail", "r_hat"}};
  for (const Summary::Row& row : summary.rows) lines.push_back(cells_of(row));
  std::array<size_t, std::tuple_size_v<Cells>> widths{};
  for (const Cells& cells : lines) {
    for (size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], cells[i].size());
  }
  std::string table;
  for (const Cells& cells : lines) {
    table += message("{:<{}}", cells[0], widths[0]);
    for (size_t i = 1; i < cells.size(); ++i) table += message("  {:>{}}", cells[i], widths[i]);
    table += '\n';
  }
  return table + note_on_stuck_chains(summary);
}

std::ostream& operator<<(std::ostream& out, const Summary& summary) { return out << format_as(summary); }

}  // namespace reel::prob
