// Counts the work that a JPEG file of any kind asks of a decoder.
#include "decode/markers.h"

namespace daliforge_ops::jpeg {
namespace {

using daliforge::DivideUp, daliforge::Max;

// Arithmetic and lossless coding take longer, and cannot pass over empty blocks.
constexpr int kCostOfOtherCodings = 4;

bool IsFrame(int marker) {
  return marker == kBaseline || (marker > kBaseline && marker <= kLastFrameKind && marker % 4);
}

// Those of the largest component that has this id.
int64_t BlocksOf(File frame, int id) {
  int most_across = 1, most_down = 1, across = 0, down = 0;
  for (int at = 6; at + 3 <= daliforge::Min<int64_t>(frame.size, 6 + 3 * 10); at += 3) {
    most_across = Max(most_across, frame[at + 1] >> 4);
    most_down = Max(most_down, frame[at + 1] & 15);
    if (frame[at] != id) continue;
    across = Max(across, frame[at + 1] >> 4);
    down = Max(down, frame[at + 1] & 15);
  }
  return int64_t{DivideUp(BigEndian16(&frame[3]) * across, 8 * most_across)} *
         DivideUp(BigEndian16(&frame[1]) * down, 8 * most_down);
}

}  // namespace

const char *ReasonToRefuse(File file) {
  if (!IsJpeg(file)) return nullptr;
  Markers markers(file);
  File body, frame{};
  int kind = kBaseline, scans = 0;
  int64_t blocks = 0;
  // An end marker before the first scan ends only a set of tables.
  for (int marker; (marker = markers.Next(body)) && !(marker == kEndOfImage && scans);) {
    if (IsFrame(marker) && body.size >= 6 && !scans) frame = body, kind = marker;
    if (marker != kStartOfScan || !frame.size || body.size < 1) continue;
    if (!scans && kind <= kExtended && body[0] == frame[5]) break;  // There can be no other.
    if (++scans > kMaxScans) return "it has more than 256 scans";
    for (int i = 0; i < body[0] && 1 + 2 * i < body.size; i++) {
      blocks += BlocksOf(frame, body[1 + 2 * i]) * (kind > kProgressive ? kCostOfOtherCodings : 1);
    }
    if (blocks > kMaxBlocks) return "it has too many scans for an image of its size";
  }
  return nullptr;
}

}  // namespace daliforge_ops::jpeg
