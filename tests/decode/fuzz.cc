// Decodes random corruptions of some files on the host, for the sanitizers to watch.
//
//   fuzz SEED ROUNDS FILE...
//
// It also checks that a crop of a corrupt file is that part of its whole image.
#include <cstdio>
#include <cstring>
#include <fstream>
#include <random>

#include "common/image_header.h"
#include "decode/job.h"

using namespace daliforge_ops::jpeg;
using Bytes = std::vector<uint8_t>;

static std::mt19937 generator;
static int Below(size_t count) { return generator() % count; }

static void Corrupt(Bytes &file) {
  const int at = Below(Below(2) ? file.size() : Min<size_t>(file.size(), 700));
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
  generator.seed(std::stoul(arguments[1]));
  std::vector<Bytes> originals;
  for (int i = 3; i < count; i++) {
    std::ifstream stream(arguments[i], std::ios::binary);
    originals.emplace_back(std::istreambuf_iterator<char>(stream),
                           std::istreambuf_iterator<char>());
  }
  long refused = 0, flagged = 0, sound = 0, intact = 0;
  for (long round = 0; round < std::stol(arguments[2]); round++) {
    Bytes changed = originals[Below(originals.size())];
    for (int changes = 1 + Below(3); changes; changes--) Corrupt(changed);
    const Bytes exact = changed;  // With no spare capacity to hide a read past its end.
    const File file{exact.data(), int64_t(exact.size())};
    ReadAsEachFormat(exact);
    ReasonToRefuse(file);
    Header header;
    if (ReadHeader(file, header) || int64_t{header.width} * header.height > 1 << 20) {
      refused++;
      continue;
    }
    const int top = Below(header.height), left = Below(header.width);
    const Crop crop{top, left, 1 + Below(header.height - top), 1 + Below(header.width - left)};
    uint8_t damaged, part_damaged;
    const Bytes whole = Decoded(file, header, {0, 0, header.height, header.width}, damaged);
    const Bytes part = Decoded(file, header, crop, part_damaged);
    (damaged ? flagged : sound)++;
    intact += IsScanIntact(file, header);
    for (int y = 0; y < crop.height; y++) {
      const uint8_t *row = &whole[3 * ((top + y) * header.width + left)];
      if (std::memcmp(&part[3 * y * crop.width], row, 3 * crop.width)) {
        return std::printf("round %ld: the crop differs from the whole\n", round), 1;
      }
    }
  }
  std::printf("%ld refused, %ld flagged, %ld sound, %ld intact\n", refused, flagged, sound, intact);
}
