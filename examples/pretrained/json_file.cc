#include "examples/pretrained/json_file.h"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <vector>

#include "examples/support/files.h"
#include "reel/core/error.h"
#include "reel/io/bytes.h"

namespace reel::examples {

using Json = nlohmann::json;

struct JsonFile::Document {
  Json root;

  const Json& at(const std::string& pointer) const {
    static const Json null;
    const Json::json_pointer place(pointer);
    return root.contains(place) ? root[place] : null;
  }
};

JsonFile::JsonFile(std::filesystem::path path) : path_(std::move(path)), document_(std::make_unique<Document>()) {
  // Writing a value out recurses, so its depth has a limit.
  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    if (depth > 100) throw Error(fmt::format("'{}' is nested too deeply", path_.string()));
    return true;
  };
  try {
    document_->root = Json::parse(read_text(path_), limit_depth);
  } catch (const Json::exception& error) {
    throw Error(fmt::format("'{}' is not JSON: {}", path_.string(), error.what()));
  }
}

JsonFile::JsonFile() : document_(std::make_unique<Document>()) {}

JsonFile::~JsonFile() = default;

bool JsonFile::has(const std::string& pointer) const { return !document_->at(pointer).is_null(); }

bool JsonFile::has_string(const std::string& pointer) const { return document_->at(pointer).is_string(); }

size_t JsonFile::size(const std::string& pointer) const { return document_->at(pointer).size(); }

bool JsonFile::has_array(const std::string& pointer) const { return document_->at(pointer).is_array(); }

std::vector<std::string> JsonFile::elements(const std::string& pointer) const {
  if (has(pointer) && !has_array(pointer)) reject(pointer, "but must be a list");
  std::vector<std::string> pointers(size(pointer));
  for (size_t i = 0; i < pointers.size(); ++i) pointers[i] = fmt::format("{}/{}", pointer, i);
  return pointers;
}

std::string JsonFile::escaped(const std::string& key) { return (Json::json_pointer() / key).to_string().substr(1); }

template <class T>
T JsonFile::get(const std::string& pointer) const {
  try {
    return document_->at(pointer).get<T>();
  } catch (const Json::exception&) {
    reject(pointer, "which is the wrong kind of value");
  }
}

int64_t JsonFile::get_count(const std::string& pointer, int64_t most) const {
  const Json& value = document_->at(pointer);
  if (!value.is_number_integer() || value.get<int64_t>() < 1 || value.get<int64_t>() > most) {
    reject(pointer, fmt::format("but must be a whole number from 1 to {}", most));
  }
  return value.get<int64_t>();
}

double JsonFile::get_positive(const std::string& pointer, std::optional<double> fallback) const {
  const double value = fallback && !has(pointer) ? *fallback : get<double>(pointer);
  if (value <= 0) reject(pointer, "but must be above 0");
  return value;
}

void JsonFile::require_if_present(const std::string& pointer, const std::string& expected) const {
  if (has(pointer) && document_->at(pointer) != Json::parse(expected)) {
    reject(pointer, "but this example supports only " + expected);
  }
}

void JsonFile::reject(const std::string& pointer, const std::string& complaint) const {
  const std::string name = pointer.empty() ? "the content" : pointer.substr(1);
  if (!has(pointer)) throw Error(fmt::format("'{}' lacks {}", path_.string(), name));
  const std::string value = document_->at(pointer).dump();
  throw Error(
      fmt::format("'{}': {} is {:.60}{}, {}", path_.string(), name, value, value.size() > 60 ? "..." : "", complaint));
}

template <class T>
void JsonFile::set(const std::string& pointer, const T& value) {
  document_->root[Json::json_pointer(pointer)] = value;
}

void JsonFile::erase(const std::string& top_level_key) { document_->root.erase(top_level_key); }

void JsonFile::save(const std::filesystem::path& path) const {
  io::save_bytes(path, document_->root.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

template bool JsonFile::get(const std::string&) const;
template int64_t JsonFile::get(const std::string&) const;
template double JsonFile::get(const std::string&) const;
template std::string JsonFile::get(const std::string&) const;
template std::vector<std::string> JsonFile::get(const std::string&) const;
template std::vector<int64_t> JsonFile::get(const std::string&) const;
template std::vector<std::pair<std::string, std::string>> JsonFile::get(const std::string&) const;
template std::map<std::string, int64_t> JsonFile::get(const std::string&) const;
template std::map<std::string, std::string> JsonFile::get(const std::string&) const;
template std::unordered_map<std::string, int64_t> JsonFile::get(const std::string&) const;
template void JsonFile::set(const std::string&, const double&);
template void JsonFile::set(const std::string&, const int64_t&);
template void JsonFile::set(const std::string&, const std::string&);
template void JsonFile::set(const std::string&, const std::vector<std::string>&);

}  // namespace reel::examples
