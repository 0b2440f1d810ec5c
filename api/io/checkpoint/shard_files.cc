#include "reel/io/checkpoint/shard_files.h"

#include <algorithm>
#include <charconv>
#include <random>
#include <ranges>
#include <string_view>

#include "reel/io/bytes.h"
#include "reel/io/file/contents.h"
#include "reel/io/safetensors/file.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel::io {
namespace {

namespace fs = std::filesystem;

constexpr const char* id_key = "reel.shards.id";
constexpr const char* ranks_key = "reel.shards.ranks";
constexpr std::string_view shape_prefix = "reel.shape.";
constexpr size_t id_length = 16;

bool is_id(std::string_view text) {
  return text.size() == id_length && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// Follows a symbolic link, as saving the checkpoint's own file does.
fs::path folder_of(const fs::path& checkpoint) {
  std::error_code error;
  fs::path folder = fs::weakly_canonical(checkpoint, error);
  if (error) folder = checkpoint;
  return folder += ".shards";
}

fs::path path_of(const fs::path& checkpoint, const std::string& id, int64_t rank) {
  return folder_of(checkpoint) / message("{}-{}.safetensors", id, rank);
}

fs::path protection_of(const fs::path& checkpoint, const std::string& id) {
  return folder_of(checkpoint) / (id + ".keep");
}

// The files, each with its id.
std::vector<std::pair<std::string, fs::path>> unprotected_shards(const fs::path& checkpoint) {
  std::vector<std::pair<std::string, fs::path>> shards;
  std::error_code error;
  for (fs::directory_iterator entry(folder_of(checkpoint), error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename(), id = name.substr(0, name.find('-'));
    if (is_id(id) && name.ends_with(".safetensors") && !fs::exists(protection_of(checkpoint, id), error)) {
      shards.emplace_back(id, entry->path());
    }
  }
  return shards;
}

int64_t parse_count(std::string_view text, std::string_view key) {
  int64_t count = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  if (end != text.data() + text.size() || count < 0)
    fail("{} holds {}, which is no count", excerpt(key), excerpt(text));
  return count;
}

Shape parse_shape(std::string_view text, std::string_view key) {
  Shape shape;
  for (const auto word : std::views::split(text, ',')) {
    if (shape.ndim() == max_ndim) fail("{} has over {} sizes", excerpt(key), max_ndim);
    shape.push_back(parse_count({word.begin(), word.end()}, key));
  }
  return shape;
}

const std::string& required(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) fail("its metadata lacks '{}'", key);
  return found->second;
}

void add_pieces(const fs::path& path, std::map<std::string, StoredTensor>& tensors) {
  if (std::error_code error; !fs::exists(path, error)) {
    fail(
        "it is missing. Move or copy a checkpoint together with its shards, and save in a folder that all ranks share");
  }
  const StateDict pieces = safetensors::File(path).tensors(Device::cpu(), {.memory_map = true});
  for (auto& [key, tensor] : tensors) {
    const auto piece = pieces.find(key);
    if (piece == pieces.end()) fail("it lacks {}", excerpt(key));
    tensor.pieces.push_back(piece->second);
    if (piece->second.ndim() != 1 || piece->second.dtype() != tensor.dtype()) {
      fail("{} is {}, but must be a vector of {}", excerpt(key), piece->second.spec(), tensor.dtype());
    }
  }
}

}  // namespace

std::string ShardSet::new_id() {
  std::random_device source;
  return message("{:08x}{:08x}", source(), source());
}

Tensor StoredTensor::whole() const { return reshape(pieces.size() == 1 ? pieces[0] : concat(pieces), shape); }

Tensor StoredTensor::range(int64_t begin, int64_t end) const {
  std::vector<Tensor> runs;
  for (int64_t start = 0; const Tensor& piece : pieces) {
    const auto inside = [&](int64_t position) { return std::clamp<int64_t>(position - start, 0, piece.size()); };
    runs.push_back(reshape(piece, {piece.size()})[Slice(inside(begin), inside(end))]);
    start += piece.size();
  }
  return concat(runs);
}

void write_shard(const fs::path& checkpoint, const ShardSet& set, int rank, const StateDict& shards) {
  const fs::path path = path_of(checkpoint, set.id, rank);
  std::error_code error;
  fs::create_directory(path.parent_path(), error);
  if (error) fail("cannot create the folder '{}': {}", path.parent_path().string(), error.message());
  in_context(message("its shard '{}'", path.string()), [&] { safetensors::write(path, shards, {}); });
}

Metadata describe_shards(const ShardSet& set, const std::map<std::string, Shape>& shapes) {
  Metadata metadata{{id_key, set.id}, {ranks_key, std::to_string(set.ranks)}};
  for (const auto& [key, shape] : shapes) {
    std::string& text = metadata[std::string(shape_prefix) + key];
    for (const int64_t size : shape) text += message("{}{}", text.empty() ? "" : ",", size);
  }
  return metadata;
}

std::map<std::string, StoredTensor> map_shards(const fs::path& checkpoint, const Metadata& metadata) {
  const std::string& id = required(metadata, id_key);
  if (!is_id(id)) fail("the id of its shards is {}, but must be {} hexadecimal digits", excerpt(id), id_length);
  const int64_t ranks = parse_count(required(metadata, ranks_key), ranks_key);
  if (ranks == 0) fail("it has the shards of 0 ranks");
  std::map<std::string, StoredTensor> tensors;
  for (const auto& [key, text] : metadata) {
    if (key.starts_with(shape_prefix)) tensors[key.substr(shape_prefix.size())].shape = parse_shape(text, key);
  }
  for (int64_t rank = 0; rank < ranks; ++rank) {
    const fs::path path = path_of(checkpoint, id, rank);
    in_context(message("its shard '{}'", path.string()), [&] { add_pieces(path, tensors); });
  }
  for (const auto& [key, tensor] : tensors) {
    const TensorSpec spec = TensorSpec::row_major(excerpt(key), tensor.shape, tensor.dtype());
    int64_t size = 0;
    for (const Tensor& piece : tensor.pieces) size += piece.size();
    if (size != spec.size()) fail("{} is {}, but its shards have {} elements", excerpt(key), spec, size);
  }
  return tensors;
}

void protect_shards_of_moved_file(const fs::path& checkpoint, const std::string& new_id) {
  if (std::error_code error; fs::exists(checkpoint, error)) return;
  for (const auto& [id, path] : unprotected_shards(checkpoint)) {
    if (id != new_id) save_bytes(protection_of(checkpoint, id), std::string_view());
  }
}

void remove_shards(const fs::path& checkpoint, const std::function<bool(const std::string&)>& is_chosen) {
  std::error_code error;
  bool has_removed = false;
  for (const auto& [id, path] : unprotected_shards(checkpoint)) has_removed |= is_chosen(id) && fs::remove(path, error);
  if (const fs::path folder = folder_of(checkpoint); has_removed && !fs::is_symlink(folder, error))
    fs::remove(folder, error);
}

}  // namespace reel::io
