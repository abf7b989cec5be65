#include "kernels/jobs/batch.h"

#include <cinttypes>

namespace daliforge_ops {
namespace {

void RequireOneShape(const std::vector<Clip> &clips) {
  const Clip &first = clips.front();
  for (const Clip &clip : clips) {
    if (clip.first.height != first.first.height || clip.first.width != first.first.width) {
      Refuse("mix needs images of one size, not %dx%d and %dx%d: crop or resize them first",
             first.first.height, first.first.width, clip.first.height, clip.first.width);
    }
    if (clip.frames != first.frames || clip.frames == 0) {
      Refuse("mix needs clips of one length above zero, not %" PRId64 " and %" PRId64 " frames",
             first.frames, clip.frames);
    }
  }
}

}  // namespace

AugmentJob MakeJob(const AugmentRecipe &recipe, const Batch &batch) {
  AugmentJob job(recipe.format(), recipe.fill());
  job.Reserve(batch.clips.size());
  AugmentDraw draw;
  for (size_t i = 0; i < batch.clips.size(); i++) {
    recipe.Draw(batch.seed, batch.keys[i], batch.clips[i].size(), draw);
    AddClip(job, batch.clips[i], draw);
  }
  return job;
}

ResizeJob MakeJob(const ResizeRecipe &recipe, const Batch &batch) {
  ResizeJob job;
  for (size_t i = 0; i < batch.clips.size(); i++) {
    AddClip(job, batch.clips[i], recipe.Draw(batch.seed, batch.keys[i], batch.clips[i].size()));
  }
  return job;
}

MixJob MakeJob(const MixRecipe &recipe, const Batch &batch, const Labels &labels,
               const std::vector<float> &probabilities) {
  MixJob job(recipe.smoothing());
  const std::vector<Clip> &clips = batch.clips;
  if (clips.empty()) return job;
  RequireOneShape(clips);
  const auto draws = recipe.Draw(batch.seed, batch.keys, probabilities, clips.front().size());
  for (size_t i = 0, j = clips.size() - 1; i < clips.size(); i++, j--) {
    for (int64_t frame = 0; frame < clips[i].frames; frame++) {
      job.Add({clips[i].Frame(frame), clips[j].Frame(frame),
               clips[i].output + frame * clips[i].first.Bytes(),
               frame == 0 ? labels.outputs[i] : nullptr, labels.classes[i], labels.classes[j],
               draws[i]});
    }
  }
  return job;
}

}  // namespace daliforge_ops
