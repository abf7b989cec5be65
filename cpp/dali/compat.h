// What differs between the DALI releases that the plugin is built for (1.22 to 2.x).
#pragma once

#include "dali/pipeline/operator/operator.h"

#define OPS_HAS_CHECKPOINTS (DALIFORGE_DALI_VERSION >= 13400)

#if OPS_HAS_CHECKPOINTS
#include "dali/pipeline/operator/checkpointing/op_checkpoint.h"
#endif

namespace daliforge_ops {

// Later releases hand a seed only to a schema that asks for one; earlier ones to every operator.
template <class Schema>
auto AskForSeed(Schema &schema, int) -> decltype(schema.AddRandomSeedArg()) {
  return schema.AddRandomSeedArg();
}

template <class Schema>
Schema &AskForSeed(Schema &schema, long) {
  return schema;
}

}  // namespace daliforge_ops
