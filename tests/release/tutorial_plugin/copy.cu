#include "copy.h"

template <>
void tutorial::Copy<dali::GPUBackend>::RunImpl(dali::Workspace &ws) {
  ws.Output<dali::GPUBackend>(0).Copy(ws.Input<dali::GPUBackend>(0), ws.stream());
}

DALI_REGISTER_OPERATOR(demo_ops__Copy, ::tutorial::Copy<dali::GPUBackend>, dali::GPU);
