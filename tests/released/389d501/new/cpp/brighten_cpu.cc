#include "brighten.h"

namespace demo_ops_impl {

void BrightenCpu(uint8_t *out, const uint8_t *in, int64_t size, int amount) {
  for (int64_t i = 0; i < size; i++) out[i] = Brighten(in[i], amount);
}

}  // namespace demo_ops_impl
