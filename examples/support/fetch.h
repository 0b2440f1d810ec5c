// Downloads one file, and checks it.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "reel/core/error.h"

namespace reel::examples {

struct Reply {
  int status = 0;
  std::map<std::string, std::string> headers = {};  ///< By their names in lower case.

  /// Empty if there is none.
  std::string header(const std::string& name) const;
};

/// The replies to one request. All but the last are redirections. There are none unless the protocol is HTTP.
using Replies = std::vector<Reply>;

/// A fault that another attempt may not have, such as a wrong checksum.
class TransferError : public Error {
 public:
  using Error::Error;
};

/// The server says that it has no such file.
class NoSuchFile : public Error {
 public:
  using Error::Error;
};

/// Downloads `url` to `file` with curl, and calls `check`, which throws an Error if the file is not right. It tries
/// again if the server is busy, if the reply was or may have been cut short, and after a TransferError.
Replies fetch_file(const std::string& url, const std::filesystem::path& file,
                   const std::function<void(const Replies&)>& check);

/// Runs a program in `folder`. Returns what it printed, or throws with its last line.
std::string run_checked(const std::vector<std::string>& arguments, const std::filesystem::path& folder);

/// In hexadecimal, from a program such as "sha256sum".
std::string checksum_of(const std::filesystem::path& file, const std::string& program);

}  // namespace reel::examples
