#include "resize/job.h"

#include <memory>

#include "common/arena.h"
#include "resize/run.h"

namespace daliforge_ops {
namespace {

// Pillow 13 starts with the rows if they shrink, and by over twice as many pixels as the columns.
// The order shows in the result, because the image between is rounded.
bool RowsFirst(const ResizeDraw &draw) {
  const int lost_rows = draw.y.from - draw.y.to;
  return !draw.columns_first && lost_rows > 0 && lost_rows > 2 * int64_t{draw.x.from - draw.x.to};
}

// All the source pixels that the wanted ones are made from.
Span Reach(const Axis &axis) {
  const Span first = axis.SpanOf(Max(0, -axis.offset));
  const Span last = axis.SpanOf(Min(axis.count, axis.to - axis.offset) - 1);
  return {first.first, last.first + last.count - first.first};
}

}  // namespace

Box PartRead(const ResizeDraw &draw) {
  const Span x = Reach(draw.x), y = Reach(draw.y);
  return {y.first, x.first, y.first + y.count, x.first + x.count};
}

uint8_t *ResizeJob::Add(Image input, uint8_t *output, const ResizeDraw &draw) {
  Frame &frame = frames_.emplace_back();
  Sweep &first = frame.sweeps[0], &second = frame.sweeps[1];
  second.horizontal = RowsFirst(draw);
  first.horizontal = !second.horizontal;

  Arena arena;
  for (int i = 0; i < 2; i++) {
    Sweep &sweep = frame.sweeps[i];
    sweep.axis = sweep.horizontal ? draw.x : draw.y;
    sweep.weight_pitch = sweep.axis.WeightPitch();
    frame.spans_at[i] = arena.Reserve(sizeof(Span) * sweep.axis.count);
    frame.weights_at[i] = arena.Reserve(sizeof(int) * sweep.axis.count * sweep.weight_pitch);
  }

  const Box part = PartRead(draw);
  const int top = draw.crop.top, left = draw.crop.left;
  first.source =
      Cropped(input, {top + part.top, left + part.left, top + part.bottom, left + part.right});
  first.source_start = first.horizontal ? part.left : part.top;
  first.target_stride = RoundUp(first.Width() * kChannels, 4);
  frame.between_at = arena.Reserve(static_cast<size_t>(first.Height()) * first.target_stride);
  frame.bytes = arena.size();

  second.source = {nullptr, first.Height(), first.Width(), first.target_stride, kChannels, 1};
  second.source_start = first.horizontal ? part.top : part.left;
  second.target = output;
  second.target_stride = draw.x.count * kChannels;
  return output + static_cast<size_t>(draw.y.count) * second.target_stride;
}

void ResizeJob::Frame::Bind(uint8_t *memory, Sweep *bound) const {
  for (int i = 0; i < 2; i++) {
    bound[i] = sweeps[i];
    bound[i].spans = reinterpret_cast<Span *>(memory + spans_at[i]);
    bound[i].weights = reinterpret_cast<int *>(memory + weights_at[i]);
  }
  bound[1].source.data = bound[0].target = memory + between_at;
}

void ResizeJob::Run(daliforge::Cpu &threads) const {
  threads.ForEach(frames_.size(), [this](int64_t index) {
    const std::unique_ptr<uint8_t[]> memory(new uint8_t[frames_[index].bytes]);
    Sweep sweeps[2];
    frames_[index].Bind(memory.get(), sweeps);
    for (const Sweep &sweep : sweeps) cpu::RunSweep(sweep);
  });
}

void ResizeJob::Run(daliforge::Gpu &context) const {
  if (frames_.empty()) return;
  const size_t upload_bytes = RoundUp<size_t>(2 * frames_.size() * sizeof(Sweep), 16);
  size_t bytes = upload_bytes;
  for (const Frame &frame : frames_) bytes += frame.bytes;
  uint8_t *device = context.Scratch(bytes);
  Sweep *host = reinterpret_cast<Sweep *>(context.Staging(upload_bytes));

  gpu::ResizeLaunch launch{static_cast<int>(frames_.size()), 0, {0, 0}};
  uint8_t *memory = device + upload_bytes;
  for (size_t i = 0; i < frames_.size(); memory += frames_[i++].bytes) {
    frames_[i].Bind(memory, host + 2 * i);
    for (int k = 0; k < 2; k++) {
      const Sweep &sweep = frames_[i].sweeps[k];
      launch.longest_axis = Max(launch.longest_axis, sweep.axis.count);
      launch.most_pixels[k] = Max(launch.most_pixels[k], sweep.Height() * sweep.Width());
    }
  }
  context.Copy(device, host, 2 * frames_.size() * sizeof(Sweep));
  gpu::LaunchResize(reinterpret_cast<const Sweep *>(device), launch, context.stream());
}

}  // namespace daliforge_ops
