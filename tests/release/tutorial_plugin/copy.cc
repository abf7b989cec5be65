#include "copy.h"

template <>
void tutorial::Copy<dali::CPUBackend>::RunImpl(dali::Workspace &ws) {
  ws.Output<dali::CPUBackend>(0).Copy(ws.Input<dali::CPUBackend>(0));
}

DALI_SCHEMA(demo_ops__Copy).DocStr("Copies its input.").NumInput(1).NumOutput(1);
DALI_REGISTER_OPERATOR(demo_ops__Copy, ::tutorial::Copy<dali::CPUBackend>, dali::CPU);
