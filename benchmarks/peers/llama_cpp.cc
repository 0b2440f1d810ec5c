// One token of benchmarks/language_model.cc on llama.cpp: `llama_cpp WORKLOAD FOLDER THREADS`, as comparison/peers.py
// describes.
#include <gguf.h>
#include <llama.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "benchmarks/peers/protocol.h"

namespace {

using namespace reel::bench;

constexpr int vocabulary = 49152, width = 576, mlp_width = 1536, layers = 30, heads = 9, key_heads = 3, head_width = 64;
constexpr int group_size = 64, spare_capacity = 1024;

// Q8_0 and Q4_0 take 8.5 and 4.5 bits for a weight, as Reel's formats do.
const std::map<std::string, ggml_type> types = {{"llama-f32", GGML_TYPE_F32},
                                                {"llama-bf16", GGML_TYPE_BF16},
                                                {"llama-8bit", GGML_TYPE_Q8_0},
                                                {"llama-4bit", GGML_TYPE_Q4_0}};

struct Weight {
  std::string name;
  int columns;
  int rows = 0;  // A norm's weight has none.
  bool is_rotated = false;
};

// The matrices are in the order in which they take the pool's groups.
std::vector<Weight> weights() {
  std::vector<Weight> all = {{"token_embd", width, vocabulary}, {"output_norm", width}};
  for (int layer = 0; layer < layers; ++layer) {
    const std::string block = "blk." + std::to_string(layer) + ".";
    all.insert(all.end(), {{block + "attn_norm", width},
                           {block + "attn_q", width, heads * head_width, true},
                           {block + "attn_k", width, key_heads * head_width, true},
                           {block + "attn_v", width, key_heads * head_width},
                           {block + "attn_output", heads * head_width, width},
                           {block + "ffn_norm", width},
                           {block + "ffn_gate", width, mlp_width},
                           {block + "ffn_up", width, mlp_width},
                           {block + "ffn_down", mlp_width, width}});
  }
  return all;
}

void write_header(const std::string& path, ggml_type type) {
  gguf_context* header = gguf_init_empty();
  gguf_set_val_str(header, "general.architecture", "llama");
  gguf_set_val_str(header, "tokenizer.ggml.model", "none");
  const std::map<std::string, int> sizes = {{"vocab_size", vocabulary},
                                            {"context_length", 8192},
                                            {"embedding_length", width},
                                            {"feed_forward_length", mlp_width},
                                            {"block_count", layers},
                                            {"attention.head_count", heads},
                                            {"attention.head_count_kv", key_heads}};
  for (const auto& [name, size] : sizes) gguf_set_val_u32(header, ("llama." + name).c_str(), size);
  gguf_set_val_f32(header, "llama.attention.layer_norm_rms_epsilon", 1e-5F);
  gguf_set_val_f32(header, "llama.rope.freq_base", 100000);

  ggml_context* shapes = ggml_init({.mem_size = weights().size() * ggml_tensor_overhead(), .no_alloc = true});
  for (const Weight& weight : weights()) {
    ggml_tensor* tensor = weight.rows ? ggml_new_tensor_2d(shapes, type, weight.columns, weight.rows)
                                      : ggml_new_tensor_1d(shapes, GGML_TYPE_F32, weight.columns);
    gguf_add_tensor(header, ggml_set_name(tensor, (weight.name + ".weight").c_str()));
  }
  const bool is_written = gguf_write_to_file(header, path.c_str(), true);
  ggml_free(shapes);
  gguf_free(header);
  if (!is_written) throw std::runtime_error("cannot write " + path);
}

// Every tensor's size is a multiple of the file's alignment, so there is no padding.
void append_weights(const std::string& path, ggml_type type, const std::vector<float>& pool) {
  const size_t pool_groups = pool.size() / group_size, group_bytes = ggml_row_size(type, group_size);
  std::vector<char> groups(pool_groups * group_bytes);
  ggml_quantize_chunk(type, pool.data(), groups.data(), 0, pool_groups, group_size, nullptr);
  const std::vector<float> ones(width, 1);

  std::ofstream file(path, std::ios::binary | std::ios::app);
  size_t used = 0;
  for (const Weight& weight : weights()) {
    if (!weight.rows) file.write(reinterpret_cast<const char*>(ones.data()), width * sizeof(float));
    const size_t row_groups = weight.columns / group_size;
    for (int row = 0; row < weight.rows; ++row) {
      // llama.cpp rotates neighbouring features together, where Reel pairs the two halves of a head.
      const int feature = row % head_width;
      const int source = weight.is_rotated ? row - feature + feature / 2 + feature % 2 * head_width / 2 : row;
      for (size_t i = 0; i < row_groups; ++i) {
        file.write(&groups[(used + source * row_groups + i) % pool_groups * group_bytes], group_bytes);
      }
    }
    used += weight.rows * row_groups;
  }
  file.close();
  if (!file) throw std::runtime_error("cannot write " + path);
}

llama_model* load_model(ggml_type type, const std::vector<float>& pool) {
  const std::string path = std::filesystem::temp_directory_path() / ("model-" + std::to_string(getpid()) + ".gguf");
  write_header(path, type);
  append_weights(path, type, pool);
  llama_model_params options = llama_model_default_params();
  ggml_backend_dev_t no_gpus[] = {nullptr};
  options.devices = no_gpus;
  options.n_gpu_layers = 0;
  options.use_mmap = false;
  llama_model* model = llama_model_load_from_file(path.c_str(), options);
  std::filesystem::remove(path);
  if (!model) throw std::runtime_error("llama.cpp cannot load the model");
  return model;
}

void decode(llama_context* context, const std::vector<int64_t>& tokens) {
  std::vector<llama_token> narrow(tokens.begin(), tokens.end());
  if (llama_decode(context, llama_batch_get_one(narrow.data(), narrow.size())) != 0) {
    throw std::runtime_error("llama.cpp cannot decode the tokens");
  }
  llama_synchronize(context);
}

// A build of llama.cpp uses only the instruction sets that it was compiled for.
std::string version() {
  const std::string features = llama_print_system_info();
  const auto has = [&](const std::string& name) { return features.find(name + " = 1") != std::string::npos; };
  return std::string("llama.cpp ") + (has("AVX512") ? "with AVX-512" : has("AVX2") ? "with AVX2" : "without AVX2");
}

void run(ggml_type type, const std::filesystem::path& folder, int threads) {
  const auto print_errors = [](ggml_log_level level, const char* text, void*) {
    if (level == GGML_LOG_LEVEL_ERROR) std::cerr << text;
  };
  llama_log_set(print_errors, nullptr);
  llama_backend_init();
  const auto prompt = read_array<int64_t>(folder / "prompt.i64"), token = read_array<int64_t>(folder / "token.i64");

  llama_context_params options = llama_context_default_params();
  options.n_ctx = options.n_batch = prompt.size() + spare_capacity;
  options.n_threads = options.n_threads_batch = threads;
  options.op_offload = false;
  if (type == GGML_TYPE_F32) {  // Its default keeps the cache in f16, and so does its flash attention.
    options.type_k = options.type_v = GGML_TYPE_F32;
    options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  }
  llama_context* context = llama_init_from_model(load_model(type, read_array<float>(folder / "pool.f32")), options);
  if (!context) throw std::runtime_error("llama.cpp cannot make a context");
  decode(context, prompt);

  const auto take_steps = [&](int64_t steps) {
    while (steps-- > 0) {
      llama_memory_seq_rm(llama_get_memory(context), 0, prompt.size(), -1);
      decode(context, token);
    }
  };
  serve(version(), take_steps, [&] {
    const float* logits = llama_get_logits_ith(context, -1);
    return std::vector<std::vector<double>>{{logits, logits + vocabulary}};
  });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4 || !types.contains(argv[1])) throw std::invalid_argument("usage: llama_cpp WORKLOAD FOLDER THREADS");
  run(types.at(argv[1]), argv[2], std::stoi(argv[3]));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
