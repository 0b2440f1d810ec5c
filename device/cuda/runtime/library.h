// NVIDIA's libraries are never linked. Each is opened when it is first needed, so one binary runs with and without
// them.
#pragma once

#include <string>
#include <string_view>

namespace reel::cuda {

/// A shared library, which stays open for good.
class Library {
 public:
  /// Searches the dynamic linker's path, and then library_folders(). If the file is not found, the error tells the user
  /// to install `product`, which `pip_package` holds unless it is empty.
  Library(const std::string& file, std::string_view product, std::string_view pip_package = "");

  /// The file that was opened.
  std::string path() const;

  /// Opens another file from the library's own folder, if it exists. The library can then find that file by its name
  /// alone.
  void open_companion(const std::string& file) const;

  /// Throws if there is no such symbol.
  void* symbol(const char* name) const;

 private:
  std::string file_;
  void* handle_;
};

}  // namespace reel::cuda

#define REEL_QUOTE(text) #text

/// A pointer to the declared function `name` in the Library that the expression `library` gives. It is looked up once,
/// under the name that NVIDIA's macros give it.
#define REEL_FUNCTION_IN(library, name)                                                                    \
  [] {                                                                                                     \
    static const auto looked_up = reinterpret_cast<decltype(&(name))>((library).symbol(REEL_QUOTE(name))); \
    return looked_up;                                                                                      \
  }()
