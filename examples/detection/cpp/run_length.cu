#include <daliforge/operator.h>
using namespace daliforge;

// A mask's file holds its height and its width in two bytes each, the low byte first. Then come
// pairs of bytes: how many pixels follow, and their value.
struct DecodeMask {
  HostInput<uint8_t, 1> file{"file", "A run-length encoded mask."};
  Output<uint8_t, 2> mask{"mask", "Its height and width."};

  void Setup() {  // The file is on the host here.
    Require(file.size >= 4 && file.size % 2 == 0, "the file is cut short");
    mask.Resize(file[0] | file[1] << 8, file[2] | file[3] << 8);
    mask.layout = "HW";
    int64_t pixels = 0;
    for (int64_t at = 4; at < file.size; at += 2) pixels += file[at];
    Require(pixels == mask.size, "the runs cover %ld of %ld pixels", pixels, mask.size);
  }

  DALIFORGE_HOST_DEVICE void Sample(Threads threads) const {  // And on the device here.
    int64_t done = 0;
    for (int64_t first = 4; first < file.size; first += 2 * threads.count) {
      const int64_t at = first + 2 * threads.index;
      const int length = at < file.size ? file[at] : 0;
      const int64_t start = done + threads.ExclusiveSum(length);
      for (int i = 0; i < length; i++) mask[start + i] = file[at + 1];
      done += threads.Sum(length);
    }
  }
};
DALIFORGE_OPERATOR(DecodeMask, "Decodes a run-length encoded mask.");
