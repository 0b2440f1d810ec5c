// Reel's side of check.py: C functions on one set of named tensors. Each returns null, or the message of its error.
#include <exception>

#include "reel/io/checkpoint.h"
#include "reel/io/csv.h"
#include "reel/io/dlpack.h"
#include "reel/io/numpy.h"
#include "reel/io/safetensors.h"
#include "reel/monitor/summary_writer.h"
#include "reel/nn/linear.h"
#include "reel/ops/arithmetic.h"

using namespace reel;

namespace {

StateDict tensors;
io::Metadata metadata;

const char* attempt(const auto& action) {
  static std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

}  // namespace

extern "C" {

const char* reel_clear() {
  tensors.clear();
  metadata.clear();
  return nullptr;
}

const char* reel_count(size_t* count) {
  *count = tensors.size();
  return nullptr;
}

const char* reel_put(const char* name, bool versioned, void* managed) {
  return attempt([&] {
    tensors[name] = versioned ? io::from_dlpack(static_cast<DLManagedTensorVersioned*>(managed))
                              : io::from_dlpack(static_cast<DLManagedTensor*>(managed));
  });
}

const char* reel_get(const char* name, bool versioned, void** managed) {
  return attempt([&] {
    *managed = versioned ? static_cast<void*>(io::to_dlpack(tensors.at(name))) : io::to_legacy_dlpack(tensors.at(name));
  });
}

// It offers the tensor's buffer for the result.
const char* reel_increment(const char* name) {
  return attempt([&] { tensors[name] = std::move(tensors.at(name)) + 1; });
}

// The one array of a .npy or CSV file is called "array".
const char* reel_load(const char* file) {
  return attempt([path = std::filesystem::path(file)] {
    if (path.extension() == ".npy") tensors = {{"array", io::load_npy(path)}};
    if (path.extension() == ".npz") tensors = io::load_npz(path);
    if (path.extension() == ".csv") tensors = {{"array", io::load_csv(path, {.dtype = DType::f64}).values}};
    if (path.extension() == ".safetensors") {
      tensors = io::load_safetensors(path);
      metadata = io::load_safetensors_metadata(path);
    }
  });
}

const char* reel_save(const char* file, bool compress) {
  return attempt([compress, path = std::filesystem::path(file)] {
    if (path.extension() == ".npy") io::save_npy(path, tensors.at("array"));
    if (path.extension() == ".npz") io::save_npz(path, tensors, {.compress = compress});
    if (path.extension() == ".safetensors") io::save_safetensors(path, tensors, metadata);
  });
}

// The tensors are the state of a Linear(3, 2).
const char* reel_save_checkpoint(const char* file) {
  return attempt([&] {
    const nn::Linear model(3, 2);
    model.load_state_dict(tensors);
    io::save_checkpoint(file, model);
  });
}

// Logs the tensors "loss" and "weights" at three steps, raised by the step.
const char* reel_log(const char* folder) {
  return attempt([&] {
    const monitor::SummaryWriter writer(folder);
    for (const int64_t step : {0, 1, 300}) {
      writer.add_scalar("train/größe", tensors.at("loss") + step, step);
      writer.add_histogram("weights", tensors.at("weights") + step, step, 10);
    }
  });
}

}  // extern "C"
