// Runs the decoder on the host, for the sanitizers to watch.
//
//   PROGRAM fuzz SEED ROUNDS FILE...   decodes random corruptions of the files, and checks that a
//                                      crop of each is that part of its whole image
//   PROGRAM parts FILE...              decodes the files as one batch, as a GPU would
#include <cstdio>
#include <cstring>
#include <fstream>
#include <random>

#include "common/image_header.h"
#include "decode/job.h"
#include "parts.h"

static std::mt19937 generator;
static int Below(size_t count) { return generator() % count; }

// Half of the places are shortly after a marker, or a stuffed byte.
static int PlaceIn(const Bytes &file) {
  const int any = Below(Below(2) ? file.size() : Min<size_t>(file.size(), 700));
  const size_t near = std::find(file.begin() + any, file.end(), 0xFF) - file.begin() + Below(14);
  return Below(2) && near < file.size() ? near : any;
}

static void Corrupt(Bytes &file) {
  const int at = PlaceIn(file);
  const int length = Below(Min<size_t>(file.size() - at, 400));
  const uint8_t special[] = {0, 1, 0x11, 0x22, 0x41, 0xFF, 0xD0, 0xD1, 0xD9, 0xDA, 0xC4};
  const auto place = file.begin() + at;
  switch (Below(8)) {
    case 0:
      return file.resize(at + 1);
    case 1:
      return void(file.erase(place, place + length));
    case 2:
      return void(file.insert(place, length, special[Below(sizeof special)]));
    case 3:
      return void(*place = special[Below(sizeof special)]);
    case 4:
      return void(*place = generator());
    default:
      *place ^= 1 << Below(8);
  }
}

// A large image takes a hundred times as long as a small one, so it is chosen less often.
static const Bytes &Choose(const std::vector<Bytes> &files) {
  for (;;) {
    const Bytes &file = files[Below(files.size())];
    Header header;
    ReadHeader({file.data(), int64_t(file.size())}, header);
    if (Below(header.width * header.height + 1) < 10000) return file;
  }
}

static Bytes Decoded(File file, const Header &header, Crop crop, uint8_t &damaged) {
  const int offset = Below(4);  // Rows of any alignment.
  Bytes pixels(offset + 3 * crop.height * crop.width);
  DecodeOnCpu(FileTask{file, &header, crop, pixels.data() + offset, &damaged});
  return {pixels.begin() + offset, pixels.end()};
}

// With another format's first bytes, a JPEG is a corrupt file of that format.
static void ReadAsEachFormat(Bytes file) {
  using namespace std::string_view_literals;
  for (const auto start : {""sv, "\x89PNG\r\n\x1A\n....IHDR"sv, "RIFF....WEBPVP8L"sv, "BM"sv,
                           "P6"sv, "II*\0\x08\0\0\0"sv, "MM\0+"sv, "\xFF\x4F\xFF\x51"sv}) {
    std::memcpy(file.data(), start.data(), Min(start.size(), file.size()));
    daliforge_ops::ReadImageHeader({reinterpret_cast<const char *>(file.data()), file.size()});
  }
}

int main(int count, char **arguments) {
  const bool fuzzes = !std::strcmp(arguments[1], "fuzz");
  std::vector<Bytes> originals;
  for (int i = fuzzes ? 4 : 2; i < count; i++) {
    std::ifstream stream(arguments[i], std::ios::binary);
    originals.emplace_back(std::istreambuf_iterator<char>(stream),
                           std::istreambuf_iterator<char>());
  }
  if (!fuzzes) return !DecodesInParts(originals);
  generator.seed(std::stoul(arguments[2]));
  long refused = 0, flagged = 0, sound = 0, intact = 0, with_passes = 0;
  for (long round = 0; round < std::stol(arguments[3]); round++) {
    Bytes changed = Choose(originals);
    for (int changes = 1 + Below(3); changes; changes--) Corrupt(changed);
    const Bytes exact = changed;  // With no spare capacity to hide a read past its end.
    const File file{exact.data(), int64_t(exact.size())};
    ReadAsEachFormat(exact);
    const bool is_refused = ReasonToRefuse(file);
    Header header;
    if (ReadHeader(file, header) || int64_t{header.width} * header.height > 1 << 20) {
      refused++;
      continue;
    }
    if (is_refused) return std::printf("round %ld: a refused file is taken\n", round), 1;
    const int top = Below(header.height), left = Below(header.width);
    const Crop crop{top, left, 1 + Below(header.height - top), 1 + Below(header.width - left)};
    uint8_t damaged, part_damaged;
    const Bytes whole = Decoded(file, header, {0, 0, header.height, header.width}, damaged);
    const Bytes part = Decoded(file, header, crop, part_damaged);
    (damaged ? flagged : sound)++;
    with_passes += header.has_passes;
    intact += IsScanIntact(file, header);
    for (int y = 0; y < crop.height; y++) {
      const uint8_t *row = &whole[3 * ((top + y) * header.width + left)];
      if (std::memcmp(&part[3 * y * crop.width], row, 3 * crop.width)) {
        return std::printf("round %ld: the crop differs from the whole\n", round), 1;
      }
    }
  }
  std::printf("%ld refused, %ld flagged, %ld sound, %ld intact, %ld with passes\n", refused,
              flagged, sound, intact, with_passes);
}
