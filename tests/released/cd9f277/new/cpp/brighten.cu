// One struct gives the DALI operator and the Python functions, for the CPU and the GPU.
#include <daliforge/operator.h>

using namespace daliforge;

// The struct describes one sample. Without a Setup function, the output has the input's shape.
struct Brighten {
  Input<uint8_t> images{"images", "Any shape."};
  PerSample<int> amount{"amount", "What to add. A negative amount darkens."};
  Output<uint8_t> output{"brightened", "The same shape."};

  DALIFORGE_HOST_DEVICE uint8_t Element(int64_t i) const {
    return Clamp<int64_t>(int64_t{images[i]} + amount, 0, 255);
  }
};

DALIFORGE_OPERATOR(Brighten, "Adds `amount` to every value, saturating at 0 and 255.");
