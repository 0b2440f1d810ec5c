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
  for (const DatasetSource::File& file : source.files) {
    const std::string packed = file.name + ".gz";
    const auto check = [&](const Replies& /*replies*/) {
      run_checked({"gzip", "--decompress", "--force", packed}, folder);
      if (checksum_of(folder / file.name, "sha256sum") != file.sha256) throw Error("it has the wrong checksum");
    };
    try {
      fetch_file(source.publisher_url + "/" + packed, folder / packed, check);
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", packed, error.what()));
    }
  }
  return folder;
}

fs::path download(const DatasetSource& source, const FolderCheck& read, const fs::path& scratch) {
  std::string failures;
  for (const auto& [origin, fetch] :
       {std::pair{"Debian's package", &fetch_from_debian}, std::pair{"its publisher", &fetch_from_publisher}}) {
    fmt::print(stderr, "Getting {} from {}, into {}\n", source.name, origin, scratch.parent_path().string());
    try {
      empty_folder(scratch);
      fs::path folder = fetch(source, scratch);
      read(folder);
      return folder;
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

void read_or_download(const DatasetSource& source, const FolderCheck& read) {
  if (const auto installed = find_installed(source)) return read(*installed);
  fill_cache(fs::absolute(cache_folder()) / "datasets" / source.name, read,
             [&](const fs::path& scratch) { return download(source, read, scratch); });
}

}  // namespace reel::examples
