#include "examples/support/training_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <sstream>

#include "examples/support/files.h"
#include "reel/distributed/distributed.h"
#include "reel/io/safetensors.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view own_suffix = ".checkpoint.safetensors";

// Writes one line for each setting.
std::string describe(const std::vector<Setting>& settings) {
  std::string text = fmt::format("the program {}\n--seed {}\n", program_invocation_short_name,
                                 random::state().value().to_vector<int64_t>()[0]);
  for (const Setting& setting : settings) {
    text += std::visit([&](const auto& value) { return fmt::format("{} {}\n", setting.name, value); }, setting.value);
  }
  return text;
}

std::string differences(const std::string& saved, const std::string& present) {
  std::istringstream saved_lines(saved), present_lines(present);
  std::string text;
  for (std::string was, is; std::getline(saved_lines, was) && std::getline(present_lines, is);) {
    if (was == is) continue;
    text += fmt::format("  it has {}, and this run has {}\n", was, is);
    if (was.starts_with("the program ")) break;
  }
  return text;
}

// A user who changed an option may expect to resume.
void mention_other_checkpoints(const fs::path& own) {
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(own.parent_path(), unreadable)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(program_invocation_short_name + std::string("-")) && name.ends_with(own_suffix)) {
      fmt::print("Starting anew: '{}' is of a run with other options or data, and stays.\n", entry.path().string());
    }
  }
}

bool is_sound(const io::CheckpointPart& object) {
  const auto is_finite = [](const auto& entry) {
    return distributed::with_gathered_parameters([&] { return all(isfinite(entry.second)); }).template item<bool>();
  };
  return object.name() != "model" || std::ranges::all_of(object.variables(), is_finite);
}

// The ranks have to save at the same step, though their clocks and signals differ.
std::pair<bool, bool> on_any_rank(bool first, bool second) {
  if (distributed::world_size() == 1) return {first, second};
  const auto counts =
      distributed::all_reduce(tensor({first, second}, DType::boolean, Device::cpu())).to_vector<int64_t>();
  return {counts[0] > 0, counts[1] > 0};
}

}  // namespace

// FNV-1a.
std::string fingerprint(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return fmt::format("{:08x}", static_cast<uint32_t>(hash ^ hash >> 32));
}

std::string fingerprint(const Tensor& integers) {
  const std::vector<int64_t> values = integers.to_vector<int64_t>();
  return fingerprint({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int64_t)});
}

TrainingRun::TrainingRun(const TrainingOptions& options, int64_t steps, const std::vector<Setting>& settings,
                         std::vector<io::CheckpointPart> objects)
    : options_(options), steps_(steps), step_variable_(tensor(0)), objects_(std::move(objects)) {
  const std::string text = describe(settings);
  objects_.push_back(io::named("run_step", step_variable_));
  objects_.push_back(io::named("run_settings", Variable(from_buffer(text.data(), text.size(), DType::u8, {-1}))));

  if (options.checkpoint.empty()) {
    const std::string key = fingerprint(text + std::to_string(steps));
    path_ =
        fs::absolute(from_working_directory(fmt::format("{}-{}{}", program_invocation_short_name, key, own_suffix)));
  } else {
    path_ = fs::absolute(options.checkpoint);
  }
  constexpr int64_t none = -1;
  step_ = none;
  distributed::on_first_rank([&] { find_checkpoint(text); });
  step_ = distributed::broadcast(tensor(step_, DType::i64, Device::cpu())).item<int64_t>();
  if (step_ != none) resume();
  step_ = saved_step_ = std::max<int64_t>(step_, 0);
  if (!options.log_dir.empty() && distributed::rank() == 0) {
    writer_.emplace(options.log_dir,
                    monitor::SummaryWriterOptions{.purge_step = step_ > 0 ? std::optional(step_ + 1) : std::nullopt});
  }
}

Error TrainingRun::refusal(const std::string& reason) const {
  return Error(fmt::format("cannot resume from '{}': {}\nTo start anew, name another --checkpoint, or delete this one.",
                           path_.string(), reason));
}

// If a checkpoint exists, checks that it belongs to this run, and reads its step.
void TrainingRun::find_checkpoint(const std::string& settings) {
  if (!options_.checkpoint.empty()) require_writable_folder(path_.parent_path());
  if (!fs::exists(path_)) {
    if (options_.checkpoint.empty()) mention_other_checkpoints(path_);
    return;
  }
  try {
    const DeviceScope on_cpu(Device::cpu());  // On the CPU, the file is only mapped.
    const StateDict values = io::load_safetensors(path_, {.memory_map = true});
    if (!values.contains("run_settings") || !values.contains("run_step")) throw Error("it is no checkpoint of a run");
    const std::vector<uint8_t> bytes = values.at("run_settings").to_vector<uint8_t>();
    if (const std::string saved(bytes.begin(), bytes.end()); saved != settings) {
      throw Error("it is of another run\n" + differences(saved, settings) + "To go on with it, give its options.");
    }
    step_ = values.at("run_step").item<int64_t>();
    if (step_ < 0 || step_ > steps_)
      throw Error(fmt::format("it has taken {} steps, and this run has only {}", step_, steps_));
  } catch (const Error& error) {
    throw refusal(error.what());
  }
}

void TrainingRun::resume() {
  try {
    distributed::load_checkpoint(path_, objects_);
  } catch (const Error& error) {
    throw refusal(error.what());
  }
  fmt::print("Resuming from '{}', after step {} of {}.\n", path_.string(), step_, steps_);
  if (step_ == steps_)
    fmt::print("Nothing is left to train. Ask for more, or name another --checkpoint to start anew.\n");
}

monitor::Progress TrainingRun::progress(std::string_view label, int64_t steps, int64_t done) const {
  return {label, steps, {.done = done, .log_lines = options_.print_every > 0 ? 0 : 5, .output = stdout}};
}

void TrainingRun::end_step(const Tensor& loss, monitor::Progress& progress) {
  ++step_;
  progress.advance({{"loss", loss}});
  if (writer_) writer_->add_scalar("train/loss", loss, step_);
  if (options_.print_every > 0 && step_ % options_.print_every == 0) {
    progress.print(fmt::format("step {}/{}: loss {:.6f}", step_, steps_, loss.item<double>()));
  }

  const auto [interrupted, due] =
      on_any_rank(interruption_.requested(),
                  std::chrono::steady_clock::now() - saved_at_ >= std::chrono::duration<double>(options_.save_every));
  // Diverged weights must not replace a good checkpoint. Reading the loss waits for a GPU, so most steps skip this.
  if ((interrupted || due || step_ == steps_) && !std::isfinite(loss.item<double>())) {
    throw Error(fmt::format("the loss is {} at step {}, so nothing more is saved; try a lower learning rate",
                            loss.item<double>(), step_));
  }
  if ((interrupted || due || step_ == steps_) && !std::ranges::all_of(objects_, is_sound)) {
    throw Error(fmt::format(
        "step {} has made a weight NaN or infinite, so nothing more is saved; try a lower learning rate", step_));
  }
  if (interrupted) {
    save();
    throw Interrupted(fmt::format("stopped after step {} of {}, and saved '{}'. Run the same command again to resume.",
                                  step_, steps_, path_.string()));
  }
  try {
    if (due) save();
  } catch (const Error& error) {
    progress.print(fmt::format("Training goes on, but was not saved: {}", error.what()));
  }
  if (due) saved_at_ = std::chrono::steady_clock::now();
}

void TrainingRun::log(std::string_view tag, double value) const {
  if (writer_) writer_->add_scalar(tag, value, step_);
}

void TrainingRun::finish() {
  if (!options_.checkpoint.empty()) {
    if (saved_step_ != step_) save();
  } else if (saved_step_ > 0 && distributed::rank() == 0 && fs::remove(path_)) {
    fs::remove_all(path_.string() + ".shards");
    fmt::print("The run is complete, so its checkpoint '{}' is removed.\n", path_.string());
  }
}

void TrainingRun::save() {
  step_variable_.assign(tensor(step_, DType::i64, step_variable_.device()));
  distributed::save_checkpoint(path_, objects_);
  saved_step_ = step_;
}

}  // namespace reel::examples
