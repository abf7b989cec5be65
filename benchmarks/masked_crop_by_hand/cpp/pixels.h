#pragma once

#include <daliforge/gpu_api.h>
#include <daliforge/portable.h>

struct Region {
  const uint8_t *image, *mask;  // at the region's corner
  uint8_t *target;
  int image_width, width, channels, values;

  DALIFORGE_INLINE void Write(int index) const {
    const int pixel = index / channels, row = pixel / width;
    const int source = row * image_width + pixel - row * width;
    target[index] = mask[source] ? image[source * channels + index - pixel * channels] : 0;
  }
};

void Launch(const Region *regions, int count, int most_values, cudaStream_t stream);
