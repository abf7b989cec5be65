#include "augment/job.h"

#include <algorithm>
#include <memory>

#include "augment/schedule.h"
#include "common/arena.h"

namespace daliforge_ops {

uint8_t *AugmentJob::Add(Image input, uint8_t *output, const AugmentDraw &draw) {
  const Size size{input.height, input.width};
  const size_t first = passes_.size();
  CompilePasses(draw.steps, size, fill_, passes_);
  passes_.back().first_erasure = static_cast<int>(erasures_.size());
  passes_.back().erasures = static_cast<uint8_t>(draw.erasures.size());
  erasures_.insert(erasures_.end(), draw.erasures.begin(), draw.erasures.end());

  const int count = static_cast<int>(passes_.size() - first);
  const PassMemory memory = MemoryFor(&passes_[first], count, size);
  scratch_bytes_ += RoundUp<size_t>(memory.scratch, 4);
  measure_bytes_ += memory.measures;
  frames_.push_back({Flipped(input, draw.hflip, draw.vflip), output, first, count, memory});
  return output + input.Bytes() * SizeOf(format_.type);
}

void AugmentJob::Run(daliforge::Cpu &threads) const {
  threads.ForEach(frames_.size(), [this](int64_t i) { RunFrame(frames_[i]); });
}

void AugmentJob::RunFrame(const Frame &frame) const {
  std::vector<Pass> passes(&passes_[frame.first_pass], &passes_[frame.first_pass] + frame.passes);
  std::vector<uint8_t> measures(frame.memory.measures);
  const std::unique_ptr<uint8_t[]> scratch(new uint8_t[frame.memory.scratch]);
  BindPasses(passes.data(), frame.passes, frame.input, frame.output, scratch.get(),
             measures.data());
  for (const Pass &pass : passes) cpu::RunPass(pass, format_, erasures_.data());
}

std::vector<Pass> AugmentJob::BoundPasses(uint8_t *scratch, uint8_t *measures) const {
  std::vector<Pass> passes = passes_;
  for (const Frame &frame : frames_) {
    BindPasses(&passes[frame.first_pass], frame.passes, frame.input, frame.output, scratch,
               measures);
    scratch += RoundUp<size_t>(frame.memory.scratch, 4);
    measures += frame.memory.measures;
  }
  return passes;
}

void AugmentJob::Run(daliforge::Gpu &context) const {
  if (frames_.empty()) return;
  Arena arena;
  arena.Reserve(passes_.size() * sizeof(gpu::TiledPass));
  const size_t erasures_at = arena.Reserve(erasures_.size() * sizeof(Erasure));
  const size_t upload_bytes = arena.size();
  const size_t measures_at = arena.Reserve(measure_bytes_);
  const size_t scratch_at = arena.Reserve(scratch_bytes_);
  uint8_t *device = context.Scratch(arena.size());
  uint8_t *host = context.Staging(upload_bytes);

  const auto launches = Schedule(BoundPasses(device + scratch_at, device + measures_at),
                                 reinterpret_cast<gpu::TiledPass *>(host));
  std::copy(erasures_.begin(), erasures_.end(), reinterpret_cast<Erasure *>(host + erasures_at));

  context.Copy(device, host, upload_bytes);
  context.Zero(device + measures_at, measure_bytes_);
  for (const gpu::PassLaunch &launch : launches) {
    gpu::LaunchPasses(reinterpret_cast<const gpu::TiledPass *>(device), launch, format_,
                      reinterpret_cast<const Erasure *>(device + erasures_at), context.stream());
  }
}

}  // namespace daliforge_ops
