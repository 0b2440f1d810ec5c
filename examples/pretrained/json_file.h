// A model's JSON files. The JSON library is slow to compile, so one source file includes it.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace reel::examples {

/// A `pointer` such as "/pretrained_cfg/mean" names a value. Each error names the file. json_file.cc lists the types.
class JsonFile {
 public:
  explicit JsonFile(std::filesystem::path path);
  JsonFile();  ///< An empty file, to be filled and saved.
  ~JsonFile();

  /// Whether the value exists and is not null.
  bool has(const std::string& pointer) const;

  /// Whether the value exists and is a string.
  bool has_string(const std::string& pointer) const;

  /// The number of elements of an array or an object, or 0 if there is none.
  size_t size(const std::string& pointer) const;

  /// The pointers of an array's elements, or none if there is no such value.
  std::vector<std::string> elements(const std::string& pointer) const;

  /// Whether the value is an array.
  bool has_array(const std::string& pointer) const;

  /// An object's key, as a part of a pointer.
  static std::string escaped(const std::string& key);

  template <class T>
  T get(const std::string& pointer) const;
  template <class T>
  T get(const std::string& pointer, const T& fallback) const {
    return has(pointer) ? get<T>(pointer) : fallback;
  }

  /// A whole number from 1 to `most`.
  int64_t get_count(const std::string& pointer, int64_t most = 1'000'000) const;

  /// A number above 0.
  double get_positive(const std::string& pointer, std::optional<double> fallback = {}) const;

  /// Throws if there is such a value, and it is not the JSON text `expected`.
  void require_if_present(const std::string& pointer, const std::string& expected) const;

  /// Throws an error that quotes the value, and ends with `complaint`.
  [[noreturn]] void reject(const std::string& pointer, const std::string& complaint) const;

  template <class T>
  void set(const std::string& pointer, const T& value);
  void erase(const std::string& top_level_key);
  void save(const std::filesystem::path& path) const;

 private:
  struct Document;
  std::filesystem::path path_;
  std::unique_ptr<Document> document_;
};

}  // namespace reel::examples
