#include "examples/pretrained/hub_download.h"

#include <fmt/format.h>

#include <algorithm>

#include "examples/pretrained/json_file.h"
#include "examples/support/fetch.h"
#include "examples/support/files.h"
#include "reel/core/default_device.h"
#include "reel/io/bytes.h"
#include "reel/io/safetensors.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

constexpr size_t sha1_digits = 40, sha256_digits = 64;

bool is_hash(const std::string& text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

// What the Hub says of a file. A plain web server says neither, and a store that the Hub redirects to has its own tags.
struct Origin {
  std::string commit;
  std::string checksum;
};

Origin origin_in(const Replies& replies) {
  Origin origin;
  for (const Reply& reply : replies) {
    if (!is_hash(reply.header("x-repo-commit"), sha1_digits)) continue;
    origin.commit = reply.header("x-repo-commit");
    std::string tag = reply.header("x-linked-etag");
    if (tag.empty() && reply.status == 200) tag = reply.header("etag");
    if (tag.starts_with("W/")) tag.erase(0, 2);
    std::erase(tag, '"');
    if (origin.checksum.empty()) origin.checksum = tag;
  }
  return origin;
}

std::string git_hash_of(const fs::path& file) {
  const fs::path blob = file.string() + ".blob";
  io::save_bytes(blob, fmt::format("blob {}{}{}", fs::file_size(file), '\0', read_file(file)));
  std::string hash = checksum_of(blob, "sha1sum");
  fs::remove(blob);
  return hash;
}

// The Hub tags a large file with its SHA-256, and a small one with Git's hash, where a mirror may use the plain SHA-1.
bool contradicts(const std::string& checksum, const fs::path& file) {
  if (is_hash(checksum, sha256_digits)) return checksum_of(file, "sha256sum") != checksum;
  return is_hash(checksum, sha1_digits) && checksum_of(file, "sha1sum") != checksum && git_hash_of(file) != checksum;
}

// The first reply that names a commit settles the revision of all the later files.
class Repository {
 public:
  explicit Repository(std::string url) : url_(std::move(url)) {}

  void fetch(const fs::path& file, bool may_be_absent) try {
    const auto check = [&](const Replies& replies) {
      const Origin origin = origin_in(replies);
      if (!commit_.empty() && !origin.commit.empty() && origin.commit != commit_) {
        throw Error(fmt::format("it is of revision {}, but the other files are of {}", origin.commit, commit_));
      }
      if (contradicts(origin.checksum, file)) {
        throw TransferError(fmt::format("its {} bytes have the wrong checksum", fs::file_size(file)));
      }
      check_model_file(file);
    };
    const std::string url =
        fmt::format("{}/resolve/{}/{}", url_, commit_.empty() ? "main" : commit_, file.filename().string());
    const Origin origin = origin_in(fetch_file(url, file, check));
    if (commit_.empty()) commit_ = origin.commit;
  } catch (const NoSuchFile&) {
    if (!may_be_absent) throw;
    fs::remove(file);
  }

 private:
  std::string url_;
  std::string commit_;
};

}  // namespace

void check_model_file(const fs::path& file) {
  if (is_web_page(file)) throw Error(fmt::format("'{}' is a web page", file.string()));
  if (file.extension() == ".safetensors") {
    const DeviceScope on_cpu(Device::cpu());  // On the CPU, a mapped file's elements are not read.
    io::load_safetensors(file, {.memory_map = true});
  } else if (file.extension() == ".json") {
    const JsonFile parsed(file);
  } else {
    read_text(file);
  }
}

void download_model(const std::string& name, const FileSets& needed, const std::vector<std::string>& extras,
                    const FolderCheck& check, const fs::path& folder) {
  std::string endpoint = environment_variable("HF_ENDPOINT").value_or("https://huggingface.co");
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  fmt::print(stderr, "Getting {} from {}, into {}\n", name, endpoint, folder.parent_path().string());

  Repository repository(endpoint + "/" + name);
  std::string failures;
  for (const std::vector<std::string>& files : needed) {
    empty_folder(folder);
    std::vector<std::string> wanted = files;
    wanted.insert(wanted.end(), extras.begin(), extras.end());
    std::string file;
    try {
      for (size_t i = 0; i < wanted.size(); ++i) {
        file = wanted[i];
        repository.fetch(folder / file, /*may_be_absent=*/std::ranges::count(extras, file) > 0);
        std::ranges::copy(shards_of(folder / file), std::back_inserter(wanted));
      }
    } catch (const Error& error) {
      failures += fmt::format("  {}: {}\n", file, error.what());
      const auto lists_it = [&](const std::vector<std::string>& set) { return std::ranges::count(set, file) > 0; };
      if (lists_it(extras) || std::ranges::all_of(needed, lists_it)) break;
      continue;
    }
    const std::optional<std::string> fault = fault_of(folder, check);
    if (!fault) return;
    failures += fmt::format("  {}\n", *fault);
  }
  failures.pop_back();
  throw Error(fmt::format("cannot download {} from {}\n{}", name, endpoint, failures));
}

}  // namespace reel::examples
