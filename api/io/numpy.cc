#include "reel/io/numpy.h"

#include <algorithm>

#include "reel/core/default_device.h"
#include "reel/core/tensor_memory.h"
#include "reel/io/file/contents.h"
#include "reel/io/file/room.h"
#include "reel/io/numpy/header.h"
#include "reel/io/numpy/zip.h"

namespace reel::io {
namespace {

constexpr std::string_view extension = ".npy";

// A member is taken at its word if it claims to unpack to no more than this many times its bytes in the file.
constexpr uint64_t trusted_expansion = 4;

std::string context_of(const std::string& name) { return "array " + excerpt(name); }

[[noreturn]] void fail_for_size(const TensorSpec& spec, uint64_t found) {
  fail("its header promises {} in {} bytes, but {} follow", spec, spec.bytes(), found);
}

numpy::Header header_of(zip::Reader& archive, const zip::Member& member) {
  std::string start(std::min<uint64_t>(member.size, numpy::max_header_bytes), 0);
  zip::Reader::Stream(archive, member).read(std::as_writable_bytes(std::span(start)));
  if (!start.starts_with(numpy::magic)) fail("it is not a .npy file, so this archive is not NumPy's");
  numpy::Header header = numpy::parse_header(start);
  if (header.spec.bytes() != member.size - header.bytes) fail_for_size(header.spec, member.size - header.bytes);
  return header;
}

Tensor unpack(zip::Reader& archive, const zip::Member& member, const numpy::Header& header) {
  if (member.size / trusted_expansion > member.packed_size) {
    zip::Reader::Stream trial(archive, member);
    trial.skip(member.size);
    trial.finish();
  }

  Tensor raw = allocate(header.spec);
  zip::Reader::Stream stream(archive, member);
  stream.skip(header.bytes);
  stream.read(bytes_of(raw));
  stream.finish();
  return placed_on(decode(std::move(raw), header.encoding), default_device());
}

// `chosen` is null for all of them.
StateDict load_arrays(const std::filesystem::path& path, const std::vector<std::string>* chosen) {
  return reading("load_npz", path, [&] {
    const InputFile file(path);
    zip::Reader archive(file);
    std::map<std::string, const zip::Member*> members;
    std::vector<std::string> all;
    for (const zip::Member& member : archive.members()) {
      all.push_back(
          member.name.substr(0, member.name.size() - (member.name.ends_with(extension) ? extension.size() : 0)));
      if (!members.emplace(all.back(), &member).second) fail("it holds {} twice", excerpt(all.back()));
    }
    std::map<std::string, numpy::Header> headers;
    for (const std::string& name : chosen ? *chosen : all) {
      if (!members.contains(name)) fail("it has no array {}, only {}", excerpt(name), excerpts(all));
      headers.emplace(name, in_context(context_of(name), [&] { return header_of(archive, *members.at(name)); }));
    }
    uint64_t bytes = 0;
    for (const auto& [name, header] : headers) bytes += decoded_bytes(header.spec, header.encoding);
    require_room(bytes, default_device());

    StateDict arrays;
    for (const auto& [name, header] : headers) {
      arrays[name] = in_context(context_of(name), [&] { return unpack(archive, *members.at(name), header); });
    }
    file.require_unchanged();
    return arrays;
  });
}

}  // namespace

Tensor load_npy(const std::filesystem::path& path) {
  return reading("load_npy", path, [&] {
    const InputFile file(path);
    const numpy::Header header = numpy::parse_header(file.text(0, numpy::max_header_bytes));
    // More may follow: a program can save several arrays to one open file, and NumPy then loads the first.
    if (const uint64_t rest = file.size() - header.bytes; rest < header.spec.bytes()) fail_for_size(header.spec, rest);
    require_room(decoded_bytes(header.spec, header.encoding));
    const Tensor array = decode(header.spec, header.encoding, file, header.bytes);
    file.require_unchanged();
    return placed_on(array, default_device());
  });
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  writing("save_npy", path, [&] {
    const std::string header = numpy::format_header(tensor);
    AtomicFile file(path);
    file.write(std::as_bytes(std::span(header)));
    file.write(bytes_of(packed_on_host(tensor)));
    file.commit();
  });
}

StateDict load_npz(const std::filesystem::path& path) { return load_arrays(path, nullptr); }

StateDict load_npz(const std::filesystem::path& path, const std::vector<std::string>& names) {
  return load_arrays(path, &names);
}

void save_npz(const std::filesystem::path& path, const StateDict& tensors, const NpzOptions& options) {
  writing("save_npz", path, [&] {
    zip::Writer archive(path, options.compress);
    for (const auto& named : tensors) {
      in_context(context_of(named.first), [&] {
        const std::string header = numpy::format_header(named.second);
        archive.add(named.first + std::string(extension), std::as_bytes(std::span(header)),
                    bytes_of(packed_on_host(named.second)));
      });
    }
    archive.commit();
  });
}

}  // namespace reel::io
