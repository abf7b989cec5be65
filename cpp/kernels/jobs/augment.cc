#include "kernels/jobs/augment.h"

#include <algorithm>
#include <memory>

#include "kernels/cpu/run.h"
#include "kernels/gpu/runtime.h"
#include "kernels/jobs/schedule.h"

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

void AugmentJob::RunOnCpu(size_t index) const {
  const Frame &frame = frames_[index];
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

void AugmentJob::RunOnGpu(GpuContext &context) const {
  if (frames_.empty()) return;
  Arena arena;
  arena.Reserve(passes_.size() * sizeof(gpu::TiledPass));
  const size_t erasures_at = arena.Reserve(erasures_.size() * sizeof(Erasure));
  const size_t upload_bytes = arena.size();
  const size_t measures_at = arena.Reserve(measure_bytes_);
  const size_t scratch_at = arena.Reserve(scratch_bytes_);
  uint8_t *device = context.DeviceMemory(arena.size());
  uint8_t *host = context.HostMemory(upload_bytes);

  const auto launches = Schedule(BoundPasses(device + scratch_at, device + measures_at),
                                 reinterpret_cast<gpu::TiledPass *>(host));
  std::copy(erasures_.begin(), erasures_.end(), reinterpret_cast<Erasure *>(host + erasures_at));

  void *stream = context.stream();
  gpu::Check(gpu::CopyToDevice(device, host, upload_bytes, stream));
  if (measure_bytes_) gpu::Check(gpu::Zero(device + measures_at, measure_bytes_, stream));
  for (const gpu::PassLaunch &launch : launches) {
    gpu::Check(gpu::LaunchPasses(reinterpret_cast<const gpu::TiledPass *>(device), launch, format_,
                                 reinterpret_cast<const Erasure *>(device + erasures_at), stream));
  }
}

}  // namespace daliforge_ops
