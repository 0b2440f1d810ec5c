#include "reel/device/cpu/jit/assemble.h"

#include <algorithm>
#include <atomic>
#include <memory>

#include "reel/device/cpu/jit/executable.h"
#include "reel/device/cpu/jit/machine_code.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/vector_width.h"

namespace reel::cpu::jit {
namespace {

// The scratch memory has the program's buffers, and then a frame for each task.
class Generated {
 public:
  explicit Generated(code::Program program) : program_(std::move(program)) {
    const MachineCode code = translate(program_);
    pages_ = make_executable(code.bytes);
    if (!pages_) return;
    frame_bytes_ = code.frame_bytes;
    pool_.resize(code.pool.size() / sizeof(CacheLine) + 1);
    std::ranges::copy(code.pool, reinterpret_cast<std::byte*>(pool_.data()));
    int64_t most_tasks = 1;
    for (size_t i = 0; i < code.stages.size(); ++i) {
      stages_.emplace_back(reinterpret_cast<Stage>(pages_.get() + code.stages[i]), program_.stages[i].tasks);
      most_tasks = std::max(most_tasks, program_.stages[i].tasks);
    }
    scratch_bytes = program_.scratch_bytes + most_tasks * frame_bytes_;
    footprint = code.bytes.size() + code.pool.size();
    program_.instructions = std::vector<code::Instruction>();
    program_.stages = std::vector<code::Program::Stage>();
  }

  bool can_run() const { return pages_ != nullptr; }

  void run(const Buffers& buffers) const {
    std::exception_ptr thrown;
    const auto frame = [&](int64_t task) {
      return static_cast<std::byte*>(buffers.scratch) + program_.scratch_bytes + task * frame_bytes_;
    };
    for (const auto& [stage, tasks] : stages_) {
      std::atomic<int> outcome = 0;
      std::atomic<int64_t> bad_index = 0;
      parallel_for(tasks, 1, [&](int64_t first, int64_t end) {
        auto* own =
            new (frame(first)) Frame{reinterpret_cast<const std::byte*>(pool_.data()), buffers, first, end, 0, &thrown};
        if (const int status = stage(own); status != 0 && outcome.exchange(status) == 0) bad_index = own->bad_index;
      });
      if (outcome < 0) std::rethrow_exception(thrown);
      if (outcome > 0) program_.failures[outcome - 1](bad_index);
    }
  }

  size_t scratch_bytes = 0;
  size_t footprint = 0;

 private:
  struct alignas(64) CacheLine {
    std::byte bytes[64];
  };

  code::Program program_;
  std::shared_ptr<std::byte> pages_;
  std::vector<CacheLine> pool_;
  std::vector<std::pair<Stage, int64_t>> stages_;
  size_t frame_bytes_ = 0;
};

}  // namespace

size_t vector_bytes() { return is_execution_forbidden() || widest_vector() < 32 ? 0 : widest_vector(); }

Kernel assemble(code::Program program) {
  const std::string name = program.vector_bytes == 64 ? "AVX-512 code" : "AVX2 code";
  auto generated = std::make_shared<const Generated>(std::move(program));
  if (!generated->can_run()) return {};
  return {[generated](const Buffers& buffers) { generated->run(buffers); }, generated->scratch_bytes,
          generated->footprint, name};
}

}  // namespace reel::cpu::jit
