// A ResNet with its published weights: classifies pictures, and fine-tunes on a folder of them.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "examples/images/image_folder.h"
#include "examples/pretrained/resnet.h"
#include "examples/support/run_example.h"
#include "examples/support/tracing.h"
#include "examples/support/training_run.h"
#include "reel/reel.h"

using namespace reel;
using namespace reel::examples;

namespace {

struct Options {
  std::string model = "timm/resnet18.a1_in1k";
  bool eager = false;

  std::vector<std::filesystem::path> files;
  int64_t top = 5;
  std::filesystem::path labels;
  std::filesystem::path logits;

  std::filesystem::path images;
  std::filesystem::path validation;
  std::filesystem::path output;
  bool overwrite = false;
  int64_t epochs = 5;
  int64_t batch_size = 32;
  double learning_rate = 1e-2;
  bool freeze = false;
  bool no_augmentation = false;
  int64_t workers = 2;
  TrainingOptions training;
};

void classify(const Options& options) {
  require_readable_images(options.files);
  const ResNetFolder folder(options.model);
  const std::vector<std::string> names = folder.class_names(options.labels);
  const ResNet model = folder.load_model();
  model.eval();
  const auto logits_of = traced_unless(options.eager, [&](const Tensor& image) { return model(image[newaxis])[0]; });

  std::vector<Tensor> logits;
  for (const std::filesystem::path& file : options.files) {
    logits.push_back(logits_of(folder.preprocessing.centre_crop(load_image(file)).to(default_device())));
    const auto [chances, classes] = top_k(softmax(logits.back(), 0), std::min(options.top, folder.config.classes));
    fmt::print("{}\n", file.string());
    for (int64_t rank = 0; const int64_t number : classes.to_vector<int64_t>()) {
      fmt::print("  {:5.1f}%  class {}{}\n", 100 * chances[rank++].item<double>(), number,
                 names.empty() ? "" : ": " + names[number]);
    }
  }
  if (!options.logits.empty()) io::save_npy(options.logits, stack(logits));
}

// Its workers decode and crop the pictures while the model trains.
data::Loader<2> batches_of(const ImageFolder& images, const Preprocessing& how, bool training, const Options& options) {
  const auto example = [images, how, augment = training && !options.no_augmentation](int64_t i) {
    const Image image = load_image(images.files[i]);
    return std::pair{augment ? how.random_crop(image) : how.centre_crop(image), tensor(images.labels[i])};
  };
  return {std::ssize(images.files),
          example,
          {.batch_size = options.batch_size, .shuffle = training, .workers = options.workers}};
}

std::string fingerprint_of(const ImageFolder& images) {
  std::string listing;
  for (size_t i = 0; i < images.files.size(); ++i) {
    listing += fmt::format("{}/{}/{}/", images.classes[images.labels[i]], images.files[i].filename().string(),
                           std::filesystem::file_size(images.files[i]));
  }
  return fingerprint(listing);
}

void finetune(const Options& options) {
  const ImageFolder images = list_images(options.images);
  const ImageFolder held_out =
      options.validation.empty() ? ImageFolder() : list_images(options.validation, images.classes);
  ResNetFolder::prepare_output(options.output, options.overwrite);
  std::vector<std::filesystem::path> files = images.files;
  files.insert(files.end(), held_out.files.begin(), held_out.files.end());
  require_readable_images(files);  // Now, and not hours into the training.
  const ResNetFolder folder(options.model);
  fmt::print("{} pictures of {} classes\n", images.files.size(), images.classes.size());

  // The new head starts at zero, so that no random gradients disturb what the rest has learnt.
  ResNet model = folder.load_model();
  model.freeze(options.freeze);
  model.fc = nn::Linear(folder.config.features(), std::ssize(images.classes));
  for (const Variable& parameter : model.fc.parameters()) parameter.assign(zeros_like(parameter));

  const data::Loader batches = batches_of(images, folder.preprocessing, true, options);
  std::optional<data::Loader<2>> held_out_batches;
  if (!held_out.files.empty()) held_out_batches = batches_of(held_out, folder.preprocessing, false, options);
  const int64_t steps = options.epochs * batches.size();
  optim::SGD optimizer(model.parameters(), {.learning_rate = options.learning_rate, .momentum = 0.9});
  optimizer.set_schedule(optim::cosine_decay(steps));

  const auto step = traced_unless(options.eager, [&](const Tensor& pixels, const Tensor& labels) {
    return optimizer.minimize([&] { return nn::cross_entropy(model(pixels), labels); });
  });
  const auto count_correct = traced_unless(options.eager, [&](const Tensor& pixels, const Tensor& labels) {
    return sum(argmax(model(pixels), 1) == labels);
  });

  TrainingRun run(options.training, steps,
                  {{"--model", options.model},
                   {"the pictures", fingerprint_of(images)},
                   {"--batch-size", options.batch_size},
                   {"--learning-rate", options.learning_rate},
                   {"--freeze", options.freeze},
                   {"--no-augmentation", options.no_augmentation}},
                  {model, optimizer, batches});
  while (batches.epoch() < options.epochs) {
    const std::string label = fmt::format("epoch {}/{}", batches.epoch() + 1, options.epochs);
    monitor::Progress progress = run.progress(label, batches.size(), batches.batch());
    model.train(!options.freeze);  // A frozen batch norm keeps its statistics too.
    for (auto [pixels, labels] : batches) run.end_step(step(pixels, labels), progress);
    if (!held_out_batches) continue;

    model.eval();
    double correct = 0;
    for (auto [pixels, labels] : *held_out_batches) correct += count_correct(pixels, labels).item<double>();
    const double accuracy = correct / static_cast<double>(held_out.files.size());
    run.log("validation/accuracy", accuracy);
    fmt::print("{}: validation accuracy {:.4f}\n", label, accuracy);
  }
  folder.save_model(model, images.classes, options.output);
  run.finish();
  fmt::print("Saved the model in '{}'.\n", options.output.string());
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  const Option model{"--model", &options.model, "A folder, or a name on the Hugging Face Hub"};
  return run_example(
      argc, argv, "Runs and fine-tunes a ResNet.",
      {{.name = "classify",
        .description = "Prints the likeliest classes of pictures.",
        .options = {{"FILE", &options.files, "JPEG or PNG files"},
                    model,
                    {"--top", &options.top, "Classes to print for each"},
                    {"--labels", &options.labels, "A file with the name of each class on a line"},
                    {"--save-logits", &options.logits, "A .npy file for the logits of each picture"},
                    eager_option(options.eager)},
        .run = [&] { classify(options); }},
       {.name = "finetune",
        .description = "Trains with a new head, and saves a folder that --model and timm load.",
        .options = {{"FOLDER", &options.images, "A folder with a subfolder of pictures for each class"},
                    model,
                    {.name = "--output", .value = &options.output, .help = "The new model's folder", .required = true},
                    {"--overwrite", &options.overwrite, "Replace a model that is in that folder"},
                    {"--validation", &options.validation, "Another such folder, to test on after each epoch"},
                    {"--epochs", &options.epochs, "Passes over the pictures"},
                    {"--batch-size", &options.batch_size, "Pictures in each step"},
                    {"--learning-rate", &options.learning_rate, "The first rate, which falls along a cosine to 0"},
                    {"--freeze", &options.freeze, "Train only the new head"},
                    {"--no-augmentation", &options.no_augmentation, "Crop at the centre, and do not mirror"},
                    {"--workers", &options.workers, "Threads that prepare the pictures", 0, 256},
                    eager_option(options.eager)},
        .training = &options.training,
        .run = [&] { finetune(options); }}});
}
