#include "reel/io/file/contents.h"

#include <iconv.h>

namespace reel::io {

void reject_other_formats(std::string_view bytes) {
  static constexpr std::pair<std::string_view, std::string_view> formats[] = {
      {"\x93NUMPY", "a .npy file; use load_npy"},
      {"PK\x03\x04", "a ZIP archive; use load_npz for .npz, and convert .pt to safetensors and .xlsx to CSV"},
      {"\x1f\x8b\x08", "gzipped; unpack it first"},
      {"version https://git-lfs", "a Git LFS pointer; get the file itself with `git lfs pull`"},
      {"<!DOCTYPE", "a web page; download the file itself"},
      {"<!doctype", "a web page; download the file itself"},
      {"<html", "a web page; download the file itself"},
  };
  if (bytes.empty()) fail("it is empty");
  for (const auto& [start, what] : formats) {
    if (bytes.starts_with(start)) fail("it is {}", what);
  }
}

std::string excerpt(std::string_view text) {
  constexpr size_t longest = 200;
  const std::string escaped = message("{:?}", text.substr(0, longest));
  return message("'{}{}'", escaped.substr(1, escaped.size() - 2), text.size() > longest ? "..." : "");
}

std::string excerpts(const std::vector<std::string>& texts) {
  constexpr size_t most = 30;
  std::string list;
  for (size_t i = 0; i < texts.size() && i < most; ++i) list += (i == 0 ? "" : ", ") + excerpt(texts[i]);
  return "[" + list + (texts.size() > most ? ", ...]" : "]");
}

std::optional<std::string> convert_text(std::string_view bytes, const char* from, const char* to) {
  std::string text(2 * bytes.size() + 2, 0);  // Enough between UTF-8 and UTF-16, with a byte-order mark.
  iconv_t converter = ::iconv_open(to, from);
  if (reinterpret_cast<intptr_t>(converter) == -1) fail("this system cannot convert text from {} to {}", from, to);
  char *in = const_cast<char*>(bytes.data()), *out = text.data();
  size_t in_left = bytes.size(), out_left = text.size();
  ::iconv(converter, &in, &in_left, &out, &out_left);
  ::iconv_close(converter);
  if (in_left > 0) return {};
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace reel::io
