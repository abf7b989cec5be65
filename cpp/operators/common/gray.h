// One-channel images. The kernels read one as three equal channels, and write three to scratch
// memory, of which the first is then copied to the output.
#pragma once

#include <daliforge/gpu_api.h>

#include "common/image.h"

namespace daliforge_ops {

// One frame's first channel.
struct ChannelCopy {
  const uint8_t *from;
  uint8_t *to;
  int pixels;
  int value_bytes, pixel_bytes;  // the second is the distance between two values at `from`

  DALIFORGE_INLINE void Copy(size_t pixel) const {
    for (int i = 0; i < value_bytes; i++) {
      to[pixel * value_bytes + i] = from[pixel * pixel_bytes + i];
    }
  }
};

namespace gpu {
void LaunchChannelCopies(const ChannelCopy *copies, int count, int most_pixels,
                         daliforge::GpuStream stream);
}

}  // namespace daliforge_ops
