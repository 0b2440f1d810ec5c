#include "reel/io/safetensors/header.h"

#include <nlohmann/json.hpp>
#include <set>

#include "reel/io/file/contents.h"

namespace reel::io::safetensors {
namespace {

using Json = nlohmann::json;

constexpr std::string_view metadata_key = "__metadata__";
constexpr size_t max_depth = 16;

// Takes the parser's events. A tree of the whole header would hide repeated keys, and could take gigabytes.
class HeaderBuilder final : public Json::json_sax_t {
 public:
  Header header;

  bool key(std::string& text) override {
    if (depth_ == 1) {
      if (!names_.insert(text).second) fail("its header names {} twice", excerpt(text));
      name_ = text;
      fields_.clear();
    } else if (depth_ == 2) {
      if (!fields_.insert(text).second) fail("{} has the key {} twice", excerpt(name_), excerpt(text));
      field_ = text;
    }
    return true;
  }

  bool start_object(size_t /*size*/) override {
    if (depth_ > 1) other_value();
    if (depth_ == 1 && !in_metadata()) header.entries.push_back({name_});
    return descend();
  }

  bool start_array(size_t /*size*/) override {
    if (depth_ == 2 && list() != nullptr) {
      list()->emplace();
    } else {
      other_value();
    }
    return descend();
  }

  bool end_object() override { return ascend(); }
  bool end_array() override { return ascend(); }

  bool string(std::string& text) override {
    if (depth_ == 2 && in_metadata()) {
      header.metadata.emplace(field_, text);
    } else if (depth_ == 2 && field_ == "dtype") {
      header.entries.back().dtype = text;
    } else {
      other_value();
    }
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (depth_ != 3 || list() == nullptr || value > INT64_MAX) return other_value();
    if ((*list())->ndim() == max_ndim) fail("tensor {}: its {} has over {} numbers", excerpt(name_), field_, max_ndim);
    (*list())->push_back(static_cast<int64_t>(value));
    return true;
  }

  bool null() override { return (depth_ == 1 && in_metadata()) || other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(int64_t /*value*/) override { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return other_value(); }
  bool binary(Json::binary_t& /*value*/) override { return other_value(); }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    fail("its header is not valid JSON at byte {}", position);
  }

 private:
  bool in_metadata() const { return name_ == metadata_key; }

  // The list of numbers that the present field stands for, if any.
  std::optional<Shape>* list() {
    if (in_metadata()) return nullptr;
    Entry& entry = header.entries.back();
    return field_ == "shape" ? &entry.shape : field_ == "data_offsets" ? &entry.data_offsets : nullptr;
  }

  // A value that the format has no use for is passed over only in a tensor's field of some other name.
  bool other_value() {
    if (depth_ == 0) fail("its header is not a JSON object");
    if (in_metadata()) fail("its metadata must be an object that holds only strings");
    if (depth_ == 1) fail("tensor {}: its entry is not a JSON object", excerpt(name_));
    if (field_ == "dtype") fail("tensor {}: its dtype is not a string", excerpt(name_));
    if (list()) fail("tensor {}: its {} must be a list of whole numbers from 0 to 2^63 - 1", excerpt(name_), field_);
    return true;
  }

  bool descend() {
    if (++depth_ > max_depth) fail("its header nests more than {} deep, in {}", max_depth, excerpt(name_));
    return true;
  }

  bool ascend() {
    --depth_;
    return true;
  }

  size_t depth_ = 0;
  std::string name_, field_;              // The latest keys at depths 1 and 2,
  std::set<std::string> names_, fields_;  // and all those beside them.
};

std::string in_quotes(const std::string& text) try { return Json(text).dump(); } catch (const Json::type_error&) {
  fail("{} is not UTF-8", excerpt(text));
}

}  // namespace

Header parse_header(std::string_view json) {
  HeaderBuilder builder;
  Json::sax_parse(json, &builder);
  for (const Entry& entry : builder.header.entries) {
    if (!entry.dtype || !entry.shape || !entry.data_offsets || entry.data_offsets->size() != 2) {
      fail("tensor {}: it needs a dtype, a shape and two data_offsets", excerpt(entry.name));
    }
  }
  return std::move(builder.header);
}

std::string format_header(const Header& header) {
  const auto add = [](std::string& members, const std::string& key, const std::string& value) {
    members += message("{}{}:{}", members.empty() ? "" : ",", in_quotes(key), value);
  };
  std::string metadata, members;
  for (const auto& [key, value] : header.metadata) add(metadata, key, in_quotes(value));
  if (!metadata.empty()) add(members, std::string(metadata_key), "{" + metadata + "}");
  for (const Entry& entry : header.entries) {
    if (entry.name == metadata_key) fail("the format keeps the name '{}' for itself", metadata_key);
    add(members, entry.name,
        message(R"({{"dtype":"{}","shape":{},"data_offsets":{}}})", *entry.dtype, *entry.shape, *entry.data_offsets));
  }
  return "{" + members + "}";
}

}  // namespace reel::io::safetensors
