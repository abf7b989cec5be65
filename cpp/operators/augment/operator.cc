// The operators `augment`, which draws its steps, and `apply`, which is given them.
#include <daliforge/operator.h>

#include <cstring>

#include "augment/job.h"
#include "augment/recipe.h"
#include "common/clips.h"

namespace daliforge_ops {

struct Augment {
  Input<uint8_t> images{"images", kStacked, "RGB or gray images (HWC) or clips (FHWC)."};
  Argument<float> hflip{"hflip", 0.0, "The probability of a horizontal flip."};
  Argument<float> vflip{"vflip", 0.0, "The probability of a vertical flip."};
  Text policy{"policy", "",
              "timm's string: 'rand' with any of the keys m, n, p, mstd, mmax, inc and t, or "
              "'original', 'originalr', 'v0', 'v0r' or '3a' with mstd."};
  Text interpolation{"interpolation", "bilinear",
                     "'bilinear', 'bicubic' or 'random', for the policy's geometric operations."};
  Argument<int, 3> fill{"fill", {128, 128, 128}, "The colour, in levels, of what they uncover."};
  daliforge::List<double, 4> color_jitter{
      "color_jitter", kOptional,
      "One amount for brightness, contrast and saturation; or one for each, and a fourth for hue. "
      "Each of those may be a (low, high) range, as in torchvision."};
  Argument<float, 2> brightness{
      "brightness", kOptional,
      "The range of the jitter's brightness factor, in place of its amount."};
  Argument<float, 2> contrast{"contrast", kOptional, "The same for contrast."};
  Argument<float, 2> saturation{"saturation", kOptional, "The same for saturation."};
  Argument<float, 2> hue{"hue", kOptional, "The range of its shift of hue, in turns."};
  Argument<float> color_jitter_prob{"color_jitter_prob", 1.0, "The probability of the jitter."};
  Argument<float> grayscale_prob{"grayscale_prob", 0.0, "The probability of turning gray."};
  Argument<float> blur_prob{
      "blur_prob", 0.0, "The probability of Pillow's Gaussian blur, with a radius from 0.1 to 2."};
  Argument<float, 3> mean{"mean", daliforge::kOptional,
                          "On the 0-1 scale; by default 0. A float is (level / 255 - mean) / std."};
  Argument<float, 3> deviation{"std", daliforge::kOptional, "On the 0-1 scale; by default 1."};
  Argument<float> erase_prob{"erase_prob", 0.0, "The probability of timm's random erasing."};
  Text erase_mode{"erase_mode", "pixel",
                  "'const' (zero), 'rand' (a colour for each box) or 'pixel' (noise)."};
  Argument<int64_t> erase_count{"erase_count", 1, "An erased image gets up to this many boxes."};
  Argument<DType> dtype{"dtype", kOptional,
                        "uint8, float16 or float32. By default it is float32 with a mean or a std, "
                        "and otherwise uint8."};
  Text layout{
      "layout", "",
      "'CHW' or 'HWC'. By default floats are CHW and uint8 is HWC. Clips keep their F in front."};
  // Serialized pipelines and dynamic mode have these names for those two.
  PrivateArgument<Text> output_type{"output_type", "", "The name of dtype."};
  PrivateArgument<Text> output_layout{"output_layout", "", "The same as layout."};
  Argument<float, 2> erase_scale{"erase_scale", daliforge::kOptional,
                                 "The range of the erased share of the area; by default timm's."};
  Argument<float, 2> erase_ratio{"erase_ratio", daliforge::kOptional,
                                 "The range of a box's height over its width; by default timm's."};
  PrivateArgument<Argument<bool>> any_mean{"any_mean", false,
                                           "Takes a mean above 1, as Normalize does."};
  PrivateArgument<Text> program{"program", "", "Steps to draw after the policy."};
  daliforge::Random random;
  Output<void> output{"augmented", "Images or clips of the same size."};
  Scratch<uint8_t> scratch;

  static constexpr bool kSamplesAreIndependent = true;
  using State = AugmentRecipe;
  Clip clip;

  void Setup(const AugmentRecipe &recipe) {
    constexpr DType kTypes[] = {DType::kUint8, DType::kFloat16, DType::kFloat32};
    output.type = kTypes[static_cast<int>(recipe.format().type)];
    clip = Clip(images);
    clip.Shape(output, scratch, clip.size(), recipe.format().planar);
    clip.RequireOneValueIfGray(fill);
    clip.RequireOneValueIfGray(mean);
    clip.RequireOneValueIfGray(deviation);
  }

  static AugmentJob Plan(Samples<Augment> samples, const AugmentRecipe &recipe) {
    AugmentJob job(recipe.format(), recipe.fill());
    job.Reserve(samples.size);
    AugmentDraw draw;
    for (const Augment &one : samples) {
      recipe.Draw(one.random.seed, one.random.key, one.clip.size(), draw);
      one.clip.AddTo(job, one.clip.Target(one), draw);
    }
    return job;
  }

  static void RunCpu(Samples<Augment> all, Cpu &cpu, State &recipe) {
    Plan(all, recipe).Run(cpu);
    FinishGray(all, cpu);
  }

  static void RunGpu(Samples<Augment> all, Gpu &gpu, State &recipe) {
    Plan(all, recipe).Run(gpu);
    FinishGray(all, gpu);
  }
};

DALIFORGE_OPERATOR(Augment,
                   "Flip, apply a policy, jitter, gray, blur, normalise and erase, in that order.");

namespace {

constexpr int kMaxErasures = 64;
constexpr Range kEraseArea{0.02, 1.0 / 3}, kEraseAspect{0.3, 1 / 0.3};

uint32_t PackedFill(const Argument<int, 3> &fill) {
  fill.Within(0, 255);
  return static_cast<uint32_t>(fill[0] | fill[1] << 8 | fill[2] << 16);
}

Format FormatOf(const Augment &given) {
  Format format;
  const bool normalises = given.mean.given || given.deviation.given;
  format.type = normalises ? Type::kFloat32 : Type::kUint8;
  if (*given.output_type.value) {
    format.type = static_cast<Type>(given.output_type.OneOf({"uint8", "float16", "float32"}));
  }
  if (given.dtype.given) {
    const DType type = given.dtype.OneOf({DType::kUint8, DType::kFloat16, DType::kFloat32});
    format.type = type == DType::kUint8     ? Type::kUint8
                  : type == DType::kFloat16 ? Type::kFloat16
                                            : Type::kFloat32;
  }
  const char *layout = *given.layout.value ? given.layout.value : given.output_layout.value;
  format.planar =
      *layout ? OneOf("layout", layout, {"HWC", "CHW"}) : normalises || format.type != Type::kUint8;
  format.erase_mode = static_cast<EraseMode>(given.erase_mode.OneOf({"const", "rand", "pixel"}));
  const auto &mean = given.mean.Within(-1e6, 1e6);
  for (int c = 0; c < kChannels; c++) {
    const float deviation = given.deviation.given ? given.deviation.Within(1e-6, 1e6)[c] : 1;
    daliforge::Require(mean[c] <= 1 || given.any_mean,
                       "mean and std are on the 0-1 scale, and mean is %g: divide both by 255",
                       mean[c]);
    if (format.type == Type::kUint8 && (mean[c] != 0 || deviation != 1)) {
      Refuse("mean and std need a float dtype: uint8 cannot hold normalised values");
    }
    format.mean[c] = static_cast<float>(255.0 * mean[c]);
    format.scale[c] = static_cast<float>(1 / (255.0 * deviation));
  }
  return format;
}

}  // namespace

AugmentRecipe::AugmentRecipe(const Augment &given)
    : hflip_(given.hflip.Within(0, 1)),
      vflip_(given.vflip.Within(0, 1)),
      policy_(given.policy.value, InterpolationOf(given.interpolation)),
      program_(given.program.value),
      jitter_prob_(given.color_jitter_prob.Within(0, 1)),
      grayscale_prob_(given.grayscale_prob.Within(0, 1)),
      blur_prob_(given.blur_prob.Within(0, 1)),
      erase_prob_(given.erase_prob.Within(0, 1)),
      erase_count_(given.erase_count.Within(1, kMaxErasures)),
      erase_area_(given.erase_scale.given ? RangeWithin(given.erase_scale, 0, 1) : kEraseArea),
      erase_aspect_(given.erase_ratio.given ? RangeWithin(given.erase_ratio, 1e-6, 1e6)
                                            : kEraseAspect),
      fill_(PackedFill(given.fill)),
      format_(FormatOf(given)) {
  const auto &amounts = given.color_jitter;
  daliforge::Require(amounts.size != 2, "color_jitter needs one number, or 3 or 4 values, not 2");
  const auto add = [&](int place, Op op, const Argument<float, 2> &own, float neutral, float low,
                       float high) {
    const double amount = amounts.size == 1 ? amounts[0] * (op != Op::kHue) : amounts[place];
    if (!(amount >= 0)) Refuse("color_jitter's %s must be 0 or more, not %g", own.name, amount);
    Argument<float, 2> ends = own;
    if (!own.given) {
      ends.values[0] = op == Op::kHue ? -amount : Max(0.0, 1 - amount);
      ends.values[1] = neutral + amount;
    }
    const Range range = RangeWithin(ends, low, high);
    if (range.low != neutral || range.high != neutral) jitters_.push_back({op, range});
  };
  add(0, Op::kBrightness, given.brightness, 1, 0, 1e6);
  add(1, Op::kContrast, given.contrast, 1, 0, 1e6);
  add(2, Op::kColor, given.saturation, 1, 0, 1e6);
  add(3, Op::kHue, given.hue, 0, -0.5, 0.5);
  const auto varies = [](double chance) { return chance > 0 && chance < 1; };
  draws_ = varies(hflip_) || varies(vflip_) || varies(grayscale_prob_) || blur_prob_ > 0 ||
           erase_prob_ > 0 || !jitters_.empty() || *given.policy.value || *given.program.value;
}

struct Apply {
  Input<uint8_t> images{"images", kStacked, "RGB or gray images (HWC) or clips (FHWC)."};
  daliforge::HostInput<uint8_t, 1> steps{
      "steps", "For each step: its name, a zero byte, whether it has a value, and a float64."};
  Text interpolation{"interpolation", "bilinear", "'bilinear' or 'bicubic'."};
  Argument<int, 3> fill{"fill", {128, 128, 128}, "The colour, in levels, of what is uncovered."};
  Output<uint8_t> output{"edited", "Images or clips of the same size."};
  Scratch<uint8_t> scratch;

  static constexpr bool kSamplesAreIndependent = true;
  struct State {
    explicit State(const Apply &given)
        : filter(static_cast<Filter>(given.interpolation.OneOf({"bilinear", "bicubic"}))),
          fill(PackedFill(given.fill)) {}
    Filter filter;
    uint32_t fill;
  };
  Clip clip;

  void Setup() {
    clip = Clip(images);
    clip.Shape(output, scratch, clip.size());
    clip.RequireOneValueIfGray(fill);
  }

  AugmentDraw Steps(Filter filter) const {
    AugmentDraw draw;
    const char *at = reinterpret_cast<const char *>(steps.data()), *end = at + steps.size;
    for (double value; at < end; at += sizeof value) {
      const std::string name(at, strnlen(at, end - at));
      if (!steps.dense || name.size() + 2 + sizeof value > size_t(end - at))
        Refuse("steps are cut short");
      at += name.size() + 2;
      std::memcpy(&value, at, sizeof value);
      draw.steps.push_back(NamedStep(name, at[-1] ? std::optional(value) : std::nullopt, filter));
    }
    return draw;
  }

  static AugmentJob Plan(Samples<Apply> samples, const State &state) {
    AugmentJob job(Format{}, state.fill);
    for (const Apply &one : samples)
      one.clip.AddTo(job, one.clip.Target(one), one.Steps(state.filter));
    return job;
  }

  static void RunCpu(Samples<Apply> all, Cpu &cpu, State &state) {
    Plan(all, state).Run(cpu);
    FinishGray(all, cpu);
  }

  static void RunGpu(Samples<Apply> all, Gpu &gpu, State &state) {
    Plan(all, state).Run(gpu);
    FinishGray(all, gpu);
  }
};

DALIFORGE_ARRAY_FUNCTION(Apply, "Do to each image its own list of steps.");

}  // namespace daliforge_ops
