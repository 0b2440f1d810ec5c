#include "examples/datasets/download.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <system_error>

#include "examples/support/fetch.h"
#include "examples/support/program.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

fs::path cache_folder() {
  if (const auto folder = environment_variable("REEL_CACHE")) return *folder;
  if (const auto folder = user_cache_folder()) return *folder / "reel";
  throw Error("there is no cache folder for the data: set HOME or REEL_CACHE, or pass --data DIR");
}

bool is_complete(const fs::path& folder, const DatasetSource& source) {
  return std::ranges::all_of(source.files, [&](const auto& file) { return find_file(folder, file.name).has_value(); });
}

std::optional<fs::path> find_installed(const DatasetSource& source) {
  std::istringstream roots(environment_variable("XDG_DATA_DIRS").value_or("/usr/local/share:/usr/share"));
  for (std::string root; std::getline(roots, root, ':');) {
    if (fs::path folder = fs::path(root) / "datasets" / source.name; is_complete(folder, source)) return folder;
  }
  return std::nullopt;
}

// For a machine whose own package lists are missing or stale, which only root can update.
void download_with_private_lists(const std::string& package, const fs::path& scratch) {
  fs::create_directories(scratch / "lists/partial");
  fs::create_directories(scratch / "cache/archives/partial");
  // The hooks that follow an update act on the system's own state, and only a file can clear them.
  std::ofstream(scratch / "apt.conf") << "#clear APT::Update;\nAcquire::Languages \"none\";\n";
  const auto apt_get = [&](const std::vector<std::string>& command) {
    std::vector<std::string> arguments = {"apt-get", "--config-file=apt.conf",
                                          "--option=Dir::State::Lists=" + (scratch / "lists").string(),
                                          "--option=Dir::Cache=" + (scratch / "cache").string()};
    arguments.insert(arguments.end(), command.begin(), command.end());
    return arguments;
  };
  run_program(apt_get({"update"}), scratch);  // It fails if any one repository does, and the others may be enough.
  run_checked(apt_get({"download", package}), scratch);
}

// Each source works in the empty folder `scratch`, and returns the folder inside it that holds the files.
fs::path fetch_from_debian(const DatasetSource& source, const fs::path& scratch) {
  const std::string package = "dataset-" + source.name;
  if (run_program({"apt-get", "download", package}, scratch).status != 0) download_with_private_lists(package, scratch);
  for (const fs::directory_entry& entry : fs::directory_iterator(scratch)) {
    if (entry.path().extension() == ".deb") run_checked({"dpkg", "-x", entry.path(), "package"}, scratch);
  }
  fs::path folder = scratch / "package/usr/share/datasets" / source.name;
  if (!is_complete(folder, source)) throw Error(package + " lacks some of the files");
  return folder;
}

fs::path fetch_from_publisher(const DatasetSource& source, const fs::path& scratch) {
  fs::path folder = scratch / "files";
  fs::create_directory(folder);
  for (const auto& [name, sha256] : source.files) {
    fetch_file(fmt::format("{}/{}.gz", source.publisher_url, name), folder, name + ".gz");
    run_checked({"gzip", "--decompress", name + ".gz"}, folder);
    if (!run_checked({"sha256sum", name}, folder).starts_with(sha256)) throw Error(name + " has the wrong checksum");
  }
  return folder;
}

void download(const DatasetSource& source, const fs::path& cached) {
  const Staging staging(cached);
  if (is_complete(cached, source)) return;  // The process that held the lock has filled it.
  std::string failures;
  for (const auto& [origin, fetch] :
       {std::pair{"Debian's package", &fetch_from_debian}, std::pair{"its publisher", &fetch_from_publisher}}) {
    fmt::print(stderr, "Getting {} from {}, into {}\n", source.name, origin, cached.string());
    try {
      staging.commit(fetch(source, staging.empty_folder()));
      return;
    } catch (const Error& error) {
      failures += fmt::format("  from {}: {}\n", origin, error.what());
    }
  }
  throw Error(fmt::format("cannot get {}\n{}Download its files from {} into a folder, and pass --data DIR.",
                          source.name, failures, source.publisher_url));
}

}  // namespace

std::optional<fs::path> find_file(const fs::path& folder, const std::string& name) {
  std::error_code unreadable;
  for (const fs::path& path : {folder / name, folder / (name + ".gz")}) {
    if (fs::is_regular_file(path, unreadable)) return path;
  }
  return std::nullopt;
}

fs::path find_or_download(const DatasetSource& source) {
  if (const auto installed = find_installed(source)) return *installed;
  fs::path cached = fs::absolute(cache_folder()) / "datasets" / source.name;
  if (!is_complete(cached, source)) download(source, cached);
  return cached;
}

}  // namespace reel::examples
