// A loader's batch, from the places of its files to their first resized pixels.
#pragma once

#include <daliforge/devices.h>

#include <optional>
#include <vector>

#include "decode/prepare.h"
#include "load/slabs.h"
#include "load/source.h"
#include "resize/recipe.h"

namespace daliforge_ops::load {

// A doubtful file is for Pillow to judge. So is a damaged one, unless DALI's decoder gets it.
enum class Verdict : uint8_t { kSound, kDoubtful, kDamaged };

struct Sample {
  Source source;
  int64_t key = 0;
  bool inspect = false;  // whether to walk a JPEG's scan, for DALI's decoder

  Verdict verdict = Verdict::kDoubtful;
  enum class Form { kFile, kPreparedJpeg, kPixels } form = Form::kFile;
  daliforge::Span<const uint8_t> bytes{};
  Box part{};                // of the image, which `bytes` holds
  ResizeDraw draw{};         // from that part
  size_t working_bytes = 0;  // the device memory that Decode needs, beside the result
};

// What the host makes of each file.
struct Purpose {
  bool decodes = false;                // or else the files stay as they are, for DALI's decoder
  std::optional<ResizeRecipe> resize;  // or else the images stay whole
  int64_t seed = 0;
};

class Batch {
 public:
  Batch(std::vector<Sample> samples, Purpose purpose, std::shared_ptr<SlabPool> pool)
      : samples(std::move(samples)), purpose_(std::move(purpose)), slabs_(std::move(pool)) {}

  // Roughly the microseconds that Prepare takes beyond a copy of the file.
  int64_t CostOf(std::string_view file) const;
  // The host's share of the work. Different samples may be prepared at once.
  void Prepare(Sample &sample, std::string_view file, Buffer &scratch);

  // The rest, for samples [first, end), which are all sound. Their results follow one another
  // in `pixels`, and each has a flag in `damaged`, which the caller has zeroed.
  void Decode(size_t first, size_t end, uint8_t *pixels, uint8_t *damaged, daliforge::Cpu &);
  void Decode(size_t first, size_t end, uint8_t *pixels, uint8_t *damaged, daliforge::Gpu &);

  std::vector<Sample> samples;

 private:
  void Draw(Sample &sample, Size size) const;
  Verdict PrepareJpeg(Sample &sample, std::string_view file, Buffer &scratch);
  Verdict PreparePixels(Sample &sample, std::string_view file, Buffer &scratch);
  void Keep(Sample &sample, const void *bytes, size_t size);

  const Purpose purpose_;
  Slabs slabs_;
};

inline jpeg::Crop CropOf(Box part) { return {part.top, part.left, part.height(), part.width()}; }

}  // namespace daliforge_ops::load
