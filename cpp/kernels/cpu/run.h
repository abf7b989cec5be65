// The CPU's loops over the shared pixel functions. Each call does one frame on the calling thread.
#pragma once

#include "kernels/pixels/mix.h"
#include "kernels/pixels/pass.h"
#include "kernels/pixels/resample.h"

namespace daliforge_ops::cpu {

void RunPass(const Pass &pass, const Format &format, const Erasure *erasures);
void RunSweep(const Sweep &sweep);
void RunMix(const MixItem &item, const Smoothing &smoothing);

// Whether the loops run as AVX2 or as the processor's baseline (SSE2, NEON). The results are the
// same; DALIFORGE_OPS_ISA=baseline chooses the latter.
bool UsesAvx2();

}  // namespace daliforge_ops::cpu
