// The operator `mix`.
#include <daliforge/operator.h>

#include "common/clips.h"
#include "mix/recipe.h"
#include "mix/run.h"

namespace daliforge_ops {

using daliforge::PerSample;

struct Mix {
  Input<uint8_t> images{"images", kStacked,
                        "RGB or gray images (HWC) or clips (FHWC), all of one size."};
  Input<void> device_labels{"device_labels", kOptional, "Labels on the images' device."};
  PerSample<int64_t> labels{"labels", kOptional, "Labels on the CPU, in place of the input."};
  Argument<int64_t> num_classes{"num_classes", "The length of a soft label."};
  Argument<float> mixup_alpha{"mixup_alpha", 1.0,
                              "Lambda is drawn from Beta(alpha, alpha); 0 turns mixup off."};
  Argument<float> cutmix_alpha{"cutmix_alpha", 0.0, "The same for cutmix."};
  Argument<float, 2> cutmix_minmax{
      "cutmix_minmax", kOptional,
      "The range of each side's share that is cut, in place of cutmix_alpha."};
  PerSample<float> prob{"prob", 1.0,
                        "The probability of mixing, or a float32 one for each sample."};
  PrivateArgument<PerSample<float>> sample_prob{"sample_prob", kOptional, "Replaces prob."};
  Argument<float> switch_prob{"switch_prob", 0.5, "The probability of cutmix when both are on."};
  Text mode{"mode", "batch",
            "One draw for the 'batch' (by its first sample), each 'pair', or each 'elem'."};
  Argument<float> label_smoothing{"label_smoothing", 0.1,
                                  "The share of a label that is spread over all classes."};
  daliforge::Random random;
  Output<uint8_t> output{"mixed", "Images or clips of the same size."};
  Output<float, 1> targets{"targets", kStacked, "Soft labels."};
  Scratch<uint8_t> scratch;

  using State = MixRecipe;
  Clip clip;

  void Setup(const MixRecipe &recipe) {
    clip = Clip(images);
    clip.Shape(output, scratch, clip.size());
    targets.Resize(recipe.smoothing().classes);
    if (!labels.given && !device_labels.given) Refuse("mix needs a label for each sample");
  }

  // Not in Setup, where reading a label would make the shapes seem to depend on it.
  Label LabelOf(const MixRecipe &recipe) const {
    return device_labels.given ? LabelOnDevice() : recipe.CheckedLabel(labels);
  }

  Label LabelOnDevice() const {
    const DType type = device_labels.type;
    if (type != DType::kInt32 && type != DType::kInt64) {
      Refuse("labels must be int32 or int64, not %s", NameOf(type));
    }
    if (device_labels.size != 1) {
      Refuse("labels must hold one value for each sample, not %ld", device_labels.size);
    }
    return {0, device_labels.data(), type == DType::kInt64};
  }

  static void RequireOneShape(const Clip &first, const Clip &clip) {
    const Size a = first.size(), b = clip.size();
    if (a.height != b.height || a.width != b.width) {
      Refuse("mix needs images of one size, not %dx%d and %dx%d: crop or resize them first",
             a.height, a.width, b.height, b.width);
    }
    if (clip.gray() != first.gray()) Refuse("mix needs images that all have 1 channel, or all 3");
    if (clip.frames() != first.frames() || clip.frames() == 0) {
      Refuse("mix needs clips of one length above zero, not %ld and %ld frames", first.frames(),
             clip.frames());
    }
  }

  // An item for each frame.
  static std::vector<MixItem> Plan(Samples<Mix> samples, const MixRecipe &recipe) {
    std::vector<int64_t> keys;
    std::vector<float> probabilities;
    for (const Mix &one : samples) {
      RequireOneShape(samples[0].clip, one.clip);
      keys.push_back(one.random.key);
      probabilities.push_back(one.sample_prob.given ? one.sample_prob[0] : one.prob[0]);
    }
    const auto draws =
        recipe.Draw(samples[0].random.seed, keys, probabilities, samples[0].clip.size());
    std::vector<MixItem> items;
    for (int64_t i = 0; i < samples.size; i++) {
      const Mix &own = samples[i], &partner = samples[samples.size - 1 - i];
      for (int64_t frame = 0; frame < own.clip.frames(); frame++) {
        const Image image = own.clip.Frame(frame);
        items.push_back({image, partner.clip.Frame(frame),
                         own.clip.Target(own) + frame * image.Bytes(),
                         frame == 0 ? own.targets.data() : nullptr, own.LabelOf(recipe),
                         partner.LabelOf(recipe), draws[i]});
      }
    }
    return items;
  }

  static void RunCpu(Samples<Mix> samples, Cpu &threads, State &recipe) {
    const std::vector<MixItem> items = Plan(samples, recipe);
    threads.ForEach(items.size(), [&](int64_t i) { cpu::RunMix(items[i], recipe.smoothing()); });
    FinishGray(samples, threads);
  }

  static void RunGpu(Samples<Mix> samples, Gpu &context, State &recipe) {
    const std::vector<MixItem> items = Plan(samples, recipe);
    const int count = static_cast<int>(items.size());
    const Size size = samples[0].clip.size();
    gpu::LaunchMix(context.Upload<const MixItem>({items.data(), count}), count,
                   size.height * size.width, recipe.smoothing(), context.stream());
    FinishGray(samples, context);
  }
};

DALIFORGE_OPERATOR(
    Mix,
    "Mixup and cutmix of the first sample with the last, the second with the last but one, ...");

MixRecipe::MixRecipe(const Mix &given)
    : mode_(static_cast<Mode>(given.mode.OneOf({"batch", "pair", "elem"}))),
      mixup_alpha_(given.mixup_alpha.Within(0, 1e6)),
      cutmix_alpha_(given.cutmix_alpha.Within(0, 1e6)),
      prob_(given.prob.Within(0, 1)),
      switch_prob_(given.switch_prob.Within(0, 1)),
      cut_sides_(RangeWithin(given.cutmix_minmax, 0, 1)) {
  constexpr int kMaxClasses = 1 << 24;
  if (cut_sides_.high > 0) cutmix_alpha_ = 1;
  const int classes = given.num_classes.Within(1, kMaxClasses);
  const double smoothing = given.label_smoothing.Within(0, 1), off = smoothing / classes;
  smoothing_ = {classes, static_cast<float>(1 - smoothing + off), static_cast<float>(off)};
}

}  // namespace daliforge_ops
