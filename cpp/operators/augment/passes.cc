#include "augment/passes.h"

#include <algorithm>
#include <cmath>

namespace daliforge_ops {
namespace {

bool Stores(const Pass &pass) {
  return pass.last || pass.sampler != Sampler::kCopy || pass.table != Table::kNone ||
         pass.step_count > 0;
}

size_t MeasureBytes(Table table) {
  if (table == Table::kNone) return 0;
  return table == Table::kContrast ? RoundUp<size_t>(sizeof(LumaSum), 16) : sizeof(Histogram);
}

// Python's round(value, 15), which decides a tie by the exact product, not the rounded one.
double RoundTo15Places(double value) {
  const double scaled = value * 1e15, error = std::fma(value, 1e15, -scaled);
  const bool false_tie = scaled - std::floor(scaled) == 0.5 && error != 0;
  return (false_tie ? scaled + std::copysign(0.5, error) : std::rint(scaled)) / 1e15;
}

// Anticlockwise about the image's centre.
Affine Rotation(double degrees, Size size) {
  const double turn = std::fmod(degrees, 360);
  const double angle = -((turn < 0 ? turn + 360 : turn) * (M_PI / 180));
  const double c = RoundTo15Places(std::cos(angle)), s = RoundTo15Places(std::sin(angle));
  const double x = size.width / 2.0, y = size.height / 2.0;
  return {c, s, c * -x + s * -y + x, -s, c, -s * -x + c * -y + y};
}

// The box with fractional ends whose three sweeps have a Gaussian's variance (Gwosdek et al.,
// 2011), at the precision that Pillow works in.
BoxFilter BoxFor(float sigma) {
  const float variance = sigma * sigma / kBlurSweeps;
  const float length = static_cast<float>(std::sqrt(12.0 * variance + 1));
  const float whole = static_cast<float>(std::floor((length - 1.0) / 2));
  const float excess = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance);
  const float radius = whole + excess / (6 * (variance - (whole + 1) * (whole + 1)));
  const int inner = static_cast<int>(radius);
  const uint32_t weight = static_cast<uint32_t>(0x1p24f / (radius * 2 + 1));
  return {inner, weight, ((1u << 24) - (2 * inner + 1) * weight) / 2};
}

class Compiler {
 public:
  Compiler(Size size, uint32_t fill, std::vector<Pass> &passes)
      : size_(size), fill_(fill), passes_(passes) {
    Open();
  }

  void Add(const Step &step) {
    const double value = step.value;
    switch (step.op) {
      case Op::kAutoContrast:
        return AddTable(Table::kAutoContrast);
      case Op::kEqualize:
        return AddTable(Table::kEqualize);
      case Op::kContrast:
        return AddTable(Table::kContrast, value);
      case Op::kInvert:
        return AddLevel(Point::kSolarize, 0);
      case Op::kSolarize:
        return AddLevel(Point::kSolarize, Clamp(std::ceil(value), 0.0, 256.0));
      case Op::kSolarizeAdd:
        return AddLevel(Point::kSolarizeAdd, Clamp(std::floor(value), -255.0, 255.0));
      case Op::kPosterize:
        return AddLevel(Point::kMask, 0xff00 >> static_cast<int>(Clamp(value, 0.0, 8.0)) & 255);
      case Op::kHue:
        return AddLevel(Point::kHue, value * 255);
      case Op::kBrightness:
        return AddFactor(Point::kBrightness, value);
      case Op::kColor:
        return AddFactor(Point::kColor, value);
      case Op::kDesaturate:
        return AddFactor(Point::kColor, Clamp(1 - value, 0.0, 1.0));
      case Op::kGrayscale:
        return AddFactor(Point::kColor, 0);
      case Op::kSharpness:
        AddSampler(Sampler::kSharpen).factor = static_cast<float>(value);
        return;
      case Op::kGaussianBlur:
        AddSampler(Sampler::kBlurRows).box = BoxFor(static_cast<float>(value));
        AddSampler(Sampler::kBlurColumns).box = BoxFor(static_cast<float>(value));
        return;
      case Op::kRotate:
        return AddWarp(step, Axes::kBoth, Rotation(value, size_));
      case Op::kShearX:
        return AddWarp(step, Axes::kX, {1, value, 0, 0, 1, 0});
      case Op::kShearY:
        return AddWarp(step, Axes::kY, {1, 0, 0, value, 1, 0});
      case Op::kTranslateX:
        return AddWarp(step, Axes::kX, {1, 0, Shift(value), 0, 1, 0});
      case Op::kTranslateY:
        return AddWarp(step, Axes::kY, {1, 0, 0, 0, 1, Shift(value)});
      case Op::kTranslateXRel:
        return AddWarp(step, Axes::kX, {1, 0, Shift(value * size_.width), 0, 1, 0});
      case Op::kTranslateYRel:
        return AddWarp(step, Axes::kY, {1, 0, 0, 0, 1, Shift(value * size_.height)});
    }
  }

  void Finish() { Continued().last = true; }

 private:
  // Any shift beyond the image gives only the fill colour.
  static double Shift(double pixels) { return Clamp<double>(pixels, -kMaxSide, kMaxSide); }

  Pass &Open() { return passes_.emplace_back(); }

  // The pass that more can be done in: a blur does nothing else.
  Pass &Continued() { return passes_.back().IsBlur() ? Open() : passes_.back(); }

  PointStep &AddPoint(Point kind) {
    Pass &pass = Continued().step_count == kMaxPointSteps ? Open() : passes_.back();
    PointStep &step = pass.steps[pass.step_count++];
    step.kind = kind;
    return step;
  }

  void AddLevel(Point kind, double level) { AddPoint(kind).level = static_cast<int>(level); }
  void AddFactor(Point kind, double factor) { AddPoint(kind).factor = static_cast<float>(factor); }

  void AddTable(Table table, double factor = 0) {
    Continued().measure = table;
    Pass &pass = Open();
    pass.table = table;
    pass.factor = static_cast<float>(factor);
  }

  Pass &AddSampler(Sampler sampler) {
    Pass &pass = Stores(passes_.back()) ? Open() : passes_.back();
    pass.sampler = sampler;
    return pass;
  }

  void AddWarp(const Step &step, Axes axes, const Affine &affine) {
    Pass &pass = AddSampler(Sampler::kWarp);
    const bool nearest = step.filter == Filter::kNearest;
    pass.affine = nearest ? InFixedPoint(affine) : affine;
    pass.axes = nearest ? Axes::kBoth : axes;
    pass.filter = step.filter;
    pass.fill = fill_;
  }

  Size size_;
  uint32_t fill_;
  std::vector<Pass> &passes_;
};

}  // namespace

Affine InFixedPoint(const Affine &m) {
  const auto fixed = [](double value) { return std::floor(value * 65536 + 0.5) / 65536; };
  const double xx = fixed(m.xx), xy = fixed(m.xy), yx = fixed(m.yx), yy = fixed(m.yy);
  return {xx, xy, fixed(m.x0 + m.xx * 0.5 + m.xy * 0.5) - (xx + xy) / 2,
          yx, yy, fixed(m.y0 + m.yx * 0.5 + m.yy * 0.5) - (yx + yy) / 2};
}

void CompilePasses(const std::vector<Step> &steps, Size size, uint32_t fill,
                   std::vector<Pass> &passes) {
  Compiler compiler(size, fill, passes);
  for (const Step &step : steps) compiler.Add(step);
  compiler.Finish();
}

PassMemory MemoryFor(const Pass *passes, int count, Size size) {
  PassMemory memory{};
  if (std::count_if(passes, passes + count, Stores) > 1) {
    memory.scratch = static_cast<size_t>(size.height) * size.width * kChannels;
  }
  for (int i = 0; i < count; i++) memory.measures += MeasureBytes(passes[i].measure);
  return memory;
}

void BindPasses(Pass *passes, int count, Image input, uint8_t *output, uint8_t *scratch,
                uint8_t *measures) {
  auto stores_left = std::count_if(passes, passes + count, Stores);
  Image current = input;
  for (int i = 0; i < count; i++) {
    Pass &pass = passes[i];
    pass.source = current;
    if (pass.table != Table::kNone) pass.measured = passes[i - 1].measure_into;
    pass.measure_into = measures;
    measures += MeasureBytes(pass.measure);
    if (!Stores(pass)) continue;
    const bool to_output = --stores_left % 2 == 0;
    pass.target = to_output ? output : scratch;
    if (pass.IsBlur()) pass.spare = to_output ? scratch : output;
    current = DenseImage(pass.target, input.height, input.width);
  }
}

}  // namespace daliforge_ops
