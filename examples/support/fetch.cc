#include "examples/support/fetch.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <fstream>
#include <thread>

#include "examples/support/files.h"
#include "examples/support/program.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

constexpr int most_attempts = 5;
constexpr double longest_pause_seconds = 60;

std::string failure_of(const std::string& program, const ProgramResult& result) {
  if (result.status == 127) return program + " is not installed";
  const std::string output = result.output.substr(0, result.output.find_last_not_of("\r\n ") + 1);
  return fmt::format("{} failed with status {}: {}", program, result.status, output.substr(output.rfind('\n') + 1));
}

// The number that a text starts with.
double number_in(std::string_view text, double otherwise) {
  unsigned number = 0;
  return std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc() ? number : otherwise;
}

Replies read_replies(const fs::path& dump) {
  Replies replies;
  std::ifstream lines(dump);
  for (std::string line; std::getline(lines, line);) {
    line.erase(line.find_last_not_of("\r ") + 1);
    if (line.starts_with("HTTP/")) {
      replies.push_back({static_cast<int>(number_in(line.substr(line.find(' ') + 1, 3), 0))});
    } else if (const size_t colon = line.find(':'); colon != std::string::npos && !replies.empty()) {
      replies.back().headers[in_lower_case(line.substr(0, colon))] =
          line.substr(std::min(line.find_first_not_of(' ', colon + 1), line.size()));
    }
  }
  return replies;
}

// 202 promises the file for later.
bool is_busy(int status) { return std::ranges::count(std::array{202, 408, 429, 500, 502, 503, 504}, status) > 0; }

// curl's statuses for a connection that broke or stalled. A timeout before any reply is that of a machine off the
// network.
bool was_cut(int curl_status, const Replies& replies) {
  constexpr int timed_out = 28;
  return std::ranges::count(std::array{16, 18, 52, 55, 56, 92}, curl_status) > 0 ||
         (curl_status == timed_out && !replies.empty());
}

void require_success(const Reply& reply) {
  if (reply.status == 200) return;
  std::string text = fmt::format("the server answered with status {}", reply.status);
  if (const std::string reason = reply.header("x-error-message"); !reason.empty()) {
    text += fmt::format(", {:.200?}", reason);
  }
  if (is_busy(reply.status)) throw TransferError(text + ": it is busy or down, so try again later");
  if (reply.status == 404) throw NoSuchFile(text + ": it has no such file, so check the name");
  if (reply.status == 401 || reply.status == 403) throw Error(text + ": the name is wrong, or the file needs a login");
  throw Error(text);
}

// Gives the replies even if it throws.
void attempt(const std::string& url, const fs::path& file, const std::function<void(const Replies&)>& check,
             Replies& replies) {
  const fs::path dump = file.string() + ".headers";
  std::ofstream(file).close();  // curl leaves the file alone if a reply is empty.
  const ProgramResult curl =
      run_program({"curl", "--silent", "--show-error", "--location", "--globoff", "--connect-timeout", "20",
                   "--speed-time", "60", "--dump-header", dump.filename(), "--output", file.filename(), url},
                  file.parent_path());
  replies = read_replies(dump);
  fs::remove(dump);
  if (was_cut(curl.status, replies)) throw TransferError("the connection broke: " + failure_of("curl", curl));
  if (curl.status != 0) throw Error(failure_of("curl", curl));
  if (!replies.empty()) require_success(replies.back());
  if (is_web_page(file)) throw Error("the server sent a web page instead; a proxy or a login page may be in the way");
  try {
    if (fs::file_size(file) == 0) throw Error("the server sent an empty file");
    check(replies);
  } catch (const Error& error) {
    if (replies.empty() || !replies.back().header("content-length").empty()) throw;
    throw TransferError(fmt::format("the reply has no length, and may be cut short: {}", error.what()));
  }
}

double pause_seconds(int failures, const Replies& replies) {
  const double doubling = std::exp2(failures - 1);
  if (replies.empty() || !is_busy(replies.back().status)) return doubling / 10;
  return std::min(number_in(replies.back().header("retry-after"), doubling), longest_pause_seconds);
}

}  // namespace

std::string Reply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Replies fetch_file(const std::string& url, const fs::path& file, const std::function<void(const Replies&)>& check) {
  for (int attempts = 1;; ++attempts) {
    Replies replies;
    try {
      attempt(url, file, check, replies);
      return replies;
    } catch (const TransferError& error) {
      if (attempts == most_attempts) throw Error(fmt::format("{} ({} attempts)", error.what(), attempts));
      const double seconds = pause_seconds(attempts, replies);
      fmt::print(stderr, "Trying {} again in {:g} s: {}\n", file.filename().string(), seconds, error.what());
      std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    }
  }
}

std::string run_checked(const std::vector<std::string>& arguments, const fs::path& folder) {
  const ProgramResult result = run_program(arguments, folder);
  if (result.status != 0) throw Error(failure_of(arguments[0], result));
  return result.output;
}

std::string checksum_of(const fs::path& file, const std::string& program) {
  const std::string line = run_checked({program, file.filename()}, file.parent_path());
  return line.substr(0, line.find_first_of(" \n"));
}

}  // namespace reel::examples
