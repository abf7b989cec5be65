// From a recipe and a batch to a job. DALI's operators and the Python module both come here.
#pragma once

#include <vector>

#include "kernels/jobs/augment.h"
#include "kernels/jobs/mix.h"
#include "kernels/jobs/resize.h"

namespace daliforge_ops {

// One sample: an image, or the frames of a video, which share one draw.
struct Clip {
  Image first;
  int64_t frames;
  int64_t frame_stride;
  uint8_t *output;  // frame after frame

  Size size() const { return {first.height, first.width}; }

  Image Frame(int64_t index) const {
    Image image = first;
    image.data += index * frame_stride;
    return image;
  }
};

// A sample's draws depend on the seed and on its own key, and on nothing else.
struct Batch {
  std::vector<Clip> clips;
  int64_t seed;
  std::vector<int64_t> keys;
};

struct Labels {
  std::vector<Label> classes;
  std::vector<float *> outputs;
};

// Adds each frame of the clip to an AugmentJob or a ResizeJob.
template <class AnyJob, class Draw>
void AddClip(AnyJob &job, const Clip &clip, const Draw &draw) {
  uint8_t *output = clip.output;
  for (int64_t i = 0; i < clip.frames; i++) output = job.Add(clip.Frame(i), output, draw);
}

AugmentJob MakeJob(const AugmentRecipe &recipe, const Batch &batch);
ResizeJob MakeJob(const ResizeRecipe &recipe, const Batch &batch);
MixJob MakeJob(const MixRecipe &recipe, const Batch &batch, const Labels &labels,
               const std::vector<float> &probabilities);

}  // namespace daliforge_ops
