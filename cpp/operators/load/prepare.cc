// The host's share of loading a sample: it draws the crop, and keeps only what that needs.
#include <cstring>

#include "common/image_header.h"
#include "decode/job.h"
#include "load/batch.h"
#include "load/formats.h"
#include "resize/job.h"

namespace daliforge_ops::load {
namespace {

// A larger part is resized on the host, so that a batch of them takes no more memory than usual.
constexpr size_t kMostBytesUnresized = 2 << 20;

Verdict VerdictOn(const jpeg::Prepared &prepared) {
  return prepared.complete ? Verdict::kSound : Verdict::kDamaged;
}

ResizeDraw Unchanged(Size size) {
  const auto axis = [](int side) { return Axis{side, side, 0, side, Filter::kBox}; };
  return {{0, 0, size.height, size.width}, axis(size.width), axis(size.height)};
}

// Otherwise a decoder might fail its whole batch, pad the image, or allocate whatever it claims.
bool IsUsual(const ImageHeader &header) {
  return header.plain && !header.cut && header.pixels() >= 1 &&
         header.pixels() <= jpeg::kDefaultMaxPixels && Max(header.height, header.width) <= kMaxSide;
}

}  // namespace

int64_t Batch::CostOf(std::string_view file) const {
  const ImageHeader header = purpose_.decodes ? ReadImageHeader(file) : ImageHeader{};
  if (!IsUsual(header)) return 0;
  if (header.format == FileFormat::kJpeg) return header.progressive ? file.size() / 128 : 0;
  return header.pixels() / 64;
}

void Batch::Prepare(Sample &sample, std::string_view file, Buffer &scratch) {
  const ImageHeader header = ReadImageHeader(file);
  if (!IsUsual(header)) return;
  if (purpose_.decodes) {
    Draw(sample, {int(header.height), int(header.width)});
    const auto prepare =
        header.format == FileFormat::kJpeg ? &Batch::PrepareJpeg : &Batch::PreparePixels;
    sample.verdict = (this->*prepare)(sample, file, scratch);
    const size_t between = Max(size_t(sample.part.height()) * sample.draw.x.count,
                               size_t(sample.part.width()) * sample.draw.y.count);
    sample.working_bytes += sample.bytes.size + between * kChannels;
    return;
  }
  if (jpeg::ReasonToRefuse(jpeg::FileOf(file))) return;
  Keep(sample, file.data(), file.size());
  jpeg::Header parsed;  // libjpeg warns of a damaged scan without knowing which file it has.
  const bool damaged = sample.inspect && !jpeg::ReadHeader(jpeg::FileOf(file), parsed) &&
                       !jpeg::IsScanIntact(jpeg::FileOf(file), parsed);
  sample.verdict = damaged ? Verdict::kDamaged : Verdict::kSound;
}

void Batch::Draw(Sample &sample, Size size) const {
  ResizeDraw &draw = sample.draw;
  draw = purpose_.resize ? purpose_.resize->Draw(purpose_.seed, sample.key, size) : Unchanged(size);
  const Box read = PartRead(draw), crop = draw.crop;
  sample.part = {crop.top + read.top, crop.left + read.left, crop.top + read.bottom,
                 crop.left + read.right};
  draw.crop = {-read.top, -read.left, crop.bottom - sample.part.top, crop.right - sample.part.left};
}

Verdict Batch::PrepareJpeg(Sample &sample, std::string_view file, Buffer &scratch) {
  const Box part = sample.part;
  const jpeg::Crop crop = CropOf(part);
  jpeg::Header header;
  if (jpeg::ReadHeader(jpeg::FileOf(file), header)) return Verdict::kDoubtful;
  if (part.bottom > header.height || part.right > header.width)
    return Verdict::kDoubtful;  // It has two frames.
  sample.form = Sample::Form::kPreparedJpeg;
  sample.working_bytes =
      jpeg::WorkingBytes(header, crop) + DenseImage(nullptr, crop.height, crop.width).Bytes();
  const size_t room = jpeg::PreparedRoom(header, crop);
  if (room <= file.size() + file.size() / 8 + sizeof(jpeg::Prepared) + 1024) {  // Little is spare.
    uint8_t *target = slabs_.Take(room);
    sample.bytes = {target, int64_t(room)};
    return VerdictOn(jpeg::Prepare(jpeg::FileOf(file), header, crop, target));
  }
  const jpeg::Prepared &prepared =
      jpeg::Prepare(jpeg::FileOf(file), header, crop, scratch.Reserve(room));
  Keep(sample, &prepared, prepared.size);
  return VerdictOn(prepared);
}

Verdict Batch::PreparePixels(Sample &sample, std::string_view file, Buffer &scratch) {
  const Size size{sample.draw.y.count, sample.draw.x.count};
  Image part = DenseImage(nullptr, sample.part.height(), sample.part.width());
  const size_t resized_bytes = DenseImage(nullptr, size.height, size.width).Bytes();
  const bool resizes = part.Bytes() > Max(kMostBytesUnresized, resized_bytes);
  const size_t bytes = resizes ? resized_bytes : part.Bytes();
  uint8_t *const kept = slabs_.Take(bytes);
  uint8_t *const decoded = resizes ? scratch.Reserve(part.Bytes()) : kept;
  if (!DecodePart(file, sample.part, decoded)) return Verdict::kDoubtful;
  sample.form = Sample::Form::kPixels;
  sample.bytes = {kept, int64_t(bytes)};
  if (resizes) {
    ResizeJob job;
    daliforge::detail::CallingThread thread;
    part.data = decoded;
    job.Add(part, kept, sample.draw);
    job.Run(thread);
    sample.draw = Unchanged(size);
    sample.part = sample.draw.crop;
  }
  return Verdict::kSound;
}

void Batch::Keep(Sample &sample, const void *bytes, size_t size) {
  sample.bytes = {static_cast<uint8_t *>(std::memcpy(slabs_.Take(size), bytes, size)),
                  int64_t(size)};
}

}  // namespace daliforge_ops::load
